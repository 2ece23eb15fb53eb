// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Zeroed memory that starts a page, between guard bytes.
#pragma once

#include <sanitizer/asan_interface.h>

#include <new>

#include "abi/mapping.h"
#include "tests/fuzz/input.hpp"

namespace ndv::fuzz {

// AddressSanitizer sees a read of the guards too. Without it, a write is found at the end.
class Block {
 public:
  explicit Block(std::size_t size)
      : bytes_(new (std::align_val_t{kPage}) std::uint8_t[kPage + size + kGuard] + kPage, size) {
    std::memset(bytes_.data(), 0, size);
    for (std::uint8_t* guard : {data() - kGuard, data() + size}) {
      std::memset(guard, kPattern, kGuard);
      ASAN_POISON_MEMORY_REGION(guard, kGuard);
    }
  }

  ~Block() {
    for (std::uint8_t* guard : {data() - kGuard, data() + bytes_.size()}) {
      ASAN_UNPOISON_MEMORY_REGION(guard, kGuard);
      expect(is_all({guard, kGuard}, kPattern), "nothing is written beside a region or a ring");
    }
    ::operator delete[](data() - kPage, std::align_val_t{kPage});
  }

  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;

  std::uint8_t* data() const { return bytes_.data(); }
  std::span<std::uint8_t> bytes() const { return bytes_; }
  bool is_zero() const { return is_all(bytes_, 0); }

  template <typename Record>
  Record& as() const {
    return *reinterpret_cast<Record*>(data());
  }

  ndv_mapping mapping(ndv_mapping_kind kind, ndv_mapping_access access) const {
    return {kind, {access}, {reinterpret_cast<std::uintptr_t>(data())}, bytes_.size(), 0};
  }

 private:
  static constexpr std::size_t kPage = 4096;
  static constexpr std::size_t kGuard = 64;
  static constexpr std::uint8_t kPattern = 0xa5;

  static bool is_all(std::span<const std::uint8_t> bytes, std::uint8_t value) {
    return bytes[0] == value && std::memcmp(bytes.data(), &bytes[1], bytes.size() - 1) == 0;
  }

  std::span<std::uint8_t> bytes_;
};

}  // namespace ndv::fuzz

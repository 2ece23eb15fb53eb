// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Claims on the bytes of a file. A claim is a lock, which nobody waits for and which the kernel
// drops when its holder dies.
#pragma once

#include <bitset>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "fabric/posix.hpp"

namespace ndv::fabric {

inline constexpr uint32_t kMaxMembers = 4096;

// Spreads names over a file's bytes.
uint64_t hash_of(std::span<const uint8_t> name, uint64_t kind = 0);
inline uint64_t hash_of(std::string_view name, uint64_t kind = 0) {
  return hash_of({reinterpret_cast<const uint8_t*>(name.data()), name.size()}, kind);
}

class Claims {
 public:
  // `file` must have been opened for this object alone.
  explicit Claims(Descriptor file) : file_(std::move(file)) {}

  int fd() const { return file_.get(); }

  // False if somebody else holds the byte.
  bool claim(int64_t offset) const;
  // A claim that others may make too. It is the only kind that a directory takes.
  void share(int64_t offset) const;
  void release(int64_t offset) const noexcept;
  // Any one byte of the range that somebody else holds.
  std::optional<int64_t> find_claim(int64_t offset, int64_t length) const;
  // Whether there is such a byte, as far as the kernel will say.
  bool has_claim(int64_t offset, int64_t length) const noexcept;
  // Which of kMaxMembers places, `stride` bytes apart, somebody else holds. It does not allocate.
  std::bitset<kMaxMembers> claims_from(int64_t first, int64_t stride) const;

 private:
  Descriptor file_;
};

}  // namespace ndv::fabric

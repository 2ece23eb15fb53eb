// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Private memory with an on-demand region over it, in whichever process a host is.
#pragma once

#include <sys/mman.h>

#include "tests/verbs/suite.hpp"

namespace ndv::test {

constexpr uint32_t page_size = 4096;
constexpr unsigned on_demand = full_access | IBV_ACCESS_ON_DEMAND;

class Paged {
 public:
  // The buffer has the first `length` bytes of a mapping and a region of `size`.
  Paged(Host& host, uint32_t length, size_t size = 0) : host_(host), size_(size ? size : length) {
    void* start = host.run([size = size_] {
      return mmap(nullptr, size, PROT_READ | PROT_WRITE,
                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    });
    must_hold(start != MAP_FAILED, "mmap");
    buffer = registered(host, start, size_);
    buffer.length = length;
  }
  ~Paged() {
    call([](void* start, size_t size) { return munmap(start, size); });
  }
  Paged(const Paged&) = delete;
  Paged& operator=(const Paged&) = delete;

  static Buffer registered(Host& host, void* start, size_t size, unsigned access = on_demand) {
    ibv_mr* mr = host.create([=, pd = host.pd] { return ibv_reg_mr(pd, start, size, access); });
    const uint32_t key = host.run([mr] { return mr->rkey; });
    return {static_cast<uint8_t*>(start), reinterpret_cast<uintptr_t>(start), 0, key, key, mr};
  }

  // Not by munmap(), after which the process might map something else there.
  void make_hole() const { replace(PROT_NONE); }
  void replace(int protection = PROT_READ | PROT_WRITE) const {
    call([=](void* start, size_t size) {
      return mmap(start, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    });
  }

  // Calls function(start, size) in the host's process.
  template <class Function>
  auto call(Function function) const -> decltype(function(nullptr, 0)) {
    return host_.run([=, start = buffer.pointer(), size = size_] { return function(start, size); });
  }

  uint64_t first_word() const {
    return call([](void* start, size_t) { return *static_cast<volatile uint64_t*>(start); });
  }

  Buffer buffer;

 private:
  Host& host_;
  size_t size_;
};

}  // namespace ndv::test

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Memory to share with the device: whole, zeroed pages, of which a forked child gets no copy.
#pragma once

#include <infiniband/verbs.h>
#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <utility>

#include "abi/mapping.h"

namespace ndv::provider {

size_t page_size();

// The resource type that a caller's allocator is told. Its upper half, the driver's id, is zero.
enum class RingKind : uint64_t { kQp = 1, kSrq = 2, kCq = 3 };

// The functions that a parent domain was given.
struct Allocator {
  decltype(ibv_parent_domain_init_attr::alloc) allocate;
  decltype(ibv_parent_domain_init_attr::free) free;
  ibv_pd* domain;
  void* user_context;
};

class Pages {
 public:
  Pages() = default;
  Pages(Pages&& other) noexcept { swap(other); }
  Pages& operator=(Pages&& other) noexcept {
    swap(other);
    return *this;
  }
  ~Pages();

  // Both need an empty object, and return 0 or an errno. `allocator`, if any, must outlive it.
  int allocate(size_t bytes);
  int allocate(size_t bytes, const Allocator* allocator, RingKind kind);

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }
  ndv_mapping describe(ndv_mapping_access access) const;

 private:
  void swap(Pages& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    std::swap(allocator_, other.allocator_);
    std::swap(kind_, other.kind_);
    std::swap(process_, other.process_);
  }

  std::byte* data_ = nullptr;
  size_t size_ = 0;
  const Allocator* allocator_ = nullptr;
  RingKind kind_{};
  pid_t process_ = 0;  // in any other, the address is free for something else
};

ndv_mapping describe_unmap(uint64_t id);

}  // namespace ndv::provider

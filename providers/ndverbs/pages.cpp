// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "providers/ndverbs/pages.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "providers/ndverbs/debug.hpp"

namespace ndv::provider {
namespace {

size_t whole_pages(size_t bytes) {
  return (bytes + page_size() - 1) & ~(page_size() - 1);
}

}  // namespace

size_t page_size() {
  return getpagesize();
}

Pages::~Pages() {
  if (!data_ || process_ != getpid()) {
    return;
  }
  if (allocator_) {
    madvise(data_, size_, MADV_DOFORK);
    allocator_->free(allocator_->domain, allocator_->user_context, data_,
                     static_cast<uint64_t>(kind_));
  } else {
    munmap(data_, size_);
  }
}

int Pages::allocate(size_t bytes) {
  const size_t size = whole_pages(bytes);
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) {
    return errno;
  }
  data_ = static_cast<std::byte*>(memory);
  size_ = size;
  process_ = getpid();
  return madvise(data_, size_, MADV_DONTFORK) ? errno : 0;
}

int Pages::allocate(size_t bytes, const Allocator* allocator, RingKind kind) {
  if (!allocator) {
    return allocate(bytes);
  }
  const size_t size = whole_pages(bytes);
  void* memory = allocator->allocate(allocator->domain, allocator->user_context, size, page_size(),
                                     static_cast<uint64_t>(kind));
  if (memory == IBV_ALLOCATOR_USE_DEFAULT) {
    return allocate(bytes);
  }
  if (!memory) {
    return ENOMEM;
  }
  data_ = static_cast<std::byte*>(memory);
  size_ = size;
  process_ = getpid();
  allocator_ = allocator;
  kind_ = kind;
  if (reinterpret_cast<uintptr_t>(memory) % page_size()) {
    return refuse("a parent domain's alloc", EINVAL, "%p is not at the start of a page", memory);
  }
  std::memset(data_, 0, size_);
  // Part of a huge page cannot be marked. The kernel copies a pinned one at fork instead.
  madvise(data_, size_, MADV_DONTFORK);
  return 0;
}

ndv_mapping Pages::describe(ndv_mapping_access access) const {
  ndv_mapping mapping{};
  mapping.kind = NDV_MAPPING_MEMORY;
  mapping.access = access;
  mapping.address = reinterpret_cast<uintptr_t>(data_);
  mapping.length = size_;
  return mapping;
}

ndv_mapping describe_unmap(uint64_t id) {
  ndv_mapping mapping{};
  mapping.kind = NDV_MAPPING_UNMAP;
  mapping.id = id;
  return mapping;
}

}  // namespace ndv::provider

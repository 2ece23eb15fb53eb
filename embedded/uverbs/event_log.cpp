// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/uverbs/event_log.hpp"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <bit>

#include "embedded/host/user_memory.hpp"

namespace ndv::uverbs {

EventLog::~EventLog() {
  if (pages_ != nullptr) {
    ::munmap(pages_, bytes_);
  }
}

// The pages grow by a raw system call. libc's mremap() passes through the watch on registered
// memory, which may wait for the engine, and the engine holds its locks while it adds an event.
bool EventLog::make_room(std::size_t count) noexcept {
  const std::size_t needed = (end_ + count) * sizeof(Run);
  if (needed <= bytes_) {
    return true;
  }
  const std::size_t bytes = std::max<std::size_t>(std::bit_ceil(needed), host::page_size());
  void* pages =
      pages_ == nullptr
          ? ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
          : reinterpret_cast<void*>(::syscall(SYS_mremap, pages_, bytes_, bytes, MREMAP_MAYMOVE));
  if (pages == MAP_FAILED) {
    return false;
  }
  pages_ = static_cast<Run*>(pages);
  bytes_ = bytes;
  return true;
}

}  // namespace ndv::uverbs

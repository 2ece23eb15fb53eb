// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Takes pages away from the regions that cover them, before the program unmaps them.
#pragma once

#include <cstddef>
#include <map>

#include "engine/engine.h"

namespace ndv::host {

// One for each region. It must be stopped while the engine changes or destroys the region.
class MemoryWatch {
 public:
  MemoryWatch();
  ~MemoryWatch();
  MemoryWatch(const MemoryWatch&) = delete;
  MemoryWatch& operator=(const MemoryWatch&) = delete;

  void start(ndv_mr* mr, const ndv_mr_attr& attr) noexcept;
  // Returns which pages are gone, as in ndv_memory.
  u8* stop() noexcept;
  // Once the engine's region lies elsewhere.
  void forget_pages() noexcept;

  // An allocator may call this with its own locks held, so it does not use the heap.
  static void unmapping(void* address, std::size_t length) noexcept;
  static void after_fork_in_child();

 private:
  struct Index;
  using ByStart = std::multimap<uintptr_t, MemoryWatch*>;

  void revoke(uintptr_t first, uintptr_t end);

  static Index* index_;

  ndv_mr* mr_ = nullptr;
  uintptr_t first_ = 0;  // page numbers
  uintptr_t end_ = 0;
  u8* unmapped_ = nullptr;
  // The entry moves between these two, so that nothing is allocated under the index's lock.
  ByStart::node_type spare_;
  ByStart::iterator entry_;
};

}  // namespace ndv::host

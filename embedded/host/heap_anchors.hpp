// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Keeps glibc from trimming registered pages off a heap.
//
// Any free() may shrink a heap, as may the end of a thread, and nothing tells of it beforehand. But
// a heap shrinks only from the top, down to its highest block. So a region is safe while the block
// with its last page is in use. When that is freed, the heap gets an anchor at least as high: a
// block that the device keeps until such regions have been deregistered. A heap has one at most.
#pragma once

#include <atomic>

#include "embedded/host/glibc_heap.hpp"
#include "embedded/host/range_filter.hpp"

namespace ndv::host {

// One for each region, since its address does not tell whether it lies in a heap.
class HeapClaim {
 public:
  explicit HeapClaim(AddressRange bytes);
  ~HeapClaim();
  HeapClaim(const HeapClaim&) = delete;
  HeapClaim& operator=(const HeapClaim&) = delete;

  // False if no claim needs to hear that these bytes are freed. It takes no lock.
  static bool may_concern(AddressRange bytes) { return filter_.may_overlap(bytes); }
  bool is_concerned(AddressRange bytes) const;

  // Returns whether the region now relies on the anchor of `heap`. The caller must then see to it
  // that there is one at least as high as the block, before it frees the block.
  bool note_freeing(const HeapBlock& block, std::uintptr_t heap);
  // Whether any of the region has been freed. It may have been allocated again since.
  bool has_freed_memory() const { return has_freed_memory_; }

  static bool is_anchored_above(const HeapBlock& block, std::uintptr_t heap);
  // Makes `block` the heap's anchor if it is higher. Returns the block to free, if any.
  static void* offer_anchor(void* block, std::uintptr_t heap);
  // Gives the pages inside the anchors back to the system, as malloc_trim() does with free blocks.
  static void trim_anchors();

  static void after_fork_in_child();

 private:
  void watch(AddressRange bytes);

  static RangeFilter filter_;

  AddressRange watched_;  // the bytes whose freeing would be news
  std::uintptr_t heap_ = 0;
  std::atomic<bool> has_freed_memory_ = false;
};

}  // namespace ndv::host

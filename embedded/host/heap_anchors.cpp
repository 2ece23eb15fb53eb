// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/host/heap_anchors.hpp"

#include <sys/mman.h>

#include <mutex>
#include <new>
#include <utility>

#include "embedded/host/support.hpp"

namespace ndv::host {
namespace {

struct Anchor {
  std::uintptr_t heap;  // 0 for an unused entry
  std::size_t claims;
  void* block;
};

// For the anchors, the claims and their filter. The allocator is never called under it, since
// another library's hooks in there may free.
Lock anchors_lock;
// Enough for 64 GiB of threads' heaps. In any further heap, an anchor is never freed.
std::array<Anchor, 1024> anchors;

Anchor* find_anchor(std::uintptr_t heap) {
  auto* const found = std::ranges::find(anchors, heap, &Anchor::heap);
  return found != anchors.end() ? found : nullptr;
}

}  // namespace

constinit RangeFilter HeapClaim::filter_;

HeapClaim::HeapClaim(AddressRange bytes) {
  const std::lock_guard guard(anchors_lock);
  watch(bytes);
}

HeapClaim::~HeapClaim() {
  std::unique_lock guard(anchors_lock);
  watch({});
  Anchor* anchor = heap_ != 0 ? find_anchor(heap_) : nullptr;
  if (anchor != nullptr && --anchor->claims == 0) {
    void* block = std::exchange(*anchor, {}).block;
    guard.unlock();
    glibc.free(block);
  }
}

// Adding comes first, so that the filter never misses bytes that stay watched.
void HeapClaim::watch(AddressRange bytes) {
  filter_.add(bytes);
  filter_.remove(std::exchange(watched_, bytes));
}

bool HeapClaim::is_concerned(AddressRange bytes) const {
  const std::lock_guard guard(anchors_lock);
  return watched_.overlaps(bytes);
}

bool HeapClaim::note_freeing(const HeapBlock& block, std::uintptr_t heap) {
  const std::lock_guard guard(anchors_lock);
  if (!watched_.overlaps(block.bytes())) {
    return false;
  }
  has_freed_memory_ = true;
  const AddressRange in_last_page =
      watched_.within(AddressRange{watched_.end - 1, watched_.end}.touched_pages());
  if (!in_last_page.overlaps(block.bytes())) {
    watch(in_last_page);
    return false;
  }
  watch({});
  if (heap == 0) {
    return false;
  }
  Anchor* anchor = find_anchor(heap);
  anchor = anchor != nullptr ? anchor : find_anchor(0);
  if (anchor != nullptr) {
    heap_ = anchor->heap = heap;
    ++anchor->claims;
  }
  return true;
}

bool HeapClaim::is_anchored_above(const HeapBlock& block, std::uintptr_t heap) {
  const std::lock_guard guard(anchors_lock);
  const Anchor* anchor = find_anchor(heap);
  return anchor != nullptr && anchor->block > block.pointer();
}

void* HeapClaim::offer_anchor(void* block, std::uintptr_t heap) {
  const std::lock_guard guard(anchors_lock);
  Anchor* anchor = find_anchor(heap);
  if (anchor == nullptr) {
    return nullptr;
  }
  return anchor->block < block ? std::exchange(anchor->block, block) : block;
}

// A claim of its own keeps the anchor's entry, and the block is out of it meanwhile.
void HeapClaim::trim_anchors() {
  for (Anchor& anchor : anchors) {
    std::unique_lock guard(anchors_lock);
    if (anchor.block == nullptr) {
      continue;
    }
    void* block = std::exchange(anchor.block, nullptr);
    const std::uintptr_t heap = anchor.heap;
    ++anchor.claims;
    guard.unlock();
    HeapClaim claim({});
    claim.heap_ = heap;
    if (const AddressRange pages = HeapBlock(block).bytes().whole_pages(); !pages.is_empty()) {
      ::madvise(pages.pointer(), pages.length(), MADV_DONTNEED);
    }
    glibc.free(offer_anchor(block, heap));
  }
}

// Another thread of the parent may have been changing these, so its anchors stay allocated.
void HeapClaim::after_fork_in_child() {
  static_cast<void>(new (&anchors_lock) Lock);
  static_cast<void>(new (&filter_) RangeFilter);
  anchors = {};
}

}  // namespace ndv::host

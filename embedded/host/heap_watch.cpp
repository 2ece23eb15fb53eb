// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/host/heap_watch.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <cstring>
#include <functional>
#include <mutex>
#include <optional>
#include <utility>

#include "embedded/host/address_space.hpp"
#include "embedded/host/keep_errno.hpp"
#include "embedded/host/memory_watch.hpp"

namespace ndv::host::heap_watch {
namespace {

// Returns the block to free: this one, or a former anchor that it replaces, or none.
void* anchor_before_freeing(const HeapBlock& block, std::size_t trim_threshold) {
  const std::uintptr_t heap = block.heap();
  // The regions stay until the anchor is there, so that the last of them frees it.
  const MemoryWatch::Regions regions;
  bool needs_anchor = false;
  regions.for_each(block.bytes(), [&](MemoryWatch& region) {
    needs_anchor |= region.heap_claim().note_freeing(block, heap);
  });
  if (!needs_anchor || HeapClaim::is_anchored_above(block, heap)) {
    return block.pointer();
  }
  // A block that glibc would trim must not join its lists instead, where a late write would
  // overwrite the links. It serves as the anchor itself.
  const bool would_be_trimmed = block.bytes().length() >= trim_threshold && block.seems_last();
  void* above = would_be_trimmed ? nullptr : allocate_above(block);
  if (above == nullptr) {
    return HeapClaim::offer_anchor(block.pointer(), heap);
  }
  glibc.free(HeapClaim::offer_anchor(above, heap));
  return block.pointer();
}

// Returns the blocks to free, as Observer::quarantine() does, or nothing if nobody observes.
std::optional<void*> offer_to_observer(const HeapBlock& block) {
  const MemoryWatch::Regions regions;
  Observer* observer = nullptr;
  regions.for_each(block.bytes(), [&](const MemoryWatch& region) {
    observer = observer != nullptr ? observer : region.observer_of(block.bytes());
  });
  return observer != nullptr ? std::optional(observer->quarantine(block.bytes())) : std::nullopt;
}

[[gnu::noinline]] void free_with_care(void* pointer, std::size_t trim_threshold) {
  const KeepErrno keep_errno;
  const HeapBlock block(pointer);
  if (block.has_own_mapping()) {
    address_space::unmapping(block.mapping().pointer(), block.mapping().length());
    glibc.free(pointer);
  } else if (const auto surplus = offer_to_observer(block)) {
    for (void* next = *surplus; next != nullptr;) {
      const HeapBlock former(std::exchange(next, *static_cast<void**>(next)));
      glibc.free(anchor_before_freeing(former, trim_threshold));
    }
  } else {
    glibc.free(anchor_before_freeing(block, trim_threshold));
  }
}

bool is_registered(const HeapBlock& block) {
  const MemoryWatch::Regions regions;
  if (block.has_own_mapping()) {
    return regions.use(block.mapping());
  }
  bool found = false;
  regions.for_each(block.bytes(), [&](MemoryWatch& region) {
    found = found || region.heap_claim().is_concerned(block.bytes());
  });
  return found;
}

// A block in a heap keeps its size, since its tail could not be the anchor.
void* shrink_registered(const HeapBlock& block, std::size_t size) {
  if (!block.has_own_mapping()) {
    return block.pointer();
  }
  const AddressRange tail{block.mapping_for(size).end, block.mapping().end};
  if (tail.is_empty()) {
    return block.pointer();
  }
  address_space::unmapping(tail.pointer(), tail.length());
  return glibc.realloc(block.pointer(), size);
}

// Visits the pages of `range` that have no contents, in memory or in swap.
template <class Visit>
void for_each_absent_page(int pagemap, AddressRange range, Visit visit) {
  constexpr u64 kPresentOrSwapped = u64{3} << 62;
  std::array<u64, 256> entries;
  while (!range.is_empty()) {
    const std::size_t count = std::min(entries.size(), range.length() / page_size());
    const auto size = static_cast<ssize_t>(count * sizeof(u64));
    const auto offset = static_cast<off_t>(range.start / page_size() * sizeof(u64));
    if (::pread(pagemap, entries.data(), size, offset) != size) {
      return;
    }
    for (const u64 entry : std::span(entries).first(count)) {
      if ((entry & kPresentOrSwapped) == 0) {
        visit(AddressRange{range.start, range.start + page_size()});
      }
      range.start += page_size();
    }
  }
}

template <class Visit>
void for_each_freed(const MemoryWatch::Regions& regions, Visit visit) {
  regions.for_each({0, UINTPTR_MAX}, [&](MemoryWatch& region) {
    if (region.heap_claim().has_freed_memory()) {
      visit(region);
    }
  });
}

// An access may hold a lock that await_accesses() needs, so it cannot be made to wait until a whole
// round has passed without one. Failing that, the gate stays open: a page that is written again at
// once then counts as left mapped, which it is.
void close_gate(const MemoryWatch::Regions& regions) {
  const u64 deadline = now() + kNanosecondsPerSecond / 10;
  do {
    ndv_exchange(&ndv_memory_gate, NDV_GATE_CLOSING);
    for_each_freed(regions, std::mem_fn(&MemoryWatch::await_accesses));
  } while (ndv_compare_exchange(&ndv_memory_gate, NDV_GATE_CLOSING, NDV_GATE_CLOSED) !=
               NDV_GATE_CLOSING &&
           now() < deadline);
}

// Only glibc knows which pages are free. But those that it drops have contents before the call and
// none after it, and reading gives contents to a page at no cost in memory.
int trim_and_compare(const MemoryWatch::Regions& regions, int pagemap, std::size_t pad) {
  constexpr int kPopulateForReading = 22;
  for_each_freed(regions, [&](MemoryWatch& region) {
    ::madvise(region.pages().pointer(), region.pages().length(), kPopulateForReading);
    region.mark(region.pages(), NDV_PAGE_SEEN);
    for_each_absent_page(pagemap, region.pages(),
                         [&](AddressRange page) { region.unmark(page, NDV_PAGE_SEEN); });
  });
  close_gate(regions);
  const int result = glibc.trim(pad);
  for_each_freed(regions, [&](MemoryWatch& region) {
    for_each_absent_page(pagemap, region.pages(), [&](AddressRange page) {
      region.mark(page, region.is_all_marked(page, NDV_PAGE_SEEN) ? NDV_PAGE_GONE : 0);
    });
  });
  ndv_exchange(&ndv_memory_gate, NDV_GATE_OPEN);
  return result;
}

}  // namespace

void free_block(void* block, std::size_t trim_threshold) noexcept {
  if (HeapClaim::may_concern(HeapBlock(block).bytes()) || HeapBlock(block).has_own_mapping()) {
    free_with_care(block, trim_threshold);
  } else {
    glibc.free(block);
  }
}

// Whether glibc would move a block that grows is known only afterwards, so a registered one moves.
void* resize_block(void* block, std::size_t size, std::size_t trim_threshold) noexcept {
  const HeapBlock old(block);
  if (!(HeapClaim::may_concern(old.bytes()) || old.has_own_mapping()) || !is_registered(old)) {
    return glibc.realloc(block, size);
  }
  void* moved = nullptr;
  if (size != 0) {
    if (size <= old.bytes().length()) {
      return shrink_registered(old, size);
    }
    moved = glibc.malloc(size);
    if (moved == nullptr) {
      return nullptr;
    }
    std::memcpy(moved, block, old.bytes().length());
  }
  free_with_care(block, trim_threshold);
  return moved;
}

// The anchors keep registered pages mapped, but glibc also drops the pages inside free blocks.
int trim(std::size_t pad) noexcept {
  const MemoryWatch::Regions regions;
  bool has_freed = false;
  for_each_freed(regions, [&](MemoryWatch&) { has_freed = true; });
  if (!has_freed) {
    return glibc.trim(pad);
  }
  const KeepErrno keep_errno;
  const Uncancellable uncancellable;
  const std::lock_guard guard(MemoryWatch::gate_lock());
  HeapClaim::trim_anchors();
  const int pagemap = ::open("/proc/thread-self/pagemap", O_RDONLY | O_CLOEXEC);
  // Pages whose loss could not be seen are better kept.
  if (pagemap < 0) {
    return 0;
  }
  const int result = trim_and_compare(regions, pagemap, pad);
  ::close(pagemap);
  return result;
}

}  // namespace ndv::host::heap_watch

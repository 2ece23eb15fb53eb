// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Takes pages away from the regions that cover them, and finds those regions by address.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstdlib>
#include <map>
#include <memory>
#include <shared_mutex>
#include <span>

#include "embedded/host/heap_anchors.hpp"
#include "embedded/host/observer.hpp"
#include "embedded/host/support.hpp"
#include "embedded/host/user_memory.hpp"
#include "engine/engine.h"

namespace ndv::host {

// What a region keeps hold of, which for an on-demand one is nothing.
inline AddressRange held_range(const ndv_mr_attr& attr) {
  return attr.memory.on_demand ? AddressRange{} : AddressRange::of(attr.memory.start, attr.length);
}

// One for each range that is registered. An allocator may be behind any call that takes pages away,
// with its own locks held, so only the constructor and the destructor use the heap.
class MemoryWatch {
 public:
  class Regions;

  // `observer` may be null.
  MemoryWatch(const ndv_mr_attr& attr, Observer* observer);
  ~MemoryWatch();
  MemoryWatch(const MemoryWatch&) = delete;
  MemoryWatch& operator=(const MemoryWatch&) = delete;

  void start(ndv_mr* mr, u32 access) noexcept;
  // ndv_mr_change() and ndv_mr_destroy(), for which whoever takes pages away has to wait. A region
  // that moves needs a `successor`, which is started if it does.
  int change_region(ndv_mr_attr attr, MemoryWatch* successor) noexcept;
  int destroy_region() noexcept;

  AddressRange pages() const { return bytes_.touched_pages(); }
  // Null if there is none, or if the region has none of `bytes`.
  Observer* observer_of(AddressRange bytes) const {
    return bytes_.overlaps(bytes) ? observer_ : nullptr;
  }
  HeapClaim& heap_claim() { return heap_claim_; }

  // These take ndv_page_marks, and pass over what lies outside the region. When revoke() returns,
  // no access that the marks forbid is under way.
  void revoke(AddressRange range, u8 marks) noexcept;
  void mark(AddressRange range, u8 marks) noexcept;
  void unmark(AddressRange range, u8 marks) noexcept;
  bool is_all_marked(AddressRange range, u8 mark) const noexcept;
  // From now on, each access looks at the marks. Returns once those that began earlier are over.
  void await_accesses() noexcept;

  // Whoever closes ndv_memory_gate holds this.
  static Lock& gate_lock() { return index_->gate_lock; }
  static void after_fork_in_child();

 private:
  using ByStart = std::multimap<uintptr_t, MemoryWatch*>;

  // Regions are sorted by the bit width of their length, so that one search of each map finds all
  // that overlap a range. Readers do not wait for a writer that is waiting, and a writer waits for
  // nothing else: so the device's own threads can unmap and free while a region waits for them.
  struct Index {
    std::shared_mutex mutex;
    std::array<ByStart, 64> by_width;
    std::atomic<u64> widths = 0;
    Lock gate_lock;
    const pid_t owner = ::getpid();
  };

  std::size_t width() const { return std::bit_width(pages().length()); }
  std::span<u8> marks_of(AddressRange range) const;

  static Index* index_;

  const AddressRange bytes_;
  Observer* const observer_;
  u32 key_ = 0;
  // From calloc(), so that those of a huge region take no memory until they are set.
  const std::unique_ptr<u8, decltype(&std::free)> marks_;
  HeapClaim heap_claim_{bytes_};
  Lock engine_lock_;  // for mr_, and the engine's calls on it
  ndv_mr* mr_ = nullptr;
  // The entry moves between these two, so that nothing is allocated under the index's lock.
  ByStart::node_type spare_;
  ByStart::iterator entry_;
};

// While this exists, no region starts or stops being watched.
class MemoryWatch::Regions {
 public:
  // A child that no fork handler has run in yet sees its parent's regions, and not its device.
  Regions() {
    if (index_->widths != 0 && index_->owner == ::getpid()) {
      guard_ = std::shared_lock(index_->mutex);
    }
  }

  // Visits those with a page in `range`.
  template <class Visit>
  void for_each(AddressRange range, Visit visit) const {
    for (u64 widths = guard_ ? index_->widths.load() : 0; widths != 0; widths &= widths - 1) {
      const int width = std::countr_zero(widths);
      const ByStart& regions = index_->by_width[width];
      const uintptr_t reach = std::min(range.start, uintptr_t{1} << width);
      for (auto entry = regions.lower_bound(range.start - reach);
           entry != regions.end() && entry->first < range.end; ++entry) {
        if (entry->second->pages().overlaps(range)) {
          visit(*entry->second);
        }
      }
    }
  }

  void revoke(AddressRange range, u8 marks) const {
    for_each(range, [&](MemoryWatch& region) { region.revoke(range, marks); });
  }

  // Whether a page of `range` is registered and has not been lost.
  bool use(AddressRange range) const {
    bool found = false;
    for_each(range, [&](const MemoryWatch& region) {
      found = found || !region.is_all_marked(range, NDV_PAGE_ABANDONED);
    });
    return found;
  }

 private:
  std::shared_lock<std::shared_mutex> guard_;
};

}  // namespace ndv::host

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Tells, without a lock or a store, that an address range overlaps none of a set of ranges.
#pragma once

#include <array>
#include <atomic>
#include <bit>

#include "embedded/host/user_memory.hpp"

namespace ndv::host {

// A range goes to the level whose granules are so large that it touches only a few. Each granule
// has a slot, which it may share, with the hull of what lies there. So the answer can be a false
// yes, and never a false no. The caller serialises add() and remove().
class RangeFilter {
 public:
  void add(AddressRange range) {
    for_each_slot(range, [](Slot& slot, AddressRange part) {
      const bool is_first = slot.ranges++ == 0;
      slot.start = is_first ? part.start : std::min(part.start, slot.start.load());
      slot.end = is_first ? part.end : std::max(part.end, slot.end.load());
    });
    if (!range.is_empty() && ranges_[level_of(range)]++ == 0) {
      levels_ |= 1U << level_of(range);
    }
  }

  void remove(AddressRange range) {
    for_each_slot(range, [](Slot& slot, AddressRange) {
      if (--slot.ranges == 0) {
        slot.end = 0;
      }
    });
    if (!range.is_empty() && --ranges_[level_of(range)] == 0) {
      levels_ &= ~(1U << level_of(range));
    }
  }

  bool may_overlap(AddressRange range) const {
    for (unsigned levels = levels_; levels != 0; levels &= levels - 1) {
      const unsigned level = std::countr_zero(levels);
      const std::uintptr_t first = range.start >> shift_of(level);
      const std::uintptr_t last = std::min((range.end - 1) >> shift_of(level), first + kSlots - 1);
      for (std::uintptr_t granule = first; granule <= last; ++granule) {
        const Slot& slot = slots_[index_of(level, granule)];
        if (range.start < slot.end && slot.start < range.end) {
          return true;
        }
      }
    }
    return false;
  }

 private:
  struct Slot {
    std::atomic<std::uintptr_t> start;
    std::atomic<std::uintptr_t> end;
    std::size_t ranges;
  };

  static constexpr unsigned kLevels = 8;
  static constexpr std::size_t kSlots = 4096;

  static unsigned shift_of(unsigned level) { return 12 + 4 * level; }

  static unsigned level_of(AddressRange range) {
    unsigned level = 0;
    while (level + 1 < kLevels && range.length() >> shift_of(level + 1) != 0) {
      ++level;
    }
    return level;
  }

  static std::size_t index_of(unsigned level, std::uintptr_t granule) {
    return (granule + level * (kSlots / kLevels)) % kSlots;
  }

  template <class Visit>
  void for_each_slot(AddressRange range, Visit visit) {
    const unsigned level = level_of(range);
    while (!range.is_empty()) {
      const std::uintptr_t granule = range.start >> shift_of(level);
      const std::uintptr_t end = std::min(range.end, (granule + 1) << shift_of(level));
      visit(slots_[index_of(level, granule)], AddressRange{range.start, end});
      range.start = end;
    }
  }

  std::atomic<unsigned> levels_ = 0;
  std::array<Slot, kSlots> slots_{};
  std::array<std::size_t, kLevels> ranges_{};
};

}  // namespace ndv::host

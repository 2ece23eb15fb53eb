// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Finds values by the addresses that they cover. Ranges may overlap, and be equal.
#pragma once

#include <bit>
#include <map>
#include <memory_resource>
#include <tuple>
#include <utility>

#include "embedded/host/user_memory.hpp"

namespace ndv::strict {

using host::AddressRange;

// Entries are sorted by the bit width of their length, which bounds how far before a range the
// search for each width has to begin.
template <typename Value>
class RangeIndex {
 public:
  struct Item {
    AddressRange range;
    Value value;
  };
  using Key = std::tuple<unsigned, uintptr_t, uintptr_t, uint32_t>;  // width, start, end, owner
  using Items = std::pmr::multimap<Key, Item>;
  using Entry = typename Items::iterator;

  explicit RangeIndex(std::pmr::memory_resource* arena) : items_(arena) {}

  Entry add(AddressRange range, Value value, uint32_t owner = 0) {
    return items_.emplace(Key(std::bit_width(range.length()), range.start, range.end, owner),
                          Item{range, std::move(value)});
  }
  void remove(Entry entry) { items_.erase(entry); }

  // An item that overlaps `range` and satisfies `wanted`, or null. Of those with the same range and
  // owner, of which a queue may hold thousands, only the newest is considered.
  template <typename Wanted>
  const Item* find(AddressRange range, Wanted wanted) const {
    for (auto first = items_.begin(); first != items_.end();) {
      const unsigned width = std::get<0>(first->first);
      const uintptr_t reach = std::min(range.start, uintptr_t{1} << width);
      for (auto at = items_.lower_bound({width, range.start - reach, 0, 0});
           at != items_.end() && at->first < Key(width, range.end, 0, 0);) {
        at = items_.upper_bound(at->first);
        const Item& newest = std::prev(at)->second;
        if (newest.range.overlaps(range) && wanted(newest.value)) {
          return &newest;
        }
      }
      first = items_.lower_bound({width + 1, 0, 0, 0});
    }
    return nullptr;
  }

  const Item* find(AddressRange range) const {
    return find(range, [](const Value&) { return true; });
  }

 private:
  Items items_;
};

}  // namespace ndv::strict

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Who has registered memory, and who has taken it away again.
#pragma once

#include <deque>
#include <unordered_map>

#include "embedded/strict/range_index.hpp"
#include "embedded/strict/reporter.hpp"
#include "engine/host.h"

namespace ndv::strict {

struct Region {
  u32 key = 0;
  bool is_relaxed = false;  // in the order in which writes land
  SharedStack registered;
  SharedStack unmapped;  // the last loss of pages
  SharedStack deregistered;
};

class Regions {
 public:
  explicit Regions(std::pmr::memory_resource* arena) : open_(arena), closed_(arena) {}

  void open(u32 key, u32 access, SharedStack stack);
  void close(u32 key, SharedStack stack);

  // These give null for none. The second also knows the regions that were closed last.
  Region* in_slot(u32 slot);
  const Region* with_key(u32 key);

 private:
  std::pmr::unordered_map<u32, Region> open_;  // by slot
  std::pmr::deque<Region> closed_;
};

// Heap blocks that were freed with registered bytes in them. While a block is here, nobody can get
// it from malloc() again, so any use of it is a fault. A registration cache, which rightly goes on
// using its region for the next owner of those bytes, is never taken for one.
class Quarantine {
 public:
  explicit Quarantine(std::pmr::memory_resource* arena) : index_(arena), blocks_(arena) {}

  // As host::Observer::quarantine().
  void* add(AddressRange block, SharedStack stack);
  void* release_all() { return release_down_to(0, 0); }
  // Who has freed any of `range`, or null.
  SharedStack freer_of(AddressRange range) const;

 private:
  void* release_down_to(size_t blocks, size_t bytes);

  RangeIndex<SharedStack> index_;
  std::pmr::deque<RangeIndex<SharedStack>::Entry> blocks_;  // the oldest first
  size_t bytes_ = 0;
};

}  // namespace ndv::strict

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The device's reads and writes of a program's memory, and the data that is still to land there.
//
// Each access goes through libc's memcpy(), which AddressSanitizer checks. And each byte passes
// through a buffer that is written at one address and read at another, so that valgrind takes it as
// initialised, as it would take what an adapter has written.
#pragma once

#include <deque>
#include <functional>
#include <vector>

#include "embedded/host/mapping.hpp"
#include "embedded/strict/clock.hpp"
#include "embedded/strict/range_index.hpp"
#include "engine/link.h"

namespace ndv::strict {

inline AddressRange range_of(const ndv_span& span) {
  const uintptr_t start = reinterpret_cast<uintptr_t>(span.memory->start) + span.offset;
  return AddressRange{start, start + span.length};
}

class Landings {
 public:
  // `on_write` is called for each range that is about to change.
  Landings(std::pmr::memory_resource* arena, std::function<void(AddressRange)> on_write);

  // The CRC of what is there, continuing `crc`.
  u32 read(AddressRange range, u32 crc = 0);
  // Writes at once, ahead of what is pending.
  void write(AddressRange range, ndv_source from);
  // Keeps the data until land(), which is due at `latest`.
  void put_off(AddressRange range, ndv_source from, const Moment& latest);

  // Writes all that is pending, in its order.
  void land();
  bool is_empty() const { return pending_.empty(); }
  bool is_due(const Clock& clock) const { return !is_empty() && clock.has_passed(due_); }
  bool overlap(AddressRange range) const;

 private:
  struct Pending {
    AddressRange range;
    std::pmr::vector<std::byte> bytes;
  };

  template <typename Take>
  void in_pieces(AddressRange range, ndv_source from, Take take);
  void store(AddressRange range, const std::byte* bytes);

  const std::function<void(AddressRange)> on_write_;
  host::Mapping entrance_;
  host::Mapping exit_;
  std::pmr::deque<Pending> pending_;
  Moment due_;
};

}  // namespace ndv::strict

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The contents of the fabric's file of ports: room for one binding on each port.
//
// The kernel keeps a file's locks in a list, so each lock makes the next one slower. An entry costs
// the same however many there are. It counts only while its writer holds the lock that its tag
// names, so a process's entries end with it, and only that writer changes an entry that counts.
#pragma once

#include <cstdint>
#include <optional>

#include "embedded/cm/range_locks.hpp"

namespace ndv::cm {

// Failures are thrown as std::system_error.
class PortTable {
 public:
  struct Entry {
    uint32_t start : 31;  // of the binding, within its port
    uint32_t reusable : 1;
  };

  // The table locks bytes of the file from here on, and fewer than 2^33 of them.
  static constexpr int64_t kFirstLock = int64_t{1} << 59;

  explicit PortTable(const RangeLocks& file);

  std::optional<Entry> entry_of_other(uint32_t port) const;
  // For a port on which this object has no entry. False if another has, or the file cannot grow.
  bool add(uint32_t port, Entry entry) const noexcept;
  void replace(uint32_t port, Entry entry) const;
  void remove(uint32_t port) const noexcept;

 private:
  // One aligned word, so that a reader does not meet half of a write.
  struct Record {
    uint32_t tag;
    Entry entry;
  };

  bool write(uint32_t port, Record record) const noexcept;

  const RangeLocks& file_;
  uint32_t tag_ = 0;  // random, so that no later process revives this one's entries
};

}  // namespace ndv::cm

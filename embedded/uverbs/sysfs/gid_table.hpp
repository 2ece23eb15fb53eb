// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace ndv::sysfs {

using Gid = std::array<std::uint8_t, 16>;

struct GidEntry {
  Gid gid;
  int ifindex;
  std::string netdev;
};

// The port's GIDs: the device's own link-local one, which needs no network, and then the addresses
// of this network namespace, IPv4 first. The slots after those are empty.
class GidTable {
 public:
  GidTable();

  const std::vector<GidEntry>& entries() const { return entries_; }
  std::size_t slots() const;
  bool contains(const std::uint8_t* gid) const;

 private:
  std::vector<GidEntry> entries_;
};

}  // namespace ndv::sysfs

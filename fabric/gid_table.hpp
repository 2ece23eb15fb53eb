// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The network namespace at one moment, as the ports show it: their GIDs, and the netdev's state.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "fabric/shape.hpp"

namespace ndv::fabric {

struct GidEntry {
  Gid gid;
  int ifindex;
  std::string netdev;

  bool operator==(const GidEntry&) const = default;
};

// Empty if there is no such netdev.
std::string netdev_name(int ifindex);

struct NetworkState {
  std::vector<GidEntry> addresses;  // in the order in which they take slots
  // Of the shape's netdev, if it has one.
  bool has_carrier = true;
  unsigned path_mtu = 4096;
};

// Slot 0 has the port's own link-local GID, which needs no network, or else that of the shape's
// netdev. The addresses follow: the netdev's first, and IPv4 ahead of IPv6. An InfiniBand port
// shows only slot 0.
class GidTable {
 public:
  // An address that `earlier` has keeps its slot.
  GidTable(const Shape& shape, NetworkState network, const GidTable* earlier = nullptr);

  std::size_t slots() const { return infiniband_ ? 1 : slots_.size(); }
  // Empty for an empty slot.
  std::optional<GidEntry> at(PortId port, std::size_t index) const;

  std::vector<GidEntry> addresses() const;
  std::optional<std::size_t> index_of(const Gid& address) const;
  // True for all of 127.0.0.0/8 too.
  bool is_local(const Gid& address) const;
  bool has_addresses_of(const GidTable& other) const { return slots_ == other.slots_; }

  bool has_carrier() const { return has_carrier_; }
  unsigned path_mtu() const { return path_mtu_; }

 private:
  void place(std::vector<GidEntry> entries, const GidTable* earlier);

  bool infiniband_;
  std::vector<std::optional<GidEntry>> slots_;
  bool has_carrier_;
  unsigned path_mtu_;
};

}  // namespace ndv::fabric

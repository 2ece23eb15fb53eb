// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What `ndv run` was asked to present, and the names and addresses of its ports. These are the same
// in every process of a node.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace ndv::fabric {

using Gid = std::array<uint8_t, 16>;

inline constexpr unsigned kMaxDevices = 8;
inline constexpr unsigned kMaxPorts = 4;  // of one device
inline constexpr unsigned kMaxNodes = 1024;
// Names the node of a process tree.
inline constexpr const char* kNodeVariable = "NDV_NODE";

std::string device_name(unsigned device);
// Locally administered.
uint64_t node_guid(unsigned device, unsigned node);

struct PortId {
  unsigned device = 0;
  unsigned number = 1;
  unsigned node = 0;

  static std::optional<PortId> with_lid(unsigned lid);
  static std::optional<PortId> with_gid(const Gid& gid);

  uint16_t lid() const { return (node * kMaxDevices + device) * kMaxPorts + number; }
  // In a set of one node's ports.
  uint32_t bit() const { return 1U << (device * kMaxPorts + number - 1); }
  // Link-local, and needs no network.
  Gid gid() const;

  bool operator==(const PortId&) const = default;
};

// NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): it misses RunSettings' initialisers
struct Shape {
  // Both throw std::system_error, with a message for the user.
  static Shape from_environment();
  void check() const;
  void to_environment() const;

  PortId port(unsigned device, unsigned number) const { return {device, number, node_number}; }
  // On whichever node.
  bool has(PortId port) const {
    return port.device < devices && port.number >= 1 && port.number <= ports;
  }
  std::vector<PortId> all_ports() const;

  unsigned devices = 1;
  unsigned ports = 1;
  bool infiniband = false;
  std::string netdev;   // for RoCEv2 to other hosts; empty for none
  std::string capture;  // the absolute path of a pcap file; empty for none
  // Empty for the network namespace's, until place_on_node() has filled in both.
  std::string node{};
  unsigned node_number = 0;
};

}  // namespace ndv::fabric

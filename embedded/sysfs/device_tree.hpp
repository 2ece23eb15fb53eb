// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The files that the kernel would show below /sys and /dev.
#pragma once

#include <string>

#include "fabric/directory.hpp"
#include "fabric/gid_table.hpp"
#include "fabric/standing_faults.hpp"

namespace ndv::sysfs {

// Every shape here has been placed on its node.

struct NodeState {
  std::uint32_t down_ports;  // by PortId::bit()
  std::uint32_t unplugged;   // a bit for each device
};

// The shape's own netdev, or else the one with the first address. Empty if there is none.
std::string netdev_of_ports(const fabric::Shape& shape, const fabric::GidTable& gids);
// For a process that has no device open.
NodeState state_now(const fabric::Directory& fabric, const fabric::Shape& shape);

// Creates or updates the fabric's tree for this network namespace and this shape, and returns its
// canonical path. Throws std::system_error.
std::string publish_tree(const fabric::Directory& fabric, const fabric::Shape& shape,
                         const fabric::GidTable& gids, NodeState state);
// As the network and the fabric are now.
std::string publish_tree(const fabric::Directory& fabric, const fabric::Shape& shape);

// Publishes the tree as things stand, and names it to the programs that this process starts. They
// list the devices before they open one, so no device can write the tree for them.
void enter_tree(const fabric::Directory& fabric, const fabric::Shape& shape);
// For programs that read the tree's files as they are: brings all of them up to date, the counters
// too, and returns the folder that stands for /sys.
std::string publish_for_monitors(const fabric::Directory& fabric, const fabric::Shape& shape);
// Takes the unplugged devices out of each of this user's trees, and puts the others back.
void follow_unplugging(const fabric::Directory& fabric, const fabric::StandingFaults& faults);
// Whether this process was started with a tree.
bool is_in_tree();

}  // namespace ndv::sysfs

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The faults that hold until they are ended, whether or not the fabric has a process. They name
// nodes, and not their numbers, so a node need not exist yet.
#pragma once

#include <map>
#include <string>
#include <utility>

#include "fabric/directory.hpp"

namespace ndv::fabric {

// Of the way from one node to another.
struct LinkFault {
  uint64_t latency_nanoseconds = 0;
  uint64_t jitter_nanoseconds = 0;  // no more than the latency
  uint64_t bits_per_second = 0;     // 0 for no limit
  uint32_t losses_per_million = 0;
  uint32_t seed = 0;
  uint32_t serial = 0;  // of the command that gave the fields above; 0 if none has
  uint32_t is_cut = 0;

  bool is_set() const { return serial != 0 || is_cut != 0; }
  bool operator==(const LinkFault&) const = default;
};

// Failures are std::system_error.
struct StandingFaults {
  static constexpr size_t kMostLinks = 65536;  // which a writer has to keep to

  static StandingFaults read(const Directory& directory);
  // In one step. The members read them again when they are told to.
  void write(const Directory& directory) const;

  // A bit for each device.
  uint32_t unplugged_on(const std::string& node) const;
  // An empty name stands for every node.
  void set_plugged(unsigned device, const std::string& node, bool is_plugged);

  // From the first node to the second.
  std::map<std::pair<std::string, std::string>, LinkFault> links;
  // Whether the device is unplugged on the node. What is said of one overrides what is said of all.
  std::map<std::pair<unsigned, std::string>, bool> unplugged;
};

}  // namespace ndv::fabric

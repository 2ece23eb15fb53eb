// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// ndv fault
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "fabric/control.hpp"
#include "fabric/standing_faults.hpp"

namespace ndv::tools {

enum class Fault {
  kPortDown,
  kPortUp,
  kRemove,
  kQpError,
  kCmEvent,
  kDrop,
  kDelay,
  kLink,
  kPartition,
  kHeal,
  kUnplug,
  kPlug,
  kCrash,
};

enum class CmEvent { kAddressChange, kUnreachable, kUnansweredDisconnect };

struct FaultOptions {
  std::string fabric;
  Fault fault{};
  std::string node;  // empty for all
  fabric::PortId port;
  std::optional<uint32_t> qp;
  uint32_t seed = 1;
  uint32_t microseconds = 0;
  CmEvent event{};
  // The two ends of links.
  std::vector<std::string> from;
  std::vector<std::string> to;
  bool is_one_way = false;
  fabric::LinkFault link;  // its losses are also those of `drop`
};

// Says what it has done. Throws an exception whose message is for the user.
void inject(const FaultOptions& options);

// The rest is for the files of the faults. Each fault returns the words for what it has done.

// Returns how many objects were affected.
unsigned give_order(const fabric::Directory& directory, fabric::control::Order order,
                    uint32_t subject = 0, std::optional<unsigned> node = {});
// Tells this command's faults from any other's. It is never 0.
uint32_t new_serial();

// live_faults.cpp: those that need a process.
std::string inject_live(const fabric::Directory& directory, const FaultOptions& options);
// link_faults.cpp
std::string change_links(const fabric::Directory& directory, const FaultOptions& options);
std::string link_fault_as_text(const fabric::LinkFault& fault);
// crash.cpp
std::string crash_node(const fabric::Directory& directory, const std::string& node);

}  // namespace ndv::tools

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// ndv status
#pragma once

#include <nlohmann/json.hpp>

#include <string>

#include "fabric/inquiry.hpp"

namespace ndv::tools {

using Json = nlohmann::ordered_json;

struct StatusOptions {
  std::string fabric;
  bool json = false;
  bool sysfs = false;
  bool watch = false;
};

void show_status(const StatusOptions& options);

// For the other files of the status.
Json counters_json(const ndv_counts& counts);
std::string gid_as_text(const fabric::Gid& gid);

// status_nodes.cpp
// Adds the nodes, the faults between them and their traffic to `fabric`.
void add_nodes(const fabric::Directory& directory, const fabric::Responses& processes,
               Json& fabric);
// Adds the rates since `before`, which was so many seconds earlier.
void add_rates(const Json& before, double seconds, Json& fabric);

// status_text.cpp
std::string status_as_text(const Json& status);

}  // namespace ndv::tools

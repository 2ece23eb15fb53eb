// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Mixed operations in both directions over a link that loses, repeats and reorders packets.
#pragma once

#include <string>

#include "tests/engine/endpoint.hpp"

namespace ndv::sim {

struct TrafficResult {
  std::uint64_t completed;
  std::string fault;  // the first thing that was wrong, if any
};

// Loses 5% of the packets, repeats 2% and delays 2%, and checks every completion and byte.
TrafficResult run_lossy_traffic(Connection& connection, std::uint64_t operations,
                                std::uint64_t seed);

}  // namespace ndv::sim

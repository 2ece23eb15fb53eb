// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The facts about a port that both sysfs and the query commands report.
#pragma once

#include <cstdint>

#include "fabric/shape.hpp"

namespace ndv::fabric {

struct PortState {
  unsigned logical;
  unsigned physical;
  const char* logical_name;
  const char* physical_name;
};

inline constexpr PortState kPortActive{4, 5, "ACTIVE", "LinkUp"};
inline constexpr PortState kPortDown{1, 2, "DOWN", "Polling"};

inline std::uint32_t port_capabilities(const Shape& shape) {
  constexpr std::uint32_t kConnectionManager = 1U << 16;
  constexpr std::uint32_t kGidsAreAddresses = 1U << 26;
  return kConnectionManager | (shape.infiniband ? 0 : kGidsAreAddresses);
}

// The rate is nominal: four lanes of 25 Gb/s.
inline constexpr unsigned kPortWidth = 2;
inline constexpr unsigned kPortSpeed = 32;
inline constexpr const char* kPortRate = "100 Gb/sec (4X EDR)";

}  // namespace ndv::fabric

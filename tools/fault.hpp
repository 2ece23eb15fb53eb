// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// ndv fault
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "fabric/shape.hpp"

namespace ndv::tools {

enum class Fault { kPortDown, kPortUp, kRemove, kQpError, kDrop, kDelay };

struct FaultOptions {
  std::string fabric;
  Fault fault{};
  fabric::PortId port;
  std::optional<uint32_t> qp;
  uint32_t seed = 1;
  double percent = 0;
  uint32_t microseconds = 0;
};

// Says what it has done. Throws an exception whose message is for the user.
void inject(const FaultOptions& options);

}  // namespace ndv::tools

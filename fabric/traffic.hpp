// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What a node has sent to each of the others. Its processes count straight into one file, and take
// their turns on a link of limited bandwidth there too. Every field is used atomically.
#pragma once

#include <array>
#include <memory>

#include "fabric/directory.hpp"
#include "fabric/shape.hpp"

namespace ndv::fabric {

struct alignas(64) LinkTraffic {
  uint64_t frames;
  uint64_t bytes;  // of payload
  uint64_t lost_frames;
  uint64_t busy_until;  // in nanoseconds of CLOCK_MONOTONIC
  uint64_t busy_for;    // tells the fault that it is for
};

// By the other node's number.
using NodeTraffic = std::array<LinkTraffic, kMaxNodes>;

// Both throw std::system_error. The second gives null for a node that has had no link to another.
std::shared_ptr<NodeTraffic> share_traffic(const Directory& directory, unsigned node);
std::shared_ptr<NodeTraffic> look_at_traffic(const Directory& directory, unsigned node);

}  // namespace ndv::fabric

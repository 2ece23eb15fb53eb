// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <cstdlib>

#include "tests/engine/traffic.hpp"
#include "tests/support/catch.hpp"

namespace ndv::sim {
namespace {

std::uint64_t setting(const char* name, std::uint64_t fallback) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoull(text) : fallback;
}

TEST_CASE("mixed operations complete once each, in order, with the right bytes", "[lossy]") {
  const std::uint64_t seed = setting("NDV_SEED", 1);
  const std::uint64_t operations = setting("NDV_OPERATIONS", 1'000'000);
  Connection c;
  const TrafficResult result = run_lossy_traffic(c, operations, seed);
  INFO("NDV_SEED=" << seed << ": " << result.fault);
  CHECK(result.fault.empty());
  CHECK(result.completed == operations);
  for (const ndv_counter recovery :
       {NDV_COUNT_DUPLICATE_REQUESTS, NDV_COUNT_SEQUENCE_ERRORS, NDV_COUNT_ACK_TIMEOUTS}) {
    CHECK(c.here.counter(recovery) > 0);
  }
}

}  // namespace
}  // namespace ndv::sim

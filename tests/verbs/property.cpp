// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The model test, on whichever paths the device takes by itself. tests/fabric/paths.cpp plays the
// same sequences on each path of the embedded device.
#include "tests/verbs/game.hpp"
#include "tests/verbs/suite.hpp"

namespace ndv::test {

TEST_CASE_METHOD(Pair, "Random correct verbs agree with the model", "[model]") {
  play(here, there, {.transport = each_connected_transport(), .with_faults = false});
}

TEST_CASE_METHOD(Pair, "Random verbs with faults agree with the model", "[model]") {
  SKIP_ON_RXE("reports several faults differently");
  play(here, there, {.transport = each_connected_transport(), .with_faults = true});
}

}  // namespace ndv::test

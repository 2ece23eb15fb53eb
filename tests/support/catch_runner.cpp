// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Catch2 2 is a header, and its runner is slow to compile: this is the one file that does so.
#define CATCH_CONFIG_RUNNER
#include "tests/support/catch_runner.hpp"

#include "tests/support/catch.hpp"

int ndv::test::run_catch(int argc, char** argv) {
  return Catch::Session().run(argc, argv);
}

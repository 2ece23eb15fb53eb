// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "tests/support/catch_runner.hpp"

int main(int argc, char** argv) {
  return ndv::test::run_catch(argc, argv);
}

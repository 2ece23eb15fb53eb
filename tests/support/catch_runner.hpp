// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

namespace ndv::test {

// Runs the test cases that the command line selects, and returns the exit status. A test program
// that has a main() of its own calls this; the others get one that does nothing else.
int run_catch(int argc, char** argv);

}  // namespace ndv::test

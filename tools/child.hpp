// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Running a command as a child, so that to the caller's own parent the two look like one process.
#pragma once

#include <functional>

namespace ndv::tools {

// The child exits with the result of `body`, if that returns. Until it has ended, signals are
// passed on to it. The parent first calls `meanwhile`, with those signals blocked. Returns the
// child's wait status.
int run_as_child(const std::function<int()>& body, const std::function<void()>& meanwhile);

// Returns the exit status in `wait_status`, or dies of its signal.
int end_like(int wait_status);

}  // namespace ndv::tools

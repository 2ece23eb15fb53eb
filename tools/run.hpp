// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// ndv run
#pragma once

#include <optional>
#include <string>

namespace ndv::tools {

// The exit status for a failure of ndv itself, as for env(1). Those below it are the command's.
inline constexpr int kOwnFailure = 125;

struct RunOptions {
  std::optional<std::string> fabric;
};

// Becomes `command`, whose arguments end with a null pointer. So signals and the exit status need
// no passing on. Returns a shell's status if the command cannot be run.
int run(const RunOptions& options, char** command);

}  // namespace ndv::tools

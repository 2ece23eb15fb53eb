// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// ndv run
#pragma once

#include <optional>
#include <string>

#include "fabric/shape.hpp"
#include "fabric/trial.hpp"
#include "tools/suppressions.hpp"

namespace ndv::tools {

// The exit status for a failure of ndv itself, as for env(1). Those below it are the command's.
inline constexpr int kOwnFailure = 125;

// What is not given is as in an outer run, if there is one.
struct RunOptions {
  std::string fabric;
  fabric::Shape shape;
  fabric::Trial trial;
  bool starts_capture = false;
  bool expects_traffic = false;
  bool is_strict = false;
  std::optional<uint32_t> seed;
  std::string report_file;
  Suppressions suppressions;
};

// Becomes `command`, whose arguments end with a null pointer. So signals and the exit status need
// no passing on. Returns a shell's status if the command cannot be run. A run that expects traffic,
// or is strict, stays as the command's parent instead, and returns the exit status.
int run(const RunOptions& options, char** command);

}  // namespace ndv::tools

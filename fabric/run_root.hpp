// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The root of a run: the process that `ndv run` became, from which all the run's others descend.
// Under Yama they reach each other's memory by naming it as their ptracer.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

namespace ndv::fabric {

// Keeps a process from calling process_vm_writev or process_vm_readv, and from naming a ptracer.
inline constexpr const char* kNoPlacementVariable = "NDV_NO_PLACEMENT";
bool is_placement_off();

// Records this process as the root, in the environment. A run inside another one on the same
// fabric keeps the outer root, so that the processes of both reach each other.
void start_run(const std::string& fabric_path);

// The recorded root, provided that it is this process or one of its ancestors.
std::optional<pid_t> find_run_root();

}  // namespace ndv::fabric

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// ndv doctor
#pragma once

#include <string>

namespace ndv::tools {

// Prints a line for each check. Returns whether none has found a problem.
bool examine_machine(const std::string& fabric_path);

}  // namespace ndv::tools

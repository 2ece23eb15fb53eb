// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The environment that gives a process tree the embedded device.
#pragma once

#include <string>

#include "fabric/shape.hpp"

namespace ndv::tools {

// Prepares the fabric at `fabric_path` and sets this process's variables, for its successor to
// inherit. Throws an exception whose message is for the user.
void enter_embedded_environment(const std::string& fabric_path, const fabric::Shape& shape);

}  // namespace ndv::tools

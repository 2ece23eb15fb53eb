// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The pcap file of a run, which `ndv run` starts and any number of processes add to.
#pragma once

#include <string>

#include "fabric/posix.hpp"

namespace ndv::fabric {

// Makes the file, or empties it. Its packets are raw IP, with times in nanoseconds. Both calls
// throw std::system_error.
void start_capture(const std::string& path);
// For appending.
Descriptor open_capture(const std::string& path);

}  // namespace ndv::fabric

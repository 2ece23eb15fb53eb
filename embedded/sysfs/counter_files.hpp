// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What a port has in its folders "counters" and "hw_counters".
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "abi/tally.h"

namespace ndv::sysfs {

struct CounterFile {
  std::string path;  // from the port's folder
  std::uint64_t value;
};

std::vector<CounterFile> counter_files(const ndv_counts& counts);

// `fd` has just been opened, and is the tree's file `path`. If that is a counter, `fd` becomes a
// file with the node's present value. Throws std::system_error.
void make_counter_live(int fd, const std::string& path);

}  // namespace ndv::sysfs

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The files that the kernel would show below /sys and /dev.
#pragma once

#include <string>

#include "embedded/sysfs/gid_table.hpp"
#include "fabric/directory.hpp"

namespace ndv::sysfs {

// Creates or updates the fabric's tree for this network namespace and this shape, and returns its
// canonical path. Throws std::system_error.
std::string publish_tree(const fabric::Directory& fabric, const fabric::Shape& shape,
                         const GidTable& gids, std::uint32_t down_ports);

}  // namespace ndv::sysfs

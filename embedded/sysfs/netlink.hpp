// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The network namespace, as route netlink reports it. A sandbox may forbid netlink, and a port
// then has its own GID alone.
#pragma once

#include "fabric/gid_table.hpp"
#include "fabric/posix.hpp"

namespace ndv::sysfs {

fabric::NetworkState read_network(const fabric::Shape& shape);
// A socket that becomes readable when a link or an address changes. Empty if it is forbidden.
fabric::Descriptor subscribe_to_changes();

}  // namespace ndv::sysfs

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Asks the kernel about the route of a path.
#pragma once

#include "engine/host.h"

namespace ndv::udp {

// The hop limit of a unicast path that leaves by netdev `ifindex`. Sends nothing. Throws
// std::system_error if there is no route.
u8 hop_limit_of_route(const ndv_path& path, int ifindex);

}  // namespace ndv::udp

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The counters of the processes that have left a fabric, added up.
#pragma once

#include <array>
#include <cstdint>

#include "fabric/directory.hpp"

namespace ndv::fabric {

// By enum ndv_counter, with room for later ones.
using Counters = std::array<uint64_t, 64>;

// Returns the sums. Waits for nobody.
Counters add_to_totals(const Directory& directory, const Counters& counts = {});

}  // namespace ndv::fabric

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What the engine asks for on-demand regions and persistent flushes. The process takes its own page
// faults, so no request has to wait.
#pragma once

#include "embedded/host/persistence.hpp"
#include "engine/host.h"

namespace ndv::host {

// Before an on-demand region is used.
void prepare_paging();

ndv_paging serve_pages(const ndv_page_request& request, Persistence& persistence) noexcept;
// Returns 0 or a negative errno value.
int prefetch(const ndv_page_request& request) noexcept;

}  // namespace ndv::host

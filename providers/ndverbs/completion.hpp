// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Turns a completion entry into a work completion.
#pragma once

#include <infiniband/verbs.h>

#include <cstddef>

#include "providers/ndverbs/completion_ring.hpp"

namespace ndv::provider {

static_assert(offsetof(ibv_wc, status) + offsetof(ndv_completion, sl) == offsetof(ibv_wc, sl));

// Sets every field but wr_id, which the entry does not hold.
inline void decode_completion(const ndv_cqe& entry, ibv_wc& wc) {
  wc = {};
  ndv_decode_completion(&entry, reinterpret_cast<ndv_completion*>(&wc.status));
}

}  // namespace ndv::provider

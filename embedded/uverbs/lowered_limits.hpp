// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The limits that `ndv run --limit` has lowered. The engine enforces only its own.
#pragma once

#include "embedded/host/run_settings.hpp"
#include "embedded/uverbs/refusal.hpp"

namespace ndv::uverbs {

using host::device_limits;

inline void require_within(const char* name, unsigned long long value, unsigned long long limit) {
  if (value > limit) {
    refuse(EINVAL, "%s %llu is over the limit of %llu", name, value, limit);
  }
}

}  // namespace ndv::uverbs

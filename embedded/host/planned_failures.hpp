// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The calls and requests that `ndv run --fail` has chosen. Each process counts its own.
#pragma once

#include <string_view>

namespace ndv::host {

// Counts one call of `verb`, or for "completion" one request. Returns what it is to fail with, or
// 0. Any thread may call. Only the first call of a process allocates, and may throw.
int planned_error(std::string_view verb);
void forget_counted_calls();

}  // namespace ndv::host

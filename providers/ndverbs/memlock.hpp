// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Tells a refusal by the locked-memory limit from the others that share its errno.
#pragma once

#include <cstddef>

namespace ndv::provider {

struct LockedMemory {
  unsigned long long limit = 0;
  unsigned long long pinned = 0;
  bool has_capability = false;  // CAP_IPC_LOCK

  // Whether the limit may be why a command could not pin `bytes`.
  bool refuses(size_t bytes) const;
};

LockedMemory read_locked_memory();

}  // namespace ndv::provider

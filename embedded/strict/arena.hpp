// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The inspector's memory. It is called from inside the program's allocator, and while that waits
// for the engine, so it must never use that allocator.
#pragma once

#include <memory_resource>

namespace ndv::strict {

// For one thread at a time.
class Arena final : public std::pmr::unsynchronized_pool_resource {
 public:
  Arena();
};

}  // namespace ndv::strict

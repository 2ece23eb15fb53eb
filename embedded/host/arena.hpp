// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Memory for the data path, and for calls from inside the program's allocator. That allocator may
// be waiting for the engine, so neither can use it.
#pragma once

#include <memory_resource>

namespace ndv::host {

// For one thread at a time.
class Arena final : public std::pmr::unsynchronized_pool_resource {
 public:
  Arena();
};

}  // namespace ndv::host

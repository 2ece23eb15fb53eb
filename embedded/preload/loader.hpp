// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Loading the library that implements the devices, once they are listed or opened.
#pragma once

#include "embedded/preload/interface.hpp"
#include "embedded/preload/libc.hpp"

namespace ndv::preload {

int open_device(const Node& node, int flags);

// Loads it if need be, and is null if that fails.
const StandIn* needed_stand_in();
// Null until it has been needed.
const StandIn* loaded_stand_in();

// From now on, the stand-in sees what the allocator does.
void watch_heap(const StandIn& stand_in);

// Null unless `fd` is a device's.
inline const StandIn* owner_of(int fd) {
  const StandIn* stand_in = loaded_stand_in();
  return stand_in != nullptr && stand_in->owns(fd) ? stand_in : nullptr;
}

template <typename Result = int>
Result to_libc(long result) {
  return result < 0 ? failure<Result>(static_cast<int>(-result)) : static_cast<Result>(result);
}

}  // namespace ndv::preload

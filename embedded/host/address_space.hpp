// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What the calls that change the address space mean for registered memory. Each of these comes
// before its call, returns once the device has left the pages, and does not use the heap.
#pragma once

#include <cstddef>

namespace ndv::host::address_space {

void unmapping(void* address, std::size_t length) noexcept;
// The pages are dropped from the mapping, which loses them unless it is shared.
void discarding(void* address, std::size_t length) noexcept;
// The System V segment that was attached at `address` goes.
void detaching(const void* address) noexcept;

// `key` is that of pkey_mprotect(), or -1. The second function follows the call.
void protecting(void* address, std::size_t length, int protection, int key) noexcept;
void protection_changed(void* address, std::size_t length, int protection, int key,
                        bool succeeded) noexcept;

}  // namespace ndv::host::address_space

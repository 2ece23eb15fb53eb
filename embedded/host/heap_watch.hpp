// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What glibc's allocator does to registered memory. It makes its system calls without passing
// through the preloaded library, so these stand in for the functions that can lead to one.
#pragma once

#include <cstddef>

namespace ndv::host::heap_watch {

// `trim_threshold` is the least free space that glibc would trim off a heap.
void free_block(void* block, std::size_t trim_threshold) noexcept;
void* resize_block(void* block, std::size_t size, std::size_t trim_threshold) noexcept;
int trim(std::size_t pad) noexcept;

}  // namespace ndv::host::heap_watch

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The checks that pinning makes in the kernel. Here nothing has to be pinned.
#pragma once

#include <unistd.h>

#include <cstddef>
#include <cstdint>

namespace ndv::host {

inline std::size_t page_size() {
  return static_cast<std::size_t>(::getpagesize());
}

// Returns -EINVAL for a range that wraps, and -EFAULT for one that is not all mapped with that
// access. Changes no byte of it.
int check_memory(std::uint64_t start, std::uint64_t length, bool writable) noexcept;

}  // namespace ndv::host

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The checks that pinning makes in the kernel. Here nothing has to be pinned.
#pragma once

#include <unistd.h>

#include <cstddef>
#include <cstdint>

namespace ndv::uverbs {

inline std::size_t page_size() {
  return static_cast<std::size_t>(::getpagesize());
}

// Refuses a range that wraps with EINVAL, and one that is not all mapped with that access with
// EFAULT. Changes no byte of it.
void require_accessible(std::uint64_t start, std::uint64_t length, bool writable);

}  // namespace ndv::uverbs

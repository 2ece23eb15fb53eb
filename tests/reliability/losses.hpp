// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The ways in which libc lets a program lose memory.
#pragma once

#include <cstddef>
#include <span>

namespace ndv::test {

constexpr size_t loss_size = 1 << 20;

// Once `lose` has returned, at least the third quarter of what `obtain` gave is gone or forbidden.
struct Loss {
  const char* name;
  char* (*obtain)();
  void (*lose)(char* memory);
};

std::span<const Loss> losses();

// A block of `size` bytes in a heap: the main one, or that of a thread which has ended.
char* allocate_in_heap(size_t size, bool in_main_heap);
// The same, and it stays the highest while small blocks are allocated.
char* allocate_last_in_heap(size_t size, bool in_main_heap);

}  // namespace ndv::test

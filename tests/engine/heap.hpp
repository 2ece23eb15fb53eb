// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The process's malloc and mmap, counted, and made to fail on request.
#pragma once

#include <iosfwd>

namespace ndv::test {

struct Census {
  long blocks;
  long mapped_bytes;
  long descriptors;

  static Census now();
  bool operator==(const Census&) const = default;
};

std::ostream& operator<<(std::ostream& out, const Census& census);

// This thread's next `successes` allocations work, and the one after them fails.
void fail_allocation_after(int successes);
// Returns whether one has failed.
bool stop_failing();

enum class Heap { kUnwatched, kCounted, kExhausted };

// While it exists, this thread's requests to the heap are counted, and may be refused too.
class HeapWatch {
 public:
  explicit HeapWatch(Heap state);
  ~HeapWatch();
  HeapWatch(const HeapWatch&) = delete;
  HeapWatch& operator=(const HeapWatch&) = delete;

  // How many there have been, under any watch, since the last call.
  static long take_requests();
};

}  // namespace ndv::test

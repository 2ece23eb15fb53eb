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

}  // namespace ndv::test

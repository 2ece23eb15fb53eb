// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Copies long payloads into a ring, through the caches or past them.
//
// The reader had the ring's lines last. Between processors that share a cache, taking them back is
// quicker than going through memory. Between others it is several times slower, and a hypervisor
// changes which it is at any time. So both ways are timed now and then, on the traffic itself.
#pragma once

#include <array>

#include "engine/link.h"

namespace ndv::shm {

// The owner serialises begin() and end().
class BulkCopier {
 public:
  struct Copy {
    // `to` is the start of a cache line.
    void run(const ndv_payload& payload, u8* to);

    u32 length;
    bool streams;
    bool is_timed;
    u64 nanoseconds = 0;
  };

  Copy begin(u32 length);
  void end(const Copy& copy);

 private:
  u32 position_ = 0;  // bytes since the last trial began
  bool streams_ = false;
  // The least nanoseconds for a MiB in this trial, through the caches and past them; 0 for unknown.
  std::array<u64, 2> costs_{};
};

}  // namespace ndv::shm

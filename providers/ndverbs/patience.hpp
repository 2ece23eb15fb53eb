// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Keeps a poller from holding a processor that the process it is waiting for needs.
#pragma once

#include <cstdint>

#include "providers/ndverbs/ordering.hpp"

namespace ndv::provider {

// One for each CQ. Threads that poll it together may lose each other's counts, which does no harm.
class Patience {
 public:
  void renew() { store_relaxed(empty_polls_, 0); }

  // Counts an empty poll, and returns whether it is time to yield.
  bool runs_out() {
    const uint16_t polls = load_relaxed(empty_polls_) + 1;
    store_relaxed(empty_polls_, polls);
    return polls >= load_relaxed(limit_);
  }

  // What comes of it decides how long the next wait is.
  void yield();

 private:
  static constexpr uint16_t kShortest = 8;
  // Some microseconds: longer than a peer on another processor takes to reply.
  static constexpr uint16_t kLongest = 1024;

  uint16_t empty_polls_ = 0;
  uint16_t limit_ = kLongest;
  uint32_t switches_ = 0;
};

}  // namespace ndv::provider

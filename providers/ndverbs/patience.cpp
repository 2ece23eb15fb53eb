// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "providers/ndverbs/patience.hpp"

#include <sched.h>
#include <sys/resource.h>

#include <algorithm>
#include <chrono>

namespace ndv::provider {
namespace {

// Whoever keeps the processor for longer is busy with something else, and is not waiting in turn.
constexpr std::chrono::microseconds kLongestTurn{1000};

uint32_t context_switches() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nivcsw;
}

}  // namespace

// Spinning is in vain where another poller shares the processor. Anywhere else yielding is, and
// beside a thread that computes it costs a whole time slice.
void Patience::yield() {
  const auto start = std::chrono::steady_clock::now();
  sched_yield();
  const bool was_brief = std::chrono::steady_clock::now() - start < kLongestTurn;
  const uint32_t switches = context_switches();
  const bool is_shared = was_brief && switches != load_relaxed(switches_);
  const unsigned limit = load_relaxed(limit_);
  store_relaxed(switches_, switches);
  store_relaxed(limit_,
                std::clamp<unsigned>(is_shared ? limit / 2 : limit * 8, kShortest, kLongest));
  renew();
}

}  // namespace ndv::provider

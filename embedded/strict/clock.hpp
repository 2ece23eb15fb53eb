// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Says when something that is put off becomes due: after some of the program's polls, so that one
// which waits for it loses little time, or else after a time.
#pragma once

#include <pthread.h>

#include <atomic>
#include <functional>
#include <thread>

#include "embedded/host/support.hpp"

namespace ndv::strict {

struct Delay {
  static constexpr u32 kNoPolls = UINT32_MAX;

  u32 polls;
  u32 microseconds;
};

// One that has been made by default has passed.
struct Moment {
  u64 poll = 0;
  u64 time = 0;
  pthread_t thread = 0;  // unless it is 0, only this thread's polls bring the moment on
};

class Clock {
 public:
  // While `tick` returns true, a thread calls it about every 100 microseconds.
  explicit Clock(std::function<bool()> tick);
  ~Clock() { stop(); }
  Clock(const Clock&) = delete;
  Clock& operator=(const Clock&) = delete;
  void stop();

  void count_poll() { polls_.fetch_add(1, std::memory_order_relaxed); }
  void start_ticks();
  // Also starts the ticks.
  Moment after(Delay delay, pthread_t thread = 0);
  bool has_passed(const Moment& moment) const;

 private:
  void run();

  const std::function<bool()> tick_;
  std::atomic<u64> polls_ = 0;
  u32 is_wanted_ = 0;  // a futex
  std::atomic<bool> is_asleep_ = false;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace ndv::strict

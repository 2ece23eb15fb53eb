// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/strict/clock.hpp"

#include <chrono>

namespace ndv::strict {

Clock::Clock(std::function<bool()> tick)
    : tick_(std::move(tick)), thread_(host::start_thread("ndverbs-strict", [this] { run(); })) {}

void Clock::stop() {
  if (thread_.joinable()) {
    stopping_ = true;
    ndv_exchange(&is_wanted_, 1U);
    ndv_futex_wake(&is_wanted_, 1);
    thread_.join();
  }
}

void Clock::start_ticks() {
  if (ndv_exchange(&is_wanted_, 1U) == 0 && is_asleep_) {
    ndv_futex_wake(&is_wanted_, 1);
  }
}

Moment Clock::after(Delay delay, pthread_t thread) {
  start_ticks();
  return {polls_.load(std::memory_order_relaxed) + delay.polls,
          host::now() + u64{delay.microseconds} * 1000, thread};
}

bool Clock::has_passed(const Moment& moment) const {
  return (polls_.load(std::memory_order_relaxed) >= moment.poll &&
          (moment.thread == 0 || moment.thread == ::pthread_self())) ||
         host::now() >= moment.time;
}

// It sleeps for good only after a whole tick in which nothing was put off, so a stream of requests
// makes no system call to wake it.
void Clock::run() {
  while (!stopping_) {
    std::this_thread::sleep_for(std::chrono::microseconds(100));
    const bool was_wanted = ndv_exchange(&is_wanted_, 0U) != 0;
    if (!tick_() && !was_wanted) {
      is_asleep_ = true;
      ndv_futex_wait(&is_wanted_, 0);
      is_asleep_ = false;
    }
  }
}

}  // namespace ndv::strict

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Two processors, for the two sides of a measurement.
#pragma once

#include <sched.h>

#include <algorithm>
#include <chrono>
#include <stdexcept>
#include <vector>

namespace ndv::bench {

// Pins this thread, and those that it starts, to the first or second processor that it may use.
inline void take_processor(int which) {
  cpu_set_t set;
  sched_getaffinity(0, sizeof(set), &set);
  for (int processor = 0; processor < CPU_SETSIZE; ++processor) {
    if (CPU_ISSET(processor, &set) && which-- == 0) {
      CPU_ZERO(&set);
      CPU_SET(processor, &set);
      sched_setaffinity(0, sizeof(set), &set);
      return;
    }
  }
  throw std::runtime_error("this needs two processors");
}

template <typename Action>
double microseconds(Action action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  const auto end = std::chrono::steady_clock::now();
  return std::chrono::duration<double, std::micro>(end - start).count();
}

// The median time of `rounds` calls, in microseconds.
template <typename Action>
double median_microseconds(size_t rounds, Action action) {
  using Clock = std::chrono::steady_clock;
  std::vector<Clock::duration> times(rounds);
  Clock::time_point last = Clock::now();
  for (Clock::duration& time : times) {
    action();
    const Clock::time_point now = Clock::now();
    time = now - last;
    last = now;
  }
  const auto middle = times.begin() + std::ssize(times) / 2;
  std::nth_element(times.begin(), middle, times.end());
  return std::chrono::duration<double, std::micro>(*middle).count();
}

}  // namespace ndv::bench

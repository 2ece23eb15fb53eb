// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/host/timer_queue.hpp"

#include <sys/timerfd.h>

#include <algorithm>
#include <mutex>

namespace ndv::host {

TimerQueue::TimerQueue()
    : alarm_(fabric::check(::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), "cannot make a timer")) {
}

void TimerQueue::add(u32 qpn) {
  const std::lock_guard guard(lock_);
  due_.push(qpn);
  has_due_ = true;
}

std::optional<u32> TimerQueue::take() {
  const std::lock_guard guard(lock_);
  if (due_.empty()) {
    return std::nullopt;
  }
  const u32 qpn = due_.pop();
  has_due_ = !due_.empty();
  return qpn;
}

// An alarm that is too early is left as it is, so putting a deadline off makes no system call.
void TimerQueue::add_at(u32 qpn, u64 deadline) {
  const std::lock_guard guard(lock_);
  u64& current = deadline_of_[qpn];
  deadlines_.erase({current, qpn});
  current = deadline;
  deadlines_.emplace(deadline, qpn);
  if (deadline < alarm_time_) {
    set_alarm(deadline);
  }
}

void TimerQueue::expire() {
  const std::lock_guard guard(lock_);
  for (const u64 time = now(); !deadlines_.empty() && deadlines_.begin()->first <= time;) {
    const u32 qpn = deadlines_.begin()->second;
    deadlines_.erase(deadlines_.begin());
    deadline_of_.erase(qpn);
    due_.push(qpn);
  }
  has_due_ = !due_.empty();
  set_alarm(deadlines_.empty() ? kNever : deadlines_.begin()->first);
}

// Setting the timer also makes it unreadable again. A time of zero turns it off.
void TimerQueue::set_alarm(u64 time) {
  alarm_time_ = time;
  const u64 value = time == kNever ? 0 : std::max<u64>(time, 1);
  itimerspec setting{};
  setting.it_value.tv_sec = static_cast<time_t>(value / kNanosecondsPerSecond);
  setting.it_value.tv_nsec = static_cast<long>(value % kNanosecondsPerSecond);
  ::timerfd_settime(alarm_.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
}

}  // namespace ndv::host

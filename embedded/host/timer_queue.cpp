// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/host/timer_queue.hpp"

#include <sys/timerfd.h>

#include <algorithm>
#include <mutex>

namespace ndv::host {

TimerQueue::TimerQueue()
    : alarm_(fabric::check(::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), "cannot make a timer")) {
}

void TimerQueue::add_block(u32 block) {
  auto deadlines = QpnMap<u64>::make_block();
  const std::lock_guard guard(lock_);
  deadlines_.add_block(block, std::move(deadlines));
  earliest_[deadlines_.blocks().size() - 1].fill(kNever);
}

// An alarm that is too early is left as it is, so putting a deadline off makes no system call.
void TimerQueue::set(u32 qpn, u64 deadline) {
  const std::lock_guard guard(lock_);
  deadlines_[qpn] = deadline;
  u64& earliest = earliest_[deadlines_.place_of(qpn)][qpn % NDV_QPN_BLOCK / kGroup];
  earliest = std::min(earliest, deadline);
  if (deadline < alarm_time_) {
    set_alarm(deadline);
  }
}

void TimerQueue::wake_at(u64 time) {
  const std::lock_guard guard(lock_);
  wake_time_ = std::min(wake_time_, time);
  if (time < alarm_time_) {
    set_alarm(time);
  }
}

void TimerQueue::expire(WorkQueue& work) {
  const std::lock_guard guard(lock_);
  const u64 time = now();
  wake_time_ = wake_time_ > time ? wake_time_ : kNever;
  u64 next = wake_time_;
  for (const auto& block : deadlines_.blocks()) {
    u32 first = 0;
    for (u64& earliest : earliest_[deadlines_.place_of(block->first)]) {
      if (earliest <= time) {
        earliest = expire_group(std::span(block->values).subspan(first, kGroup),
                                block->first + first, time, work);
      }
      next = std::min(next, earliest);
      first += kGroup;
    }
  }
  set_alarm(next);
}

// Returns the earliest deadline that is left.
u64 TimerQueue::expire_group(std::span<u64> deadlines, u32 first, u64 time, WorkQueue& work) {
  u64 earliest = kNever;
  for (u32 i = 0; i < deadlines.size(); ++i) {
    if (deadlines[i] > time) {
      earliest = std::min(earliest, deadlines[i]);
    } else if (std::exchange(deadlines[i], 0) != 0) {
      work.add_due(first + i);
    }
  }
  return earliest;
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

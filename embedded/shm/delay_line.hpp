// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The frames that have left a link's ring and are not yet due.
//
// The sender works out when a frame arrives, and puts it in the ring at once. So a ring limits
// nothing that is in flight, and a frame arrives whatever becomes of its sender.
#pragma once

#include <list>
#include <vector>

#include "embedded/host/arena.hpp"
#include "embedded/host/lanes.hpp"
#include "embedded/host/progress.hpp"

namespace ndv::shm {

// What the delay lines of a process share. Any thread may call.
class Delays {
 public:
  explicit Delays(host::Progress& progress) : progress_(progress) {}

  bool is_due() const {
    const u64 time = next_due_.load(std::memory_order_relaxed);
    return ndv_unlikely(time != kNever) && time <= host::now();
  }
  // Something is due by then.
  void expect(u64 time);
  // If anything is due, forgets all that is expected. The caller must then look at every line.
  bool take_if_due();
  // For the event thread, after each alarm.
  void set_alarm();

 private:
  friend class DelayLine;

  static constexpr u64 kNever = UINT64_MAX;

  host::Progress& progress_;
  std::atomic<u64> next_due_ = kNever;
  host::Lock lock_;  // also for the lines
  host::Arena arena_;
};

// One thread at a time adds and removes frames.
class DelayLine {
 public:
  struct Held {
    host::Arrival arrival;
    ndv_frame_header header;
    ndv_path path;
    std::pmr::vector<u8> payload;
  };

  explicit DelayLine(Delays& delays) : delays_(delays), frames_(&delays.arena_) {}

  // False if there is no memory for it.
  bool add(const host::Arrival& arrival, const ndv_frame& frame) noexcept;
  // Null if there is none.
  const Held* first() const { return frames_.empty() ? nullptr : &frames_.front(); }
  void remove_first();

  // For any thread: whether a response of the QP is overdue, or has yet to leave its node.
  bool has_late_response_from(u32 qpn) const;

 private:
  Delays& delays_;
  std::pmr::list<Held> frames_;
};

}  // namespace ndv::shm

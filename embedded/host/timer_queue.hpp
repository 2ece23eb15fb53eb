// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The QPs that want a turn of work, now or at a deadline. Any thread may call.
#pragma once

#include <atomic>
#include <optional>
#include <set>
#include <unordered_map>

#include "embedded/host/qpn_queue.hpp"
#include "embedded/host/recycler.hpp"
#include "embedded/host/support.hpp"
#include "fabric/posix.hpp"

namespace ndv::host {

class TimerQueue {
 public:
  TimerQueue();

  void add(u32 qpn);
  bool is_empty() const { return !has_due_; }
  std::optional<u32> take();

  // In place of the QP's earlier deadline.
  void add_at(u32 qpn, u64 deadline);
  // Readable when it is time for expire(), which makes the QPs due whose deadlines have passed.
  int alarm() const { return alarm_.get(); }
  void expire();

 private:
  static constexpr u64 kNever = UINT64_MAX;

  void set_alarm(u64 time);

  std::atomic<bool> has_due_ = false;
  Lock lock_;
  QpnQueue due_;

  Recycler pool_;
  std::pmr::unordered_map<u32, u64> deadline_of_{&pool_};
  std::pmr::set<std::pair<u64, u32>> deadlines_{&pool_};
  fabric::Descriptor alarm_;
  u64 alarm_time_ = kNever;
};

}  // namespace ndv::host

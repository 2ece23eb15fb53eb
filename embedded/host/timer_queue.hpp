// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A deadline for each QP. Any thread may call, and only add_block() allocates.
#pragma once

#include "embedded/host/work_queue.hpp"
#include "fabric/posix.hpp"

namespace ndv::host {

class TimerQueue {
 public:
  TimerQueue();

  void add_block(u32 block);
  // In place of the QP's earlier deadline.
  void set(u32 qpn, u64 deadline);
  // Has the alarm go off no later than that, for no QP. expire() forgets it once it has passed.
  void wake_at(u64 time);
  // Readable when it is time for expire(), which makes the QPs due whose deadlines have passed.
  int alarm() const { return alarm_.get(); }
  void expire(WorkQueue& work);

 private:
  static constexpr u32 kGroup = 64;  // consecutive QPs
  static constexpr u64 kNever = UINT64_MAX;

  static u64 expire_group(std::span<u64> deadlines, u32 first, u64 time, WorkQueue& work);
  void set_alarm(u64 time);

  Lock lock_;
  QpnMap<u64> deadlines_;  // 0 for none
  // No deadline of the group is earlier, so an alarm looks only through the groups that it is for.
  std::array<std::array<u64, NDV_QPN_BLOCK / kGroup>, kMaxOwnBlocks> earliest_;
  fabric::Descriptor alarm_;
  u64 alarm_time_ = kNever;
  u64 wake_time_ = kNever;
};

}  // namespace ndv::host

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The thread that has read an event from a channel, and has yet to ask for the next.
//
// rping takes its channel down under that thread. It fails or hangs unless the thread has had a
// processor by then. With an adapter it has, since destroying a QP or a region sleeps. Here those
// do not, so the steps that follow them wait.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstdint>

namespace ndv::cm {

class LastReader {
 public:
  void note_request(bool got_event);
  uint64_t asked_at() const { return asked_at_; }
  // Returns once it has asked again, sleeps, or has had time enough since `start`. A thread that
  // has let that time pass is not waited for again.
  void await(uint64_t start) noexcept;

 private:
  std::atomic<pid_t> thread_ = 0;
  std::atomic<uint64_t> asked_at_ = 0;
};

}  // namespace ndv::cm

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What Linux says of a thread.
#pragma once

#include <sys/types.h>

#include <cstdint>

namespace ndv::host {

enum class ThreadState {
  kBusy,  // it runs, or waits for a processor or a page; the freezer of cgroup v1 looks the same
  kIdle,  // it sleeps, is stopped or has ended
  kGone,
  kUnknown,
};

ThreadState state_of_thread(pid_t process, pid_t thread);
// In nanoseconds, for a thread of this process. 0 once it has gone.
uint64_t processor_time_of(pid_t thread);

}  // namespace ndv::host

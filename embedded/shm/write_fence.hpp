// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The owner's side of direct writes: once it has revoked a key or a QP's access, it waits out the
// write that a peer may have begun under them.
//
// A running writer is done in microseconds. One that is stopped could stay so for good, so the
// owner cancels the write: the system call reads its ranges from shared memory, and finds them
// empty. That leaves only a call that the kernel has already begun, and no thread stops inside one.
#pragma once

#include <sys/types.h>

#include <atomic>

#include "embedded/shm/ring.hpp"

namespace ndv::shm {

class WriteFence {
 public:
  // The ring's address never changes, so any thread may call at any time.
  explicit WriteFence(RingLayout& incoming) : ring_(incoming) {}

  // Lets the peer make direct writes, provided that this process can see the state of its threads.
  void admit(pid_t pid);

  // The caller has revoked them, and puts a full barrier on either side. Neither allocates.
  void await_key(u32 key) const;
  void await_qp(u32 qpn) const;

 private:
  void await(u64 claim, u64 mask) const;

  RingLayout& ring_;
  std::atomic<pid_t> pid_ = 0;
};

}  // namespace ndv::shm

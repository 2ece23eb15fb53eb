// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

#include <sys/types.h>

namespace ndv::provider {

// Keeps a kernel device's command descriptor from forked children. The kernel would let a child
// destroy its parent's objects, and would keep them for as long as a child outlives the parent.
class ForkGuard {
 public:
  ForkGuard() = default;
  ~ForkGuard() { release(); }
  ForkGuard(const ForkGuard&) = delete;
  ForkGuard& operator=(const ForkGuard&) = delete;

  // Returns an errno.
  int hold(int fd);
  // Has to come before the descriptor is closed, since its number may then be used again.
  void release();

 private:
  static void disarm_all();

  int fd_ = -1;
  dev_t device_ = 0;
  ForkGuard* next_ = nullptr;
};

}  // namespace ndv::provider

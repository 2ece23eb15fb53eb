// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The lock of the data path: one atomic exchange to take, and a plain store to release.
#pragma once

#include <sched.h>

#include <atomic>

namespace ndv::provider {

class QueueLock {
 public:
  // For a queue whose owner has promised that one thread at a time uses it.
  void disable() { enabled_ = false; }

  bool try_lock() {
    return !__builtin_expect(enabled_, 1) || !held_.exchange(true, std::memory_order_acquire);
  }

  void lock() {
    while (__builtin_expect(!try_lock(), 0)) {
      wait();
    }
  }

  void unlock() { held_.store(false, std::memory_order_release); }

 private:
  static constexpr unsigned kSpins = 1000;

  // The holder may have lost its core to this very thread.
  [[gnu::noinline, gnu::cold]] void wait() const {
    for (unsigned spins = 0; held_.load(std::memory_order_relaxed); ++spins) {
      if (spins >= kSpins) {
        sched_yield();
      }
    }
  }

  std::atomic<bool> held_ = false;
  bool enabled_ = true;
};

}  // namespace ndv::provider

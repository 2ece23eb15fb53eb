// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A thread for all that may be slow or may wait: orders from `ndv`, changes of the network, and the
// connection manager. So none of it can hold up the device's helper.
#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <thread>

#include "embedded/host/sleeper.hpp"

namespace ndv::host {

class ControlThread {
 public:
  using Task = std::function<void()>;

  // While it exists, the control thread calls `when_readable` for `fd`, and `at_exit` as the
  // process exits. Its destructor waits for those calls, so the caller must hold no lock that they
  // take.
  class Duty {
   public:
    Duty(ControlThread& control_thread, int fd, Task when_readable, Task at_exit = {});
    ~Duty();
    Duty(const Duty&) = delete;
    Duty& operator=(const Duty&) = delete;

   private:
    friend class ControlThread;

    ControlThread& control_thread_;
    const int fd_;
    const Task when_readable_;
    const Task at_exit_;
  };

  ControlThread();
  ~ControlThread();
  ControlThread(const ControlThread&) = delete;
  ControlThread& operator=(const ControlThread&) = delete;

  // Waits only briefly, since the exiting thread may hold a lock that a task needs.
  void run_exit_tasks();

  // Keeps the thread between tasks.
  void lock() { mutex_.lock(); }
  void unlock() { mutex_.unlock(); }

 private:
  void run();

  Sleeper sleeper_;
  std::mutex mutex_;
  std::map<int, const Duty*> duties_;

  std::mutex state_mutex_;
  std::condition_variable state_changed_;
  bool exiting_ = false;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace ndv::host

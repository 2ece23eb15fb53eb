// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What the library's background threads are made of.
#pragma once

#include <sys/eventfd.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "nd/support.hpp"

namespace ndv::nd {
inline namespace v0 {
namespace detail {

// A descriptor that is readable while it is raised.
class Flag {
 public:
  Flag() : fd_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
    if (fd_ < 0) {
      fail(errno, "cannot create an event descriptor");
    }
  }
  Flag(const Flag&) = delete;
  Flag& operator=(const Flag&) = delete;
  ~Flag() { ::close(fd_); }

  int fd() const { return fd_; }

  void raise() {
    if (!std::exchange(raised_, true)) {
      ::eventfd_write(fd_, 1);
    }
  }

  void lower() {
    if (std::exchange(raised_, false)) {
      eventfd_t count = 0;
      ::eventfd_read(fd_, &count);
    }
  }

 private:
  int fd_;
  bool raised_ = false;
};

// The application's signals are not for the library's threads.
template <typename Body>
std::thread start_thread(Body body) {
  struct Blocker {
    Blocker() {
      sigset_t all;
      sigfillset(&all);
      pthread_sigmask(SIG_SETMASK, &all, &saved);
    }
    ~Blocker() { pthread_sigmask(SIG_SETMASK, &saved, nullptr); }
    sigset_t saved{};
  } const blocker;
  return std::thread(std::move(body));
}

}  // namespace detail
}  // namespace v0
}  // namespace ndv::nd

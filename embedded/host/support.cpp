// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/host/support.hpp"

#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <string_view>

namespace ndv::host {
namespace {

// A new thread inherits the mask.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all;
    ::sigfillset(&all);
    ::pthread_sigmask(SIG_SETMASK, &all, &former_);
  }
  ~SignalsBlocked() { ::pthread_sigmask(SIG_SETMASK, &former_, nullptr); }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;

 private:
  sigset_t former_{};
};

}  // namespace

std::thread start_thread(const char* name, std::function<void()> body) {
  const SignalsBlocked blocked;
  return std::thread([name, body = std::move(body)] {
    ::pthread_setname_np(::pthread_self(), name);
    body();
  });
}

u64 now() {
  timespec time{};
  ::clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * kNanosecondsPerSecond + time.tv_nsec;
}

bool is_switched_on(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr && *value != '\0' && std::string_view(value) != "0";
}

// Not through the stream: the application may hold its lock while it waits for the engine's.
ndv_cold void debug(const char* reason, u32 qpn) {
  static const bool wanted = is_switched_on("NDV_DEBUG");
  if (!wanted) {
    return;
  }
  const Uncancellable uncancellable;
  if (qpn != 0) {
    ::dprintf(STDERR_FILENO, "ndverbs[%d]: QP %#x: %s\n", ::getpid(), qpn, reason);
  } else {
    ::dprintf(STDERR_FILENO, "ndverbs[%d]: %s\n", ::getpid(), reason);
  }
}

}  // namespace ndv::host

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The device's handlers for faults stand ahead of the program's, which is told only of its own. If
// it passed a signal on to the device's, or put that back, it would lose a crash report or loop.
#include <csignal>

#include "embedded/preload/loader.hpp"

namespace ndv::preload {
namespace {

void show_programs_handler(int number, struct sigaction* action) {
  if (const StandIn* stand_in = loaded_stand_in()) {
    stand_in->show_programs_handler(number, action);
  }
}

sighandler_t programs_handler(int number, sighandler_t handler) {
  struct sigaction action = {};
  action.sa_handler = handler;
  show_programs_handler(number, &action);
  return action.sa_handler;
}

}  // namespace
}  // namespace ndv::preload

NDV_INTERCEPT int sigaction(int number, const struct sigaction* action,
                            struct sigaction* former) noexcept {
  const int result = NDV_NEXT(sigaction)(number, action, former);
  if (result == 0 && former != nullptr) {
    ndv::preload::show_programs_handler(number, former);
  }
  return result;
}

// All have the type of signal(), but libc declares some only on request. The obsolete sigset() is
// left out, since it would displace a library's variable of that name.
#define NDV_LIKE_SIGNAL(name)                                                                     \
  NDV_INTERCEPT sighandler_t name(int number, sighandler_t handler) noexcept {                    \
    const auto next = reinterpret_cast<decltype(&::signal)>(ndv::preload::next_address<#name>()); \
    return ndv::preload::programs_handler(number, next(number, handler));                         \
  }

NDV_LIKE_SIGNAL(signal)
NDV_LIKE_SIGNAL(bsd_signal)
NDV_LIKE_SIGNAL(ssignal)
NDV_LIKE_SIGNAL(sysv_signal)
NDV_LIKE_SIGNAL(__sysv_signal)

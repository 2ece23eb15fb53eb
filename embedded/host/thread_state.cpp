// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/host/thread_state.hpp"

#include <array>
#include <cstdio>
#include <ctime>
#include <string_view>

#include "embedded/host/support.hpp"
#include "fabric/posix.hpp"

namespace ndv::host {

ThreadState state_of_thread(pid_t process, pid_t thread) {
  std::array<char, 128> text;
  std::snprintf(text.data(), text.size(), "/proc/%d/task/%d/stat", process, thread);
  const fabric::Descriptor file(::open(text.data(), O_RDONLY | O_CLOEXEC));
  const ssize_t length = file ? ::read(file.get(), text.data(), text.size()) : -1;
  if (length < 0) {
    return errno == ENOENT || errno == ESRCH ? ThreadState::kGone : ThreadState::kUnknown;
  }
  // Its letter follows the name, which is in parentheses and may hold some.
  const std::string_view line(text.data(), length);
  const size_t name_end = line.rfind(')');
  if (name_end == std::string_view::npos || name_end + 2 >= line.size()) {
    return ThreadState::kUnknown;
  }
  const char letter = line[name_end + 2];
  return letter == 'R' || letter == 'D' ? ThreadState::kBusy : ThreadState::kIdle;
}

// Linux makes the number of a thread's clock from its id. libc would need the thread to be alive.
uint64_t processor_time_of(pid_t thread) {
  constexpr unsigned kThreadsRunTime = 6;
  timespec time{};
  ::clock_gettime(static_cast<clockid_t>(~static_cast<unsigned>(thread) << 3 | kThreadsRunTime),
                  &time);
  return time.tv_sec * kNanosecondsPerSecond + time.tv_nsec;
}

}  // namespace ndv::host

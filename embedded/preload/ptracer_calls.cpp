// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A process has one ptracer, which cannot be read back. So prctl() notes when the program chooses
// one, and passes the device's suggestion on only if it has not.
//
// Like the choice, the note has to outlast exec, whatever environment that is given, and must not
// hold for a forked child. Crash handlers choose in signal handlers, so it cannot lock or allocate.
// It is therefore the process's id, kept in the soft RLIMIT_LOCKS, which Linux stores but has not
// enforced since 2.4.25.
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <cstdarg>

#include "embedded/preload/libc.hpp"

namespace ndv::preload {
namespace {

// From embedded/host/ptracer.cpp. It takes what PR_SET_PTRACER takes.
constexpr int kSuggestPtracer = 0x4e445650;

std::atomic<unsigned long> latest_choice{0};

int set_ptracer(unsigned long tracer) {
  return NDV_NEXT(prctl)(PR_SET_PTRACER, tracer, 0UL, 0UL, 0UL);
}

// It is large, so that a program which reads the limit finds it ample.
rlim_t note_of_choice() {
  return (rlim_t{1} << 30) + getpid();
}

// Under a hard limit that leaves no room for the note, any program may have chosen.
bool may_have_chosen() {
  rlimit limit{};
  return getrlimit(RLIMIT_LOCKS, &limit) != 0 || limit.rlim_cur == note_of_choice() ||
         limit.rlim_max < note_of_choice();
}

// Another thread may be suggesting. Either it sees the note afterwards and restores the choice, or
// its call came before the second one here.
int choose_ptracer(unsigned long tracer) {
  if (set_ptracer(tracer) != 0) {
    return -1;
  }
  latest_choice = tracer;
  if (rlimit limit{}; getrlimit(RLIMIT_LOCKS, &limit) == 0 && limit.rlim_max >= note_of_choice()) {
    limit.rlim_cur = note_of_choice();
    setrlimit(RLIMIT_LOCKS, &limit);
  }
  return set_ptracer(tracer);
}

int suggest_ptracer(unsigned long tracer) {
  if (may_have_chosen()) {
    return failure(EEXIST);
  }
  const int result = set_ptracer(tracer);
  while (may_have_chosen() && tracer != latest_choice) {
    tracer = latest_choice;
    set_ptracer(tracer);
  }
  return result;
}

}  // namespace
}  // namespace ndv::preload

NDV_INTERCEPT int prctl(int option, ...) noexcept {
  va_list list;
  va_start(list, option);
  unsigned long arguments[4];
  for (unsigned long& argument : arguments) {
    argument = va_arg(list, unsigned long);
  }
  va_end(list);
  switch (option) {
    case PR_SET_PTRACER:
      return ndv::preload::choose_ptracer(arguments[0]);
    case ndv::preload::kSuggestPtracer:
      return ndv::preload::suggest_ptracer(arguments[0]);
    default:
      return NDV_NEXT(prctl)(option, arguments[0], arguments[1], arguments[2], arguments[3]);
  }
}

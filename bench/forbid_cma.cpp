// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// forbid-cma [--kill] COMMAND [ARGUMENT...]: runs COMMAND with process_vm_readv and
// process_vm_writev (cross-memory attach) failing with EPERM, as they do in many containers. With
// --kill they end the process instead, as they do under systemd's SystemCallFilter.
#include <seccomp.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <memory>
#include <string_view>

namespace {

constexpr int kOwnFailure = 125;
constexpr int kCannotRun = 127;

bool install_filter(uint32_t action) {
  const std::unique_ptr<void, decltype(&seccomp_release)> filter(seccomp_init(SCMP_ACT_ALLOW),
                                                                 seccomp_release);
  const auto forbid = [&](int call) {
    return seccomp_rule_add(filter.get(), action, call, 0) == 0;
  };
  return filter && forbid(SCMP_SYS(process_vm_readv)) && forbid(SCMP_SYS(process_vm_writev)) &&
         seccomp_load(filter.get()) == 0;
}

// A filter that let the calls through would make every test that relies on it pass for nothing.
bool is_refused(decltype(&process_vm_writev) call) {
  return call(getpid(), nullptr, 0, nullptr, 0, 0) == -1 && errno == EPERM;
}

}  // namespace

int main(int argc, char** argv) {
  const bool kills = argc > 1 && std::string_view(argv[1]) == "--kill";
  char** command = argv + (kills ? 2 : 1);
  if (command >= argv + argc) {
    std::fputs("usage: forbid-cma [--kill] COMMAND [ARGUMENT...]\n", stderr);
    return kOwnFailure;
  }
  if (!install_filter(kills ? SCMP_ACT_KILL_PROCESS : SCMP_ACT_ERRNO(EPERM)) ||
      (!kills && (!is_refused(process_vm_readv) || !is_refused(process_vm_writev)))) {
    std::fputs("forbid-cma: cannot install the seccomp filter\n", stderr);
    return kOwnFailure;
  }
  execvp(*command, command);
  std::perror(*command);
  return kCannotRun;
}

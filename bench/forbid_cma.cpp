// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// forbid-cma COMMAND [ARGUMENT...]: runs COMMAND with process_vm_readv and process_vm_writev
// (cross-memory attach) failing with EPERM, as they do in many containers.
#include <seccomp.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <memory>

namespace {

constexpr int kOwnFailure = 125;
constexpr int kCannotRun = 127;

bool install_filter() {
  const std::unique_ptr<void, decltype(&seccomp_release)> filter(seccomp_init(SCMP_ACT_ALLOW),
                                                                 seccomp_release);
  const auto forbid = [&](int call) {
    return seccomp_rule_add(filter.get(), SCMP_ACT_ERRNO(EPERM), call, 0) == 0;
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
  if (argc < 2) {
    std::fputs("usage: forbid-cma COMMAND [ARGUMENT...]\n", stderr);
    return kOwnFailure;
  }
  if (!install_filter() || !is_refused(process_vm_readv) || !is_refused(process_vm_writev)) {
    std::fputs("forbid-cma: cannot install the seccomp filter\n", stderr);
    return kOwnFailure;
  }
  execvp(argv[1], argv + 1);
  std::perror(argv[1]);
  return kCannotRun;
}

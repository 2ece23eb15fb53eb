// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "tools/access_trial.hpp"

#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>

#include "fabric/posix.hpp"
#include "fabric/run_root.hpp"
#include "tools/kernel_devices.hpp"

namespace ndv::tools {
namespace {

// Returns the child's id. What `body` returns is its exit status.
template <typename Body>
pid_t start_child(Body body) {
  const pid_t child = fabric::check(::fork(), "fork");
  if (child == 0) {
    ::_exit(body());
  }
  return child;
}

int status_of(pid_t child) {
  int status = 0;
  fabric::check(::waitpid(child, &status, 0), "waitpid");
  return status;
}

// A child that has named its ptracer as the device does, and waits for its end.
class TrialTarget {
 public:
  TrialTarget() {
    std::array<int, 2> ends{};
    fabric::check(::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), "socketpair");
    line_ = fabric::Descriptor(ends[0]);
    fabric::Descriptor far_end(ends[1]);
    char byte = 0;
    pid_ = start_child([&] {
      line_.reset();
      if (const auto root = fabric::find_run_root()) {
        ::prctl(PR_SET_PTRACER, static_cast<unsigned long>(*root), 0UL, 0UL, 0UL);
      }
      return ::write(far_end.get(), &byte, 1) == 1 && ::read(far_end.get(), &byte, 1) == 0 ? 0 : 1;
    });
    far_end.reset();
    is_ready_ = ::read(line_.get(), &byte, 1) == 1;
  }
  ~TrialTarget() {
    line_.reset();
    ::waitpid(pid_, nullptr, 0);
  }
  TrialTarget(const TrialTarget&) = delete;
  TrialTarget& operator=(const TrialTarget&) = delete;

  pid_t pid() const { return pid_; }
  bool is_ready() const { return is_ready_; }

 private:
  fabric::Descriptor line_;
  pid_t pid_ = 0;
  bool is_ready_ = false;
};

// Has a child make both calls, on `target` or else on itself. Returns its wait status, in which the
// exit status is the error.
int try_calls(std::optional<pid_t> target) {
  return status_of(start_child([target] {
    ::prctl(PR_SET_DUMPABLE, 0UL, 0UL, 0UL, 0UL);  // a filter that kills would leave a core file
    static char byte = 0;
    const iovec range{&byte, 1};
    const pid_t pid = target.value_or(::getpid());
    const bool works = ::process_vm_writev(pid, &range, 1, &range, 1, 0) == 1 &&
                       ::process_vm_readv(pid, &range, 1, &range, 1, 0) == 1;
    return works ? 0 : errno;
  }));
}

std::string reason_for(int error) {
  // The rules of ptrace never keep a process from its own memory.
  if (try_calls(std::nullopt) != 0) {
    return fmt::format(
        "a seccomp filter or the kernel refuses process_vm_writev or process_vm_readv ({})",
        std::strerror(error));
  }
  const std::string scope = read_attribute(kPtraceScopeFile);
  if (scope == "2" || scope == "3") {
    return fmt::format("kernel.yama.ptrace_scope is {}, and it needs 0 or 1", scope);
  }
  if (scope == "1" && !fabric::find_run_root()) {
    return "kernel.yama.ptrace_scope is 1, and /proc does not show the root of the run";
  }
  return fmt::format("a security policy keeps processes from each other's memory ({})",
                     std::strerror(error));
}

}  // namespace

AccessTrial try_direct_access(const std::string& fabric_path) {
  using Outcome = AccessTrial::Outcome;
  if (fabric::is_placement_off()) {
    return {Outcome::kForbidden, fmt::format("{} is set", fabric::kNoPlacementVariable)};
  }
  // If the caller ignores this signal, the children's statuses would be lost.
  std::signal(SIGCHLD, SIG_DFL);
  fabric::start_run(fabric_path);
  const TrialTarget target;
  if (!target.is_ready()) {
    return {Outcome::kFatal, "a process is killed when it names its ptracer with prctl"};
  }
  const int status = try_calls(target.pid());
  if (WIFSIGNALED(status)) {
    return {Outcome::kFatal,
            "a seccomp filter kills a process that calls process_vm_writev or process_vm_readv"};
  }
  if (status != 0) {
    return {Outcome::kForbidden, reason_for(WEXITSTATUS(status))};
  }
  return {};
}

}  // namespace ndv::tools

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "tools/child.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>

#include "fabric/posix.hpp"

namespace ndv::tools {
namespace {

// A terminal signals its whole foreground group, except that a hang-up goes to the session's
// leader.
bool has_reached_child(const siginfo_t& signal, pid_t child) {
  if (signal.si_code != SI_KERNEL) {
    return signal.si_pid == child;
  }
  const int number = signal.si_signo;
  return number == SIGINT || number == SIGQUIT || number == SIGWINCH ||
         ((number == SIGHUP || number == SIGCONT) && ::getsid(0) != ::getpid());
}

// The terminal's stops are left to take effect on both processes, as the shell expects.
sigset_t signals_to_pass_on() {
  sigset_t signals;
  ::sigfillset(&signals);
  for (const int stop : {SIGTSTP, SIGTTIN, SIGTTOU}) {
    ::sigdelset(&signals, stop);
  }
  return signals;
}

}  // namespace

int run_as_child(const std::function<int()>& body, const std::function<void()>& meanwhile) {
  const sigset_t signals = signals_to_pass_on();
  sigset_t former_mask;
  ::sigprocmask(SIG_BLOCK, &signals, &former_mask);
  // While it is ignored, a child leaves no status.
  const auto former_action = std::signal(SIGCHLD, SIG_DFL);
  const pid_t parent = ::getpid();
  const pid_t child = fabric::check(::fork(), "cannot start the command");
  if (child == 0) {
    // The one signal that ends a process and cannot be passed on.
    if (::prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || ::getppid() != parent) {
      ::raise(SIGKILL);
    }
    std::signal(SIGCHLD, former_action);
    ::sigprocmask(SIG_SETMASK, &former_mask, nullptr);
    ::_exit(body());
  }
  meanwhile();
  int status = 0;
  while (fabric::check(::waitpid(child, &status, WNOHANG), "cannot wait for the command") == 0) {
    siginfo_t signal{};
    if (::sigwaitinfo(&signals, &signal) > 0 && signal.si_signo != SIGCHLD &&
        !has_reached_child(signal, child)) {
      ::kill(child, signal.si_signo);
    }
  }
  return status;
}

int end_like(int wait_status) {
  if (WIFEXITED(wait_status)) {
    return WEXITSTATUS(wait_status);
  }
  const int number = WTERMSIG(wait_status);
  // A core of this process would replace the command's.
  ::prctl(PR_SET_DUMPABLE, 0);
  std::signal(number, SIG_DFL);
  sigset_t only;
  ::sigemptyset(&only);
  ::sigaddset(&only, number);
  ::sigprocmask(SIG_UNBLOCK, &only, nullptr);
  ::raise(number);
  // The first process of a container is immune to its own signals.
  return 128 + number;
}

}  // namespace ndv::tools

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The processes of yama.sh.
//
//   tracee STEP...    takes the steps, prints its id, and stays until nobody reads its output
//   tracee reach      reads an id, and prints whether that process's memory is "open" or "closed"
//   tracee stopped    has one child write, with verbs, to another that is stopped
//
//   open              opens the device
//   choose=ID         names its own ptracer: 0 for nobody, -1 for anybody
//   fork              goes on in a child
//   exec              goes on in a new program, with the environment that this one was given
#include <poll.h>
#include <sys/prctl.h>
#include <sys/uio.h>

#include <csignal>
#include <iostream>

#include "bench/side.hpp"

namespace ndv::bench {
namespace {

void reach() {
  pid_t pid = 0;
  need(static_cast<bool>(std::cin >> pid), "reading an id");
  char byte = 0;
  const iovec local{&byte, 1};
  const iovec nowhere{nullptr, 1};
  need(process_vm_readv(pid, &local, 1, &nowhere, 1, 0) < 0 && (errno == EFAULT || errno == EPERM),
       "asking the kernel");
  std::puts(errno == EFAULT ? "open" : "closed");
}

void write_once(Side& side) {
  side.post(IBV_WR_RDMA_WRITE);
  while (!side.poll()) {
  }
}

// The first write links the two, which takes the target's help.
void be_sibling(bool writes, int sibling, int parent) {
  Side side;
  side.connect(sibling);
  trade(sibling);
  if (writes) {
    write_once(side);
    trade(sibling);
    trade(parent);
    write_once(side);
  } else {
    trade(sibling);
    std::raise(SIGSTOP);
  }
}

void write_to_stopped_sibling() {
  const Line between;
  const pid_t target = fork();
  if (target == 0) {
    return be_sibling(false, between.keep(false), -1);
  }
  const int sibling = between.keep(true);
  const Line to_writer;
  if (!fork_and_be_parent()) {
    alarm(30);
    return be_sibling(true, sibling, to_writer.keep(false));
  }
  close(sibling);
  int status = 0;
  need(waitpid(target, &status, WUNTRACED) == target && WIFSTOPPED(status), "stopping the target");
  trade(to_writer.keep(true));
  const bool has_written = wait(&status) > 0 && status == 0;
  kill(target, SIGCONT);
  await_children();
  need(has_written, "the write");
}

std::vector<char*> pointers_to(Arguments& words) {
  std::vector<char*> pointers;
  for (std::string& word : words) {
    pointers.push_back(word.data());
  }
  pointers.push_back(nullptr);
  return pointers;
}

void take_steps(const Arguments& steps) {
  Arguments variables;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    variables.emplace_back(*variable);
  }
  for (auto step = steps.begin(); step != steps.end(); ++step) {
    if (*step == "open") {
      const Side side;
    } else if (step->starts_with("choose=")) {
      // The kernel refuses an id that nobody has, and that is a case too.
      prctl(PR_SET_PTRACER, std::stol(step->substr(step->find('=') + 1)), 0UL, 0UL, 0UL);
    } else if (*step == "fork") {
      if (fork_and_be_parent()) {
        return await_children();
      }
    } else {
      need(*step == "exec", "reading the steps");
      Arguments rest(step, steps.end());
      need(execve("/proc/self/exe", pointers_to(rest).data(), pointers_to(variables).data()) == 0,
           "execve");
    }
  }
  std::cout << getpid() << '\n' << std::flush;
  pollfd output{STDOUT_FILENO, 0, 0};
  poll(&output, 1, -1);
}

void run(const Arguments& arguments) {
  if (arguments == Arguments{"reach"}) {
    reach();
  } else if (arguments == Arguments{"stopped"}) {
    write_to_stopped_sibling();
  } else {
    take_steps(arguments);
  }
}

}  // namespace
}  // namespace ndv::bench

int main(int argc, char** argv) {
  return ndv::bench::run_program(argc, argv, ndv::bench::run);
}

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Copies that survive a hole, and what their handlers leave to the program. Each case has a process
// of its own.
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <functional>
#include <string>

#include "embedded/host/primitives/caught_copy.h"
#include "embedded/host/primitives/fallible.h"
#include "engine/host.h"
#include "tests/support/catch.hpp"

#ifdef __x86_64__

namespace ndv::sim {
namespace {

constexpr size_t kMapped = 4096;

void require_in_child(bool condition, int step) {
  if (!condition) {
    _exit(step);
  }
}

// "exit 0", the step that has failed, or the signal that has killed.
std::string end_of(const std::function<void()>& body) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    prctl(PR_SET_DUMPABLE, 0);
    std::signal(SIGSEGV, SIG_DFL);
    std::signal(SIGBUS, SIG_DFL);
    body();
    _exit(0);
  }
  int status = 0;
  REQUIRE(waitpid(child, &status, 0) == child);
  return WIFEXITED(status) ? "exit " + std::to_string(WEXITSTATUS(status))
                           : "signal " + std::to_string(WTERMSIG(status));
}

// Whose access raises the signal.
char* hole_for(int number) {
  return static_cast<char*>(
      number == SIGSEGV ? mmap(nullptr, kMapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                        : mmap(nullptr, kMapped, PROT_READ | PROT_WRITE, MAP_SHARED,
                               memfd_create("empty", 0), 0));
}

void touch(char* address) {
  *static_cast<volatile char*>(address) = 1;
}

bool copies_end_in(enum ndv_caught_copy end, char* address) {
  std::array<char, 64> bytes{};
  return ndv_caught_copy(address, bytes.data(), bytes.size(), 8) == end &&
         ndv_caught_copy(bytes.data(), address, 8, 8) == end;
}

bool is_blocked(int number) {
  sigset_t mask;
  pthread_sigmask(SIG_SETMASK, nullptr, &mask);
  return sigismember(&mask, number) == 1;
}

void handle(int number, void (*handler)(int, siginfo_t*, void*), unsigned flags = 0) {
  struct sigaction action = {};
  action.sa_sigaction = handler;
  action.sa_flags = static_cast<int>(SA_SIGINFO | flags);
  sigaddset(&action.sa_mask, SIGUSR1);
  sigaction(number, &action, nullptr);
}

volatile int fills = 0;
volatile bool had_its_mask = false;

void fill_hole(int /*number*/, siginfo_t* info, void* /*context*/) {
  fills = fills + 1;
  had_its_mask = is_blocked(SIGUSR1);
  require_in_child(mmap(info->si_addr, kMapped, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED,
                   100);
}

void exit_with_42(int /*number*/, siginfo_t* /*info*/, void* /*context*/) {
  _exit(42);
}

TEST_CASE("a caught copy reports a hole, though the thread blocks its signal") {
  const int number = GENERATE(SIGSEGV, SIGBUS);
  CHECK(end_of([&] {
          ndv_prepare_copies();
          require_in_child(copies_end_in(NDV_COPY_HOLE, hole_for(number)), 1);
          require_in_child(copies_end_in(NDV_COPY_HOLE, reinterpret_cast<char*>(u64{1} << 63)), 2);
          require_in_child(!is_blocked(number), 3);
          sigset_t blocked;
          sigemptyset(&blocked);
          sigaddset(&blocked, number);
          pthread_sigmask(SIG_BLOCK, &blocked, nullptr);
          require_in_child(copies_end_in(NDV_COPY_HOLE, hole_for(number)) && is_blocked(number), 4);
          const std::string text = "more than its last eight bytes";
          std::string copy(text.size(), '-');
          require_in_child(
              ndv_caught_copy(copy.data(), text.data(), text.size(), 8) == NDV_COPY_DONE &&
                  copy == text,
              5);
        }) == "exit 0");
}

TEST_CASE("a program without a handler still dies of its own fault, or of a signal that is sent") {
  const int number = GENERATE(SIGSEGV, SIGBUS);
  const bool is_sent = GENERATE(false, true);
  CHECK(end_of([&] {
          ndv_prepare_copies();
          is_sent ? static_cast<void>(raise(number)) : touch(hole_for(number));
        }) == "signal " + std::to_string(number));
}

TEST_CASE("a program's handler gets its own faults, with its mask, and none of a copy") {
  const int number = GENERATE(SIGSEGV, SIGBUS);
  CHECK(end_of([&] {
          // A test framework sets its handler again for each case.
          for (int round = 1; round <= 2; ++round) {
            handle(number, fill_hole);
            ndv_prepare_copies();
            ndv_prepare_copies();
            char* hole = hole_for(number);
            require_in_child(copies_end_in(NDV_COPY_HOLE, hole), 1);
            touch(hole);
            require_in_child(fills == round && had_its_mask, 2);
            require_in_child(copies_end_in(NDV_COPY_DONE, hole), 3);
          }
        }) == "exit 0");
}

TEST_CASE("a handler that comes later stays, and gets no fault of a copy") {
  const int number = GENERATE(SIGSEGV, SIGBUS);
  CHECK(end_of([&] {
          handle(number, exit_with_42);
          ndv_prepare_copies();
          handle(number, fill_hole);
          ndv_prepare_copies();
          char* hole = hole_for(number);
          require_in_child(copies_end_in(NDV_COPY_UNGUARDED, hole), 1);
          require_in_child(!ndv_try_copy(hole, "bytes", 5) && fills == 0, 2);
          touch(hole);
          require_in_child(fills == 1, 3);
        }) == "exit 0");
}

TEST_CASE("the program's handler is reported during a guarded access too") {
  CHECK(end_of([&] {
          handle(SIGSEGV, fill_hole);
          ndv_prepare_copies();
          struct sigaction found = {};
          ndv_try_access(
              [](void* action) {
                ndv_true_sigaction(SIGSEGV, nullptr, static_cast<struct sigaction*>(action));
                ndv_show_programs_handler(SIGSEGV, static_cast<struct sigaction*>(action));
              },
              &found);
          require_in_child(found.sa_sigaction == fill_hole, 1);
          require_in_child(sigismember(&found.sa_mask, SIGUSR1) == 1, 2);
        }) == "exit 0");
}

TEST_CASE("a handler that is good for one signal is not used up by a hole") {
  CHECK(end_of([&] {
          handle(SIGSEGV, fill_hole, SA_RESETHAND);
          ndv_prepare_copies();
          char* hole = hole_for(SIGSEGV);
          require_in_child(!ndv_try_copy(hole, "bytes", 5), 1);
          touch(hole);
          require_in_child(fills == 1, 2);
        }) == "exit 0");
}

}  // namespace
}  // namespace ndv::sim

#endif

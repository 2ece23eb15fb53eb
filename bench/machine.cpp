// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The machine's own limits. Each prints one figure.
//
//   machine handover   nanoseconds for a cache line to pass between two processors
//   machine memcpy     MiB/s of one processor copying 1 MiB
//   machine cma        microseconds of an 8-byte process_vm_writev to a child
//   machine pipe       microseconds of an 8-byte round trip through pipes, all on one processor
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <string_view>
#include <thread>

#include "bench/processes.hpp"
#include "bench/processors.hpp"

namespace ndv::bench {
namespace {

double handover() {
  constexpr unsigned kRounds = 100;
  constexpr unsigned kHandOversInRound = 1000;
  alignas(128) static std::atomic<unsigned> turn;
  const auto play = [](unsigned first, unsigned count) {
    for (unsigned mine = first; mine < first + count - first % 2; mine += 2) {
      while (turn.load(std::memory_order_acquire) != mine) {
      }
      turn.store(mine + 1, std::memory_order_release);
    }
  };
  const std::jthread partner([&] {
    take_processor(1);
    play(1, kRounds * kHandOversInRound);
  });
  take_processor(0);
  unsigned round = 0;
  return median_microseconds(kRounds,
                             [&] { play(round++ * kHandOversInRound, kHandOversInRound); });
}

double copy_rate() {
  const std::vector<char> source(1 << 20, 1);
  std::vector<char> sink(source.size());
  void* (*volatile copy)(void*, const void*, size_t) = std::memcpy;
  return 1e6 / median_microseconds(500, [&] { copy(sink.data(), source.data(), sink.size()); });
}

double cross_memory_write() {
  static uint64_t word = 0;
  const pid_t child = fork();
  if (child == 0) {
    pause();
    _exit(0);
  }
  const iovec bytes{&word, sizeof(word)};
  bool allowed = child > 0;
  const double time = median_microseconds(
      50'000, [&] { allowed = allowed && process_vm_writev(child, &bytes, 1, &bytes, 1, 0) > 0; });
  if (child > 0) {
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);
  }
  if (!allowed) {
    throw std::runtime_error("process_vm_writev is not allowed");
  }
  return time;
}

// The mean, since that is what ibv_rc_pingpong gives.
double pipe_round_trip() {
  constexpr size_t kRounds = 10'000;
  take_processor(0);
  std::array<int, 2> out{};
  std::array<int, 2> back{};
  need(pipe(out.data()) == 0 && pipe(back.data()) == 0, "pipe");
  uint64_t word = 0;
  if (!fork_and_be_parent()) {
    close(out[1]);
    while (read(out[0], &word, 8) == 8 && write(back[1], &word, 8) == 8) {
    }
    _exit(0);
  }
  close(back[1]);
  const double time = microseconds([&] {
    for (size_t round = 0; round < kRounds; ++round) {
      need(write(out[1], &word, 8) == 8 && read(back[0], &word, 8) == 8, "the round trip");
    }
  });
  close(out[1]);
  await_children();
  return time / kRounds;
}

double measure(std::string_view what) {
  if (what == "handover") {
    return handover();
  }
  if (what == "memcpy") {
    return copy_rate();
  }
  if (what == "cma") {
    return cross_memory_write();
  }
  if (what == "pipe") {
    return pipe_round_trip();
  }
  throw std::invalid_argument("usage: machine handover|memcpy|cma|pipe");
}

void run(const Arguments& arguments) {
  std::printf("%g\n", measure(arguments.size() == 1 ? arguments[0] : ""));
}

}  // namespace
}  // namespace ndv::bench

int main(int argc, char** argv) {
  return ndv::bench::run_program(argc, argv, ndv::bench::run);
}

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Signalled 8-byte sends, one at a time, for callgrind to count. Prints how many were counted.
//
//   valgrind --tool=callgrind --instr-atstart=no --fair-sched=yes steps
//
// Each process leaves one dump, named "sender" or "receiver", which covers all its threads. The
// two take turns, so that a poll comes only when its completion is due. While it is counted this
// program calls nothing but the verbs, so whatever lies outside its own file is the device's work.
#include <sys/mman.h>
#include <valgrind/callgrind.h>

#include <atomic>
#include <new>

#include "bench/processors.hpp"
#include "bench/side.hpp"

namespace ndv::bench {
namespace {

constexpr unsigned kWarmUp = 1000;
constexpr unsigned kCounted = 5000;

class Turns {
 public:
  Turns()
      : shared_(mmap(nullptr, sizeof(Count), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
                     0)) {
    need(shared_ != MAP_FAILED, "mmap");
    new (shared_) Count(0);
  }

  // Returns once the other process has called it as often.
  void meet() {
    Count& arrivals = *static_cast<Count*>(shared_);
    ++arrivals;
    for (due_ += 2; arrivals < due_;) {
    }
  }

 private:
  using Count = std::atomic<unsigned>;
  void* shared_;
  unsigned due_ = 0;
};

// Returns how many polls were empty all the same. They stay in the count.
unsigned pass_messages(Side& side, Turns& turns, bool sends, unsigned count) {
  unsigned empty_polls = 0;
  const auto complete = [&] {
    while (!side.poll()) {
      ++empty_polls;
    }
  };
  for (unsigned i = 0; i < count; ++i) {
    if (sends) {
      turns.meet();
      side.post(IBV_WR_SEND);
      turns.meet();
      turns.meet();
      complete();
    } else {
      side.post_receive();
      turns.meet();
      turns.meet();
      complete();
      turns.meet();
    }
  }
  return empty_polls;
}

double count_side(Turns& turns, bool sends, int socket) {
  // The turns are awaited in a loop that would not notice the other process's death.
  constexpr unsigned kPatienceSeconds = 100;
  alarm(kPatienceSeconds);
  const char* name = sends ? "sender" : "receiver";
  take_processor(sends ? 0 : 1);
  Side side;
  side.connect(socket);
  CALLGRIND_START_INSTRUMENTATION;
  pass_messages(side, turns, sends, kWarmUp);
  CALLGRIND_ZERO_STATS;
  const unsigned empty_polls = pass_messages(side, turns, sends, kCounted);
  CALLGRIND_DUMP_STATS_AT(name);
  if (empty_polls > kCounted / 100) {
    std::fprintf(stderr, "steps: the %s's count includes %u empty polls, for %u messages\n", name,
                 empty_polls, kCounted);
  }
  trade(socket);
  return kCounted;
}

void run(const Arguments& arguments) {
  if (!arguments.empty()) {
    throw std::invalid_argument("usage: steps");
  }
  Turns turns;
  run_both_sides([&](bool leads, int socket) { return count_side(turns, leads, socket); });
}

}  // namespace
}  // namespace ndv::bench

int main(int argc, char** argv) {
  return ndv::bench::run_program(argc, argv, ndv::bench::run);
}

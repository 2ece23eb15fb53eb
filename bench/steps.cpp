// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// 8-byte sends for callgrind to count. Prints how many were counted.
//
//   valgrind --tool=callgrind --instr-atstart=no --fair-sched=yes steps stream|lone
//
// A stream has the pattern of ib_send_bw: each request is posted by itself, and every hundredth is
// signalled. A lone send is signalled, and complete before the next is posted.
//
// Each process leaves one dump, named "sender" or "receiver", which covers all its threads. The
// two take turns, so that a poll comes only when its completion is due. While it is counted this
// program calls nothing but the verbs, so whatever lies outside its own file is the device's work.
#include <sys/mman.h>
#include <valgrind/callgrind.h>

#include <algorithm>
#include <atomic>
#include <new>

#include "bench/processors.hpp"
#include "bench/side.hpp"

namespace ndv::bench {
namespace {

constexpr unsigned kRun = 100;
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
unsigned pass_messages(Side& side, Turns& turns, bool sends, unsigned run, unsigned count) {
  unsigned empty_polls = 0;
  const auto complete = [&](unsigned due) {
    while (due != 0) {
      const unsigned found = side.poll(std::min(due, Side::kMostPolled));
      empty_polls += found == 0 ? 1 : 0;
      due -= found;
    }
  };
  for (unsigned done = 0; done < count; done += run) {
    if (sends) {
      turns.meet();
      for (unsigned i = 1; i <= run; ++i) {
        side.post(IBV_WR_SEND, i == run);
      }
      turns.meet();
      turns.meet();
      complete(1);
    } else {
      for (unsigned i = 0; i < run; ++i) {
        side.post_receive();
      }
      turns.meet();
      turns.meet();
      complete(run);
      turns.meet();
    }
  }
  return empty_polls;
}

double count_side(Turns& turns, bool sends, unsigned run, int socket) {
  // The turns are awaited in a loop that would not notice the other process's death.
  constexpr unsigned kPatienceSeconds = 100;
  alarm(kPatienceSeconds);
  const char* name = sends ? "sender" : "receiver";
  take_processor(sends ? 0 : 1);
  Side side(kRun);
  side.connect(socket);
  CALLGRIND_START_INSTRUMENTATION;
  pass_messages(side, turns, sends, run, kWarmUp);
  CALLGRIND_ZERO_STATS;
  const unsigned empty_polls = pass_messages(side, turns, sends, run, kCounted);
  CALLGRIND_DUMP_STATS_AT(name);
  if (empty_polls > kCounted / 100) {
    std::fprintf(stderr, "steps: the %s's count includes %u empty polls, for %u messages\n", name,
                 empty_polls, kCounted);
  }
  trade(socket);
  return kCounted;
}

void run(const Arguments& arguments) {
  if (arguments != Arguments{"stream"} && arguments != Arguments{"lone"}) {
    throw std::invalid_argument("usage: steps stream|lone");
  }
  const unsigned run = arguments[0] == "stream" ? kRun : 1;
  Turns turns;
  run_both_sides([&](bool leads, int socket) { return count_side(turns, leads, run, socket); });
}

}  // namespace
}  // namespace ndv::bench

int main(int argc, char** argv) {
  return ndv::bench::run_program(argc, argv, ndv::bench::run);
}

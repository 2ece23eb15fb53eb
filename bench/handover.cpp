// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Prints the nanoseconds that a cache line needs to pass between the first two processors that this
// process may use. No shared-memory transport can deliver a message in less.
#include <sched.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

namespace {

constexpr unsigned kWarmUp = 20'000;
constexpr unsigned kHandOvers = 200'000;

alignas(128) std::atomic<unsigned> turn;

std::vector<int> allowed_processors() {
  cpu_set_t set;
  CPU_ZERO(&set);
  sched_getaffinity(0, sizeof(set), &set);
  std::vector<int> processors;
  for (int processor = 0; processor < CPU_SETSIZE; ++processor) {
    if (CPU_ISSET(processor, &set)) {
      processors.push_back(processor);
    }
  }
  return processors;
}

void pin_to(int processor) {
  cpu_set_t set;
  CPU_ZERO(&set);
  CPU_SET(processor, &set);
  if (sched_setaffinity(0, sizeof(set), &set) != 0) {
    std::perror("handover: sched_setaffinity");
    std::_Exit(EXIT_FAILURE);
  }
}

// Takes every other turn from `first` up to `end`.
void play(unsigned first, unsigned end) {
  for (unsigned mine = first; mine < end; mine += 2) {
    while (turn.load(std::memory_order_acquire) != mine) {
    }
    turn.store(mine + 1, std::memory_order_release);
  }
}

}  // namespace

int main() {
  const std::vector<int> processors = allowed_processors();
  if (processors.size() < 2) {
    std::fputs("handover: needs two processors\n", stderr);
    return EXIT_FAILURE;
  }
  const std::jthread partner([&] {
    pin_to(processors[1]);
    play(1, kWarmUp + kHandOvers);
  });
  pin_to(processors[0]);
  play(0, kWarmUp);
  const auto start = std::chrono::steady_clock::now();
  play(kWarmUp, kWarmUp + kHandOvers);
  const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
  std::printf("%.1f\n", time.count() / kHandOvers);
  return EXIT_SUCCESS;
}

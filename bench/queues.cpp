// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What connected QPs and peers cost. Two processes connect, and the first prints one figure.
//
//   queues latency COUNT   microseconds for an 8-byte send on one of COUNT QPs
//   queues memory COUNT    KiB for each of COUNT QPs, beyond the one page that its rings take
//   queues idle COUNT      percent of a processor, while COUNT QPs are idle after some traffic
//   queues peers COUNT     microseconds for an 8-byte send, when both ends have also exchanged a
//                          message with each of COUNT other processes, which are now idle
#include <sys/resource.h>

#include <ctime>
#include <fstream>
#include <thread>

#include "bench/processors.hpp"
#include "bench/side.hpp"

namespace ndv::bench {
namespace {

constexpr size_t kTimedRounds = 100'000;

double resident_kib() {
  double size = 0;
  double resident = 0;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return resident * getpagesize() / 1024;
}

// Returns half the median round trip.
double ping_pong(Side& side, int socket, bool leads, size_t rounds) {
  side.post_receive();
  side.post_receive();
  trade(socket);
  const double time = median_microseconds(rounds, [&] {
    if (leads) {
      side.post(IBV_WR_SEND);
    }
    side.await_receive();
    if (!leads) {
      side.post(IBV_WR_SEND);
    }
    side.post_receive();
  });
  trade(socket);
  return time / 2;
}

double with_qps(const std::string& what, int count, bool leads, int socket) {
  take_processor(leads ? 0 : 1);
  Side side;
  const double empty = resident_kib();
  for (int i = 0; i < count; ++i) {
    side.connect(socket);
  }
  if (what == "memory") {
    return (resident_kib() - empty) / count - getpagesize() / 1024.0;
  }
  if (what == "latency") {
    return ping_pong(side, socket, leads, kTimedRounds);
  }
  ping_pong(side, socket, leads, 1000);
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(std::chrono::seconds(2));
  return 100.0 * static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC / 2;
}

// A message passes each way, since a device need not link two processes before one does.
void greet(Side& side, int socket) {
  side.connect(socket);
  side.post_receive();
  trade(socket);
  side.post(IBV_WR_SEND);
  for (int completions = 0; completions < 2;) {
    completions += side.poll() ? 1 : 0;
    std::this_thread::yield();
  }
}

void be_idle_peer(const std::array<int, 2>& sockets) {
  Side side;
  for (const int socket : sockets) {
    greet(side, socket);
  }
  for (const int socket : sockets) {
    trade(socket);
  }
}

// `idlers` has a socket to each idle peer for the leading end, and one for the other.
double among_idle_peers(const std::vector<std::array<int, 2>>& idlers, bool leads, int socket) {
  const int end = leads ? 0 : 1;
  take_processor(end);
  Side side;
  for (const auto& sockets : idlers) {
    greet(side, sockets[end]);
  }
  side.connect(socket);
  const double time = ping_pong(side, socket, leads, kTimedRounds);
  for (const auto& sockets : idlers) {
    trade(sockets[end]);
  }
  return time;
}

void run_with_peers(int count) {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);

  std::vector<std::array<int, 2>> idlers;
  for (int i = 0; i < count; ++i) {
    const std::array<Line, 2> lines;
    const bool is_parent = fork_and_be_parent();
    idlers.push_back({lines[0].keep(is_parent), lines[1].keep(is_parent)});
    if (!is_parent) {
      be_idle_peer(idlers.back());
      return;
    }
  }
  run_both_sides([&](bool leads, int socket) { return among_idle_peers(idlers, leads, socket); });
}

void run(const Arguments& arguments) {
  const std::string what = arguments.size() == 2 ? arguments[0] : "";
  const int count = what.empty() ? 0 : std::stoi(arguments[1]);
  if (what == "peers" && count >= 0) {
    run_with_peers(count);
  } else if ((what == "latency" || what == "memory" || what == "idle") && count >= 1) {
    run_both_sides([&](bool leads, int socket) { return with_qps(what, count, leads, socket); });
  } else {
    throw std::invalid_argument("usage: queues latency|memory|idle|peers COUNT");
  }
}

}  // namespace
}  // namespace ndv::bench

int main(int argc, char** argv) {
  return ndv::bench::run_program(argc, argv, ndv::bench::run);
}

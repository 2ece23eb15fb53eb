// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// rate write|read: millions of 8-byte requests a second, to a target that polls its CQ meanwhile.
//
// perftest's target sleeps during these operations. In all else this follows its defaults: one
// request to a post, nothing inline, 128 in flight, and a completion for every hundredth.
#include "bench/processors.hpp"
#include "bench/side.hpp"

namespace ndv::bench {
namespace {

constexpr unsigned kInFlight = 128;
constexpr unsigned kPerCompletion = 100;
constexpr unsigned kRequests = 1'000'000;

void stream(Side& side, ibv_wr_opcode opcode, unsigned count) {
  for (unsigned posted = 0, completed = 0; completed < count;) {
    while (posted < count && posted - completed < kInFlight) {
      side.post(opcode, ++posted % kPerCompletion == 0);
    }
    completed += side.poll() ? kPerCompletion : 0;
  }
}

double measure_rate(ibv_wr_opcode opcode, bool leads, int socket) {
  take_processor(leads ? 0 : 1);
  Side side(kInFlight);
  side.connect(socket);
  side.post_receive();
  trade(socket);
  double time = 1;
  if (leads) {
    stream(side, opcode, kRequests / 10);
    time = microseconds([&] { stream(side, opcode, kRequests); });
    side.post(IBV_WR_SEND);
  } else {
    side.await_receive();
  }
  trade(socket);
  return kRequests / time;
}

void run(const Arguments& arguments) {
  if (arguments != Arguments{"write"} && arguments != Arguments{"read"}) {
    throw std::invalid_argument("usage: rate write|read");
  }
  const ibv_wr_opcode opcode = arguments[0] == "write" ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ;
  run_both_sides([&](bool leads, int socket) { return measure_rate(opcode, leads, socket); });
}

}  // namespace
}  // namespace ndv::bench

int main(int argc, char** argv) {
  return ndv::bench::run_program(argc, argv, ndv::bench::run);
}

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// usage: nd_latency library|verbs|both [ADDRESS]
//
// Half the round trip of an 8-byte send between two processes, in microseconds, through the adapter
// library or on the raw verbs of the same objects. `both` takes turns, and prints the two medians.
#include <infiniband/verbs.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <ndverbs/nd.hpp>

#include "bench/processors.hpp"

namespace {

namespace nd = ndv::nd;
using Clock = std::chrono::steady_clock;

constexpr int kTurns = 200;
constexpr int kRoundTripsInTurn = 100;
constexpr uint32_t kDepth = 16;

void require(bool condition, const char* what) {
  if (!condition) {
    throw std::runtime_error(what);
  }
}

struct Side {
  explicit Side(const nd::Address& address) : adapter(nd::Provider::open(address)) {
    for (uint32_t posted = 0; posted < kDepth; ++posted) {
      pair.receive(0, inbox);
    }
  }

  std::array<std::byte, 128> memory{};
  nd::Adapter adapter;
  nd::MemoryRegion region = adapter.register_memory(memory, nd::Access::kLocalWrite).get();
  nd::Buffer outbox = region.buffer(0, 8);
  nd::Buffer inbox = region.buffer(64, 8);
  nd::CompletionQueue queue = adapter.create_completion_queue(2 * kDepth);
  nd::QueuePair pair = adapter.create_queue_pair(
      {.send_completions = queue, .send_depth = kDepth, .receive_depth = kDepth, .inline_size = 8});
  nd::Connector connector = adapter.create_connector();
};

struct Library {
  void send() const { side.pair.send(0, side.outbox, nd::Flags::kInline); }

  void receive() const {
    for (nd::Completion done; done.request != nd::Request::kReceive;) {
      require(side.queue.poll({&done, 1}) == 0 || !done.error, "a request failed");
    }
    side.pair.receive(0, side.inbox);
  }

  const Side& side;
};

struct Verbs {
  void send() const {
    ibv_sge buffer{side.outbox.address, side.outbox.length, side.outbox.key};
    ibv_send_wr request{};
    request.sg_list = &buffer;
    request.num_sge = 1;
    request.opcode = IBV_WR_SEND;
    request.send_flags = IBV_SEND_SIGNALED | IBV_SEND_INLINE;
    ibv_send_wr* refused = nullptr;
    require(ibv_post_send(qp, &request, &refused) == 0, "cannot post a send");
  }

  void receive() const {
    for (ibv_wc done{}; done.opcode != IBV_WC_RECV;) {
      require(ibv_poll_cq(cq, 1, &done) >= 0 && done.status == IBV_WC_SUCCESS, "a request failed");
    }
    ibv_sge buffer{side.inbox.address, side.inbox.length, side.inbox.key};
    ibv_recv_wr request{0, nullptr, &buffer, 1};
    ibv_recv_wr* refused = nullptr;
    require(ibv_post_recv(qp, &request, &refused) == 0, "cannot post a receive");
  }

  const Side& side;
  ibv_qp* qp = side.pair.native();
  ibv_cq* cq = side.queue.native();
};

template <typename Api>
void take_turn(const Api& api, bool serves, std::vector<double>& samples) {
  for (int trip = 0; trip < kRoundTripsInTurn; ++trip) {
    if (serves) {
      api.receive();
      api.send();
      continue;
    }
    const auto start = Clock::now();
    api.send();
    api.receive();
    samples.push_back(std::chrono::duration<double, std::micro>(Clock::now() - start).count() / 2);
  }
}

void measure(const Side& side, std::string_view mode, bool serves) {
  std::array<std::vector<double>, 2> samples;
  for (int turn = 0; turn < kTurns; ++turn) {
    if (mode != "verbs") {
      take_turn(Library{side}, serves, samples[0]);
    }
    if (mode != "library") {
      take_turn(Verbs{side}, serves, samples[1]);
    }
  }
  for (auto& series : samples) {
    if (!series.empty()) {
      std::ranges::sort(series);
      std::printf("%.3f\n", series[series.size() / 2]);
    }
  }
}

void serve(const nd::Address& address, std::string_view mode, int announcement) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  Side side(address);
  const nd::Listener listener = side.adapter.listen();
  const uint16_t port = listener.address().port();
  require(::write(announcement, &port, sizeof(port)) == sizeof(port), "cannot announce the port");
  side.connector = listener.next_request().get();
  side.connector.accept(side.pair).get();
  measure(side, mode, true);
  side.connector.notify_disconnect().get();
}

void call(const nd::Address& address, std::string_view mode, int announcement) {
  uint16_t port = 0;
  require(::read(announcement, &port, sizeof(port)) == sizeof(port), "the server did not start");
  const Side side(address);
  side.connector.connect(side.pair, address.with_port(port)).get();
  measure(side, mode, false);
  side.connector.disconnect().get();
  int status = -1;
  require(::wait(&status) > 0 && status == 0, "the server failed");
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string_view mode = argc == 2 || argc == 3 ? argv[1] : "";
  if (mode != "library" && mode != "verbs" && mode != "both") {
    std::fputs("usage: nd_latency library|verbs|both [ADDRESS]\n", stderr);
    return 2;
  }
  const nd::Address address(argc == 3 ? argv[2] : "127.0.0.1");
  std::array<int, 2> pipe{};
  require(::pipe(pipe.data()) == 0, "cannot make a pipe");
  const pid_t server = ::fork();
  require(server >= 0, "cannot fork");
  // Both sides spin, so each needs a processor of its own.
  ndv::bench::take_processor(server == 0 ? 0 : 1);
  if (server == 0) {
    serve(address, mode, pipe[1]);
  } else {
    ::close(pipe[1]);
    call(address, mode, pipe[0]);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "nd_latency: %s\n", error.what());
  return 1;
}

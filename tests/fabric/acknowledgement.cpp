// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A message that was delivered is acknowledged, whatever the receiver does next.
#include <unistd.h>

#include <future>
#include <utility>

#include "tests/fabric/fixture.hpp"

namespace ndv::test {
namespace {

constexpr uint32_t kMessages = 256;

// The receiver leaves in the middle of a run of messages, which may share one acknowledgement.
struct Leaving : Apart {
  void prepare(Endpoint& sender, Endpoint& receiver, uint32_t length) {
    Options options = impatient();
    options.depth = options.recv_depth = kMessages;
    connect(options);
    REQUIRE(delivers(sender, receiver));
    source = sender.host->random(length);
    sinks = receiver.host->blank(kMessages * length);
    for (uint32_t id = 0; id < kMessages; ++id) {
      receiver.receive(sink_of(sinks, id));
    }
  }

  static Buffer sink_of(const Buffer& all, uint32_t id) {
    const uint32_t length = all.length / kMessages;
    return all.slice(int64_t{id} * length, length);
  }

  // The last byte lands last.
  bool has_landed(uint32_t id) const {
    return !sink_of(sinks, id).from(source.length - 1).is_blank();
  }

  // In one call, and with no pause in which the receiver would acknowledge what it has.
  void post_all(const Endpoint& sender) const {
    sender.host->run([qp = sender.qp, opcode = opcode, source = source, sinks = sinks] {
      std::vector<Request> list(kMessages);
      ibv_send_wr* head = nullptr;
      for (uint32_t id = kMessages; id-- > 0;) {
        list[id] = wr::any(opcode, source, sink_of(sinks, id));
        list[id].wr.next = std::exchange(head, list[id].prepared());
      }
      ibv_send_wr* bad = nullptr;
      must(ibv_post_send(qp, head, &bad), "ibv_post_send");
      return true;
    });
  }

  static void take(ibv_cq* cq, uint32_t count) {
    for (ibv_wc completion{}; count > 0; --count) {
      const bool came = eventually([&] { return ibv_poll_cq(cq, 1, &completion) == 1; });
      must(came ? 0 : ETIME, "no completion");
      must(completion.status == IBV_WC_SUCCESS ? 0 : ECOMM, ibv_wc_status_str(completion.status));
    }
  }

  static void expect_acknowledged(const Endpoint& sender, uint32_t count) {
    REQUIRE_NOTHROW(sender.host->run([count, cq = sender.send_cq] {
      take(cq, count);
      return true;
    }));
  }

  ibv_wr_opcode opcode = GENERATE(IBV_WR_SEND, IBV_WR_RDMA_WRITE_WITH_IMM);
  Buffer source;
  Buffer sinks;
};

}  // namespace

TEST_CASE_METHOD(Leaving, "a delivered message is acknowledged, though its QP ends at once") {
  const std::optional<ibv_qp_state> state =
      GENERATE(std::optional<ibv_qp_state>{}, IBV_QPS_RESET, IBV_QPS_ERR);
  // A receiver that only watches its memory leaves the delivery to another thread.
  const bool polls = GENERATE(true, false);
  for (uint32_t taken = 1; taken <= 16; ++taken) {
    const uint32_t length = taken % 4 == 0 ? 3000 : 8;
    CAPTURE(opcode, state.value_or(IBV_QPS_UNKNOWN), polls, taken, length);
    prepare(b, a, length);
    auto left = std::async(std::launch::async, [&] {
      if (polls) {
        take(a.recv_cq, taken);
      } else {
        must(eventually([&] { return has_landed(taken - 1); }) ? 0 : ETIME, "a message");
      }
      return state ? a.try_move(*state) : here.destroy(a.qp);
    });
    post_all(b);
    REQUIRE(left.get() == 0);
    uint32_t delivered = taken;
    while (delivered < kMessages && has_landed(delivered)) {
      ++delivered;
    }
    expect_acknowledged(b, delivered);
  }
}

TEST_CASE_METHOD(Leaving, "a delivered message is acknowledged, though its process exits at once") {
  const bool runs_handlers = GENERATE(false, true);
  const uint32_t length = GENERATE(8, 3000);
  const uint32_t taken = GENERATE(1U, kMessages / 3, kMessages);
  CAPTURE(opcode, runs_handlers, length, taken);
  prepare(a, b, length);
  auto left = std::async(std::launch::async, [&] {
    peer.run([=, cq = b.recv_cq]() -> bool {
      take(cq, taken);
      runs_handlers ? exit(0) : _exit(0);
      return true;
    });
  });
  post_all(a);
  CHECK_THROWS_WITH(left.get(), "the peer process died or hung");
  expect_acknowledged(a, taken);
}

}  // namespace ndv::test

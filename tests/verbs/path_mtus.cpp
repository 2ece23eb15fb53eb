// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Connections whose two ends were given different path MTUs.
#include "tests/verbs/suite.hpp"

namespace ndv::test {
namespace {

struct UnequalMtus : Pair {
  static constexpr uint32_t smaller = bytes_of(IBV_MTU_256);
  static constexpr uint32_t larger = bytes_of(IBV_MTU_1024);
  static constexpr uint32_t longest = 100'000;

  void connect_unequal(ibv_qp_type type) {
    const bool requester_has_more = GENERATE(false, true);
    connect({.type = type, .mtu = requester_has_more ? IBV_MTU_1024 : IBV_MTU_256},
            {.type = type, .mtu = requester_has_more ? IBV_MTU_256 : IBV_MTU_1024});
  }

  // A device may treat a connection differently once it has carried a message.
  void start_afresh(bool used) {
    rejoin(a, b);
    REQUIRE((!used || delivers(a, b)));
    doze();
  }

  static ibv_wr_opcode each_pushing_opcode() {
    return GENERATE(IBV_WR_SEND, IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE,
                    IBV_WR_RDMA_WRITE_WITH_IMM);
  }

  // Between the two MTUs, and whole packets of both, which a count of bytes alone would let pass.
  static constexpr uint32_t too_long[] = {smaller + 1, 2 * smaller, larger, 4 * larger, longest};

  Buffer message = here.random(longest);
  Buffer sink = there.blank(longest);
};

TEST_CASE_METHOD(UnequalMtus, "Sends and writes within the smaller path MTU arrive, all of them") {
  connect_unequal(each_connected_transport());
  const ibv_wr_opcode opcode = each_pushing_opcode();
  for (const uint32_t length : {0U, 1U, smaller, smaller, smaller - 1}) {
    CAPTURE(opcode, length);
    sink.erase();
    if (opcode != IBV_WR_RDMA_WRITE) {
      b.receive(sink);
    }
    REQUIRE(a.perform(wr::any(opcode, message.first(length), sink)) == done());
    REQUIRE((opcode == IBV_WR_RDMA_WRITE ? delivers(a, b) : b.received() == done()));
    CHECK((same(message.first(length), sink.first(length)) && sink.from(length).is_blank()));
  }
}

TEST_CASE_METHOD(UnequalMtus, "Atomics, and reads within the smaller path MTU, work") {
  connect_unequal(IBV_QPT_RC);
  const Buffer target = there.random(smaller);
  const Buffer result = here.blank(smaller);
  for (const ibv_wr_opcode opcode : {IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WR_ATOMIC_CMP_AND_SWP}) {
    const uint64_t before = target.word();
    REQUIRE(a.perform(wr::any(opcode, result, target)) == done());
    CHECK((result.word() == before && target.word() != before));
    REQUIRE(a.perform(wr::read(result, target)) == done());
    CHECK(same(result, target));
  }
}

TEST_CASE_METHOD(UnequalMtus, "A send or write beyond the smaller path MTU is an invalid request") {
  SKIP_ON_RXE("checks the sizes of packets differently");
  connect_unequal(IBV_QPT_RC);
  const ibv_wr_opcode opcode = each_pushing_opcode();
  for (const uint32_t length : too_long) {
    for (const bool used : {false, true}) {
      CAPTURE(opcode, a.options.mtu, length, used);
      start_afresh(used);
      b.receive(sink);
      a.post(wr::any(opcode, message.first(length), sink).id(1));
      a.post(wr::send(message.first(1)).id(2));
      REQUIRE(a.sent() == failed(IBV_WC_REM_INV_REQ_ERR, 1));
      REQUIRE(a.sent() == flushed(2));
      REQUIRE(b.received() == flushed());
      REQUIRE(there.next_event() == b.event(IBV_EVENT_QP_REQ_ERR));
      REQUIRE(sink.is_blank());
    }
  }
}

TEST_CASE_METHOD(UnequalMtus, "UC drops a send or write beyond the smaller path MTU, and goes on") {
  SKIP_ON_RXE("checks the sizes of packets differently");
  connect_unequal(IBV_QPT_UC);
  const ibv_wr_opcode opcode = each_pushing_opcode();
  for (const uint32_t length : too_long) {
    CAPTURE(opcode, a.options.mtu, length);
    b.receive(sink);
    REQUIRE(a.perform(wr::any(opcode, message.first(length), sink)) == done());
    REQUIRE(a.perform(wr::send({}).immediate(length)) == done());
    const Completion next = b.received();
    REQUIRE((next == done() && next.byte_len == 0 && next.immediate() == length));
    REQUIRE(sink.is_blank());
  }
}

TEST_CASE_METHOD(UnequalMtus, "A read beyond the smaller path MTU gets a bad response") {
  SKIP_ON_RXE("checks the sizes of packets differently");
  connect_unequal(IBV_QPT_RC);
  const Buffer target = there.random(longest);
  const Buffer result = here.blank(longest);
  for (const uint32_t length : too_long) {
    for (const bool used : {false, true}) {
      CAPTURE(a.options.mtu, length, used);
      // The rest of the last answer must not meet the next connection.
      a = Endpoint{here, a.options};
      b = Endpoint{there, b.options};
      start_afresh(used);
      REQUIRE(a.perform(wr::read(result.first(length), target)) == failed(IBV_WC_BAD_RESP_ERR));
      REQUIRE((result.is_blank() && b.state() == IBV_QPS_RTS));
    }
  }
}

TEST_CASE_METHOD(UnequalMtus, "Datagrams know only the port's MTU") {
  connect_unequal(IBV_QPT_UD);
  const Buffer datagram = here.random(larger);
  const Buffer arrived = b.expect(larger);
  REQUIRE(a.perform(wr::send(datagram)) == done());
  REQUIRE(b.received() == done());
  CHECK(same(datagram, arrived));
}

}  // namespace
}  // namespace ndv::test

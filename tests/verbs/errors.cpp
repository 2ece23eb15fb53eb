// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Requests that are refused when posted, or that fail when they run.
#include "tests/verbs/suite.hpp"

namespace ndv::test {
namespace {

using Refusal = Endpoint::Refusal;

struct Failing : Pair {
  // The request fails at the requester, and the responder goes on.
  void check_local_failure(const Request& request, ibv_wc_status status) {
    CHECK(a.perform(request.unsignalled().id(1)) == failed(status, 1));
    CHECK(a.reaches(IBV_QPS_ERR));
    CHECK(b.state() == IBV_QPS_RTS);
  }

  // The responder refuses the request, and no memory changes on either side.
  void check_remote_failure(ibv_wr_opcode opcode, const Buffer& target, ibv_wc_status status,
                            ibv_event_type event) {
    const Buffer local = here.blank(target.length);
    if (opcode == IBV_WR_RDMA_WRITE) {
      local.randomize();
    }
    CHECK(a.perform(wr::any(opcode, local, target).unsignalled()) == failed(status));
    CHECK(remote.is_blank());
    CHECK((opcode == IBV_WR_RDMA_WRITE || local.is_blank()));
    CHECK(a.reaches(IBV_QPS_ERR));
    CHECK(b.reaches(IBV_QPS_ERR));
    if (!device().is_rxe) {
      CHECK(there.next_event() == b.event(event));
    }
  }

  void check_access_failure(ibv_wr_opcode opcode, const Buffer& target) {
    check_remote_failure(opcode, target, IBV_WC_REM_ACCESS_ERR, IBV_EVENT_QP_ACCESS_ERR);
  }

  Buffer remote = there.blank(8192);
};

TEST_CASE_METHOD(Failing, "A wrong remote key is an access error") {
  connect();
  const uint32_t key = GENERATE(range(0, 4));
  const uint32_t keys[] = {remote.with_wrong_key().rkey, 0, 0x100, UINT32_MAX};
  check_access_failure(key == 0 ? each_one_sided_opcode() : IBV_WR_RDMA_WRITE,
                       remote.with_key(keys[key]));
}

TEST_CASE_METHOD(Failing, "A remote range outside its region is an access error") {
  connect();
  const Buffer region = there.registered(remote.slice(64, 4096));
  SECTION("before the start") {
    check_access_failure(each_one_sided_opcode(), region.slice(-8, 16));
  }
  SECTION("after the end") {
    check_access_failure(each_one_sided_opcode(), region.slice(4096, 8));
  }
  SECTION("one byte too long") {
    check_access_failure(GENERATE(IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ), region.first(4097));
  }
  SECTION("wrapping around the address space") {
    check_access_failure(IBV_WR_RDMA_WRITE, region.first(16).at(UINT64_MAX - 7));
  }
}

TEST_CASE_METHOD(Failing, "A region without the right is an access error") {
  connect();
  const ibv_wr_opcode opcode = each_one_sided_opcode();
  check_access_failure(opcode, there.registered(remote, full_access & ~right_for(opcode)));
}

TEST_CASE_METHOD(Failing, "A QP without the right is an invalid request") {
  const ibv_wr_opcode opcode = each_one_sided_opcode();
  connect({.access = remote_access & ~right_for(opcode)});
  check_remote_failure(opcode, remote, IBV_WC_REM_INV_REQ_ERR, IBV_EVENT_QP_REQ_ERR);
}

TEST_CASE_METHOD(Failing, "A region of another domain is an access error") {
  connect();
  check_access_failure(each_one_sided_opcode(),
                       there.registered(remote, full_access, there.create_pd()));
}

TEST_CASE_METHOD(Failing, "A key stops working when its region is deregistered") {
  connect();
  const ibv_wr_opcode opcode = each_one_sided_opcode();
  REQUIRE(a.perform(wr::any(opcode, here.random(remote.length), remote)) == done());
  REQUIRE(there.destroy(remote.mr) == 0);
  remote.erase();
  check_access_failure(opcode, remote);
}

TEST_CASE_METHOD(Failing, "A write with immediate data and a bad key fails its receive") {
  SKIP_ON_RXE("flushes the receive");
  connect();
  b.receive({}, 1);
  b.receive({}, 2);
  CHECK(a.perform(wr::write(here.random(64), remote.with_wrong_key()).immediate(7)) ==
        failed(IBV_WC_REM_ACCESS_ERR));
  CHECK(b.received() == failed(IBV_WC_LOC_ACCESS_ERR, 1));
  CHECK(b.received() == flushed(2));
  CHECK(remote.is_blank());
  CHECK(there.has_no_event());
}

TEST_CASE_METHOD(Failing, "A write that is refused before it has a receive raises an event") {
  SKIP_ON_RXE("raises no event");
  connect();
  const bool is_long = GENERATE(false, true);
  if (is_long) {
    b.receive({}, 1);
  }
  const Buffer message = here.random(is_long ? 5000 : 64);
  CHECK(a.perform(wr::write(message, remote.with_wrong_key()).immediate(7)) ==
        failed(IBV_WC_REM_ACCESS_ERR));
  CHECK(there.next_event() == b.event(IBV_EVENT_QP_ACCESS_ERR));
  CHECK((is_long ? b.received() == flushed(1) : b.receives_nothing()));
}

TEST_CASE_METHOD(Failing, "A misaligned atomic is an invalid request") {
  SKIP_ON_RXE("refuses it when posting");
  connect();
  check_remote_failure(GENERATE(IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WR_ATOMIC_CMP_AND_SWP),
                       remote.slice(4, 8), IBV_WC_REM_INV_REQ_ERR, IBV_EVENT_QP_REQ_ERR);
}

TEST_CASE_METHOD(Failing, "A responder without resources takes no read or atomic") {
  connect({}, {.responder_reads = 0});
  check_remote_failure(GENERATE(IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD), remote,
                       IBV_WC_REM_INV_REQ_ERR, IBV_EVENT_QP_REQ_ERR);
}

TEST_CASE_METHOD(Failing, "A bad gather element is a protection error") {
  SKIP_ON_RXE("reports other statuses");
  connect();
  const Buffer good = here.random(64);
  const Buffer bad[] = {good.with_wrong_key(), good.slice(-1, 8), good.first(65),
                        good.first(16).at(UINT64_MAX - 7),
                        here.registered(good, full_access, here.create_pd())};
  const Buffers source{good, bad[GENERATE(range(0, 5))]};
  b.receive(remote);
  check_local_failure(GENERATE(true, false) ? wr::send(source) : wr::write(source, remote),
                      IBV_WC_LOC_PROT_ERR);
  CHECK(remote.is_blank());
}

TEST_CASE_METHOD(Failing, "A result needs a writable region") {
  connect();
  const Buffer sink = here.blank(8, 0);
  remote.randomize();
  const auto opcode = GENERATE(IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD);
  check_local_failure(wr::any(opcode, sink, remote), IBV_WC_LOC_PROT_ERR);
  CHECK(sink.is_blank());
}

TEST_CASE_METHOD(Failing, "A bad remote key wins over a bad key for the result") {
  connect();
  const auto opcode = GENERATE(IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD);
  CHECK(a.perform(wr::any(opcode, here.blank(8).with_wrong_key(), remote.with_wrong_key())) ==
        failed(IBV_WC_REM_ACCESS_ERR));
  CHECK(b.reaches(IBV_QPS_ERR));
}

TEST_CASE_METHOD(Failing, "An atomic takes effect although its result cannot be stored") {
  connect();
  const Buffer sink = here.blank(8);
  remote.set_word(5);
  check_local_failure(wr::fetch_add(sink.with_wrong_key(), remote, 2), IBV_WC_LOC_PROT_ERR);
  CHECK(remote.word() == 7);
  CHECK(sink.is_blank());
}

TEST_CASE_METHOD(Failing, "A read with a bad key in its last element stores nothing") {
  SKIP_ON_RXE("stores the packets before it");
  connect();
  const Buffer source = there.random(GENERATE(100, 5000, 200000));
  const Buffer sink = here.blank(source.length);
  const Buffers list{sink.first(sink.length - 8), sink.from(sink.length - 8).with_wrong_key()};
  check_local_failure(wr::read(list, source), IBV_WC_LOC_PROT_ERR);
  CHECK(sink.is_blank());
}

TEST_CASE_METHOD(Failing, "A send longer than the receive fails on both sides") {
  SKIP_ON_RXE("reports a remote operation error");
  connect();
  const uint32_t room = GENERATE(0, 100, 4096);
  b.receive(remote.first(room), 1);
  b.receive(remote.from(room), 2);
  CHECK(a.perform(wr::send(here.random(room + 1))) == failed(IBV_WC_REM_INV_REQ_ERR));
  CHECK(b.received().wr_id == 1);
  CHECK(b.received() == flushed(2));
  CHECK(remote.from(room).is_blank());
  CHECK((a.reaches(IBV_QPS_ERR) && b.reaches(IBV_QPS_ERR)));
}

TEST_CASE_METHOD(Failing, "A receive that is too short reports a length error, and no event") {
  SKIP_ON_RXE("reports a QP operation error");
  connect({.type = each_transport()});
  b.expect(99, 1);
  a.post(wr::send(here.random(100)));
  CHECK(b.received() == failed(IBV_WC_LOC_LEN_ERR, 1));
  CHECK(there.has_no_event());
}

TEST_CASE_METHOD(Failing, "A bad scatter element fails on both sides") {
  SKIP_ON_RXE("reports a QP operation error to the receiver");
  connect();
  const Buffer bad[] = {remote.with_wrong_key(), remote.slice(remote.length - 50, 100),
                        there.registered(remote, IBV_ACCESS_REMOTE_READ),
                        there.registered(remote, full_access, there.create_pd())};
  b.receive(bad[GENERATE(range(0, 4))], 1);
  CHECK(a.perform(wr::send(here.random(100))) == failed(IBV_WC_REM_OP_ERR));
  CHECK(b.received() == failed(IBV_WC_LOC_PROT_ERR, 1));
  CHECK(remote.is_blank());
  CHECK((a.reaches(IBV_QPS_ERR) && b.reaches(IBV_QPS_ERR)));
}

TEST_CASE_METHOD(Failing, "Requests before a failure succeed, and those after it are flushed") {
  SKIP_ON_RXE("reports other statuses");
  connect();
  const Buffer message = here.random(64);
  a.expect(8, 10);
  b.expect(8, 20);
  const bool at_requester = GENERATE(false, true);
  a.post_list({wr::write(message, remote).id(1),
               at_requester ? wr::write(message.with_wrong_key(), remote.from(64)).id(2)
                            : wr::write(message, remote.from(64).with_wrong_key()).id(2),
               wr::write(message, remote.from(64)).id(3).unsignalled(), wr::send(message).id(4)});
  CHECK(a.sent() == done(1));
  CHECK(a.sent() == failed(at_requester ? IBV_WC_LOC_PROT_ERR : IBV_WC_REM_ACCESS_ERR, 2));
  CHECK(a.sent() == flushed(3));
  CHECK(a.sent() == flushed(4));
  CHECK(a.received() == flushed(10));
  CHECK((at_requester ? b.receives_nothing() : b.received().wr_id == 20));
  CHECK(same(remote.first(64), message));
  CHECK(remote.from(64).is_blank());
}

TEST_CASE_METHOD(Failing, "A send gives up after its RNR retries") {
  connect({.rnr_retries = static_cast<uint8_t>(GENERATE(0, 3)), .rnr_timer = 1});
  a.post_list({wr::send({}).id(1), wr::write(here.random(8), remote).id(2)});
  CHECK(a.sent() == failed(IBV_WC_RNR_RETRY_EXC_ERR, 1));
  CHECK(a.sent() == flushed(2));
  CHECK(remote.is_blank());
  CHECK(b.state() == IBV_QPS_RTS);
}

TEST_CASE_METHOD(Failing, "RNR retries are as far apart as the responder asks") {
  using namespace std::chrono_literals;
  connect({.rnr_retries = 2, .rnr_timer = 1}, {.rnr_timer = 20});
  const auto start = std::chrono::steady_clock::now();
  CHECK(a.perform(wr::send({})) == failed(IBV_WC_RNR_RETRY_EXC_ERR));
  // Code 20 is 10.24 ms. A timer may count in ticks of up to 10 ms, and lose part of the first.
  CHECK(std::chrono::steady_clock::now() - start >= 10ms);
}

TEST_CASE_METHOD(Failing, "A request to a QP that does not answer gives up after its retries") {
  const auto opcode = GENERATE(IBV_WR_SEND, IBV_WR_RDMA_WRITE);
  connect({.timeout = 10, .retries = 1});
  SECTION("destroyed") {
    REQUIRE(there.destroy(b.qp) == 0);
  }
  SECTION("reset") {
    b.move(IBV_QPS_RESET);
  }
  SECTION("in error") {
    b.move(IBV_QPS_ERR);
  }
  a.post(wr::any(opcode, here.random(64), remote).id(1));
  CHECK(a.sent() == failed(IBV_WC_RETRY_EXC_ERR, 1));
  CHECK(a.reaches(IBV_QPS_ERR));
  CHECK(remote.is_blank());
}

TEST_CASE("A request to a process that was killed gives up after its retries") {
  Peer victim;
  Host here;
  Host there{&victim};
  Endpoint a{here, {.timeout = 14, .retries = 2}};
  Endpoint b{there};
  join(a, b);
  const Buffer message = here.random(64);
  const Buffer target = there.blank(64);
  REQUIRE(delivers(a, b));
  victim.kill();
  a.post(wr::any(GENERATE(IBV_WR_SEND, IBV_WR_RDMA_WRITE), message, target));
  CHECK(a.sent() == failed(IBV_WC_RETRY_EXC_ERR));
}

TEST_CASE_METHOD(Failing, "UC drops a write that it may not do, and goes on") {
  connect({.type = IBV_QPT_UC});
  const Buffer forbidden[] = {remote.with_wrong_key(), remote.from(remote.length - 100),
                              there.registered(remote, IBV_ACCESS_LOCAL_WRITE)};
  CHECK(a.perform(wr::write(here.random(3000), forbidden[GENERATE(0, 1, 2)])) == done());
  CHECK(delivers(a, b));
  CHECK(remote.is_blank());
  CHECK(there.has_no_event());
}

TEST_CASE_METHOD(Failing, "UC and UD drop a send that finds no receive, and go on") {
  connect({.type = each_unreliable_transport()});
  CHECK(a.perform(wr::send(here.random(64))) == done());
  // Nothing tells when a message has been dropped, but one sent later on the same path cannot
  // overtake it.
  Endpoint witness_a{here};
  Endpoint witness_b{there};
  join(witness_a, witness_b);
  REQUIRE(delivers(witness_a, witness_b));
  CHECK(b.receives_nothing());
  CHECK(delivers(a, b));
}

TEST_CASE_METHOD(Failing, "UC and UD do not notice that the receiver is gone") {
  connect({.type = each_unreliable_transport()});
  REQUIRE(there.destroy(b.qp) == 0);
  CHECK(a.perform(wr::send(here.random(64))) == done());
  CHECK(a.state() == IBV_QPS_RTS);
}

TEST_CASE_METHOD(Failing, "A list is posted up to the request that is refused") {
  connect();
  const Buffer message = here.random(4096);
  const Request good = wr::write(message.first(8), remote);
  Request bad = wr::write(message.first(8), remote.from(8));
  SECTION("too many elements") {
    bad = wr::write(pieces(message, a.granted.max_send_sge + 1, 1), remote.from(8));
  }
  SECTION("too much inline data") {
    const uint32_t half = a.granted.max_inline_data / 2 + 1;
    bad = wr::write(pieces(message, 2, half), remote.from(8)).with(IBV_SEND_INLINE);
  }
  CHECK(a.try_post_list({good.id(1), bad, good.id(2)}) == Refusal{EINVAL, 1});
  CHECK(a.sent() == done(1));
  CHECK(a.perform(good.id(3)) == done(3));
  CHECK(remote.from(8).is_blank());
}

TEST_CASE_METHOD(Failing, "Inline lengths that wrap 32 bits are refused, and harm no other entry") {
  SKIP_ON_RXE("adds the lengths in 32 bits, and overruns its queue");
  connect();
  const Buffer message = here.random(32);
  a.post(wr::send(message).with(IBV_SEND_INLINE).id(1));
  const Buffers wrapping{message, message.first(UINT32_MAX - 15)};
  CHECK(a.try_post(wr::send(wrapping).with(IBV_SEND_INLINE)) == EINVAL);
  const Buffer sink = b.expect(32);
  CHECK(a.sent() == done(1));
  CHECK(b.received() == done());
  CHECK(same(sink, message));
  CHECK(delivers(a, b));
}

TEST_CASE_METHOD(Failing, "An operation that the transport lacks is refused") {
  SKIP_ON_RXE("does not check opcodes when posting");
  connect({.type = each_transport()});
  const Buffer local = here.blank(8);
  std::vector<ibv_wr_opcode> lacking{IBV_WR_TSO, IBV_WR_DRIVER1};
  if (a.options.type == IBV_QPT_UD) {
    lacking.insert(lacking.end(), {IBV_WR_LOCAL_INV, IBV_WR_SEND_WITH_INV});
  }
  for (const ibv_wr_opcode opcode : lacking) {
    CAPTURE(opcode);
    CHECK(a.try_post(wr::any(opcode, local, remote)) == EINVAL);
  }
  CHECK(delivers(a, b));
}

TEST_CASE_METHOD(Failing, "A one-sided operation that the transport lacks fails in its turn") {
  SKIP_ON_RXE("reports other statuses");
  connect({.type = each_unreliable_transport()});
  const Buffer local = here.random(8);
  std::vector lacking{IBV_WR_RDMA_READ, IBV_WR_ATOMIC_CMP_AND_SWP, IBV_WR_ATOMIC_FETCH_AND_ADD};
  if (a.options.type == IBV_QPT_UD) {
    lacking.insert(lacking.end(), {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM});
  }
  for (const ibv_wr_opcode opcode : lacking) {
    CAPTURE(opcode);
    a.post_list({wr::any(opcode, local, remote).id(1).unsignalled(), wr::send(local).id(2)});
    CHECK(a.sent() == failed(IBV_WC_LOC_QP_OP_ERR, 1));
    CHECK(a.sent() == flushed(2));
    REQUIRE(a.state() == IBV_QPS_SQE);
    a.move(IBV_QPS_RTS);
  }
  CHECK(delivers(a, b));
  CHECK(remote.is_blank());
}

TEST_CASE_METHOD(Failing, "A read or an atomic cannot be inline") {
  SKIP_ON_RXE("accepts the flag");
  connect();
  const auto opcode = GENERATE(IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD);
  CHECK(a.try_post(wr::any(opcode, here.blank(8), remote).with(IBV_SEND_INLINE)) == EINVAL);
  CHECK(delivers(a, b));
}

TEST_CASE_METHOD(Failing, "A receive with too many elements is refused") {
  connect();
  CHECK(b.try_receive(pieces(remote, b.granted.max_recv_sge + 1, 8)) == EINVAL);
  CHECK(delivers(a, b));
}

}  // namespace
}  // namespace ndv::test

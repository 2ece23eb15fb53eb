// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// QP states, the transitions between them, and what may be posted in each.
#include <cstring>

#include "tests/verbs/suite.hpp"

namespace ndv::test {
namespace {

bool is_legal(ibv_qp_state from, ibv_qp_state to) {
  switch (to) {
    case IBV_QPS_RESET:
      return true;
    case IBV_QPS_INIT:
      return from == IBV_QPS_RESET || from == IBV_QPS_INIT;
    case IBV_QPS_RTR:
      return from == IBV_QPS_INIT;
    case IBV_QPS_RTS:
      return from >= IBV_QPS_RTR && from <= IBV_QPS_SQE;
    case IBV_QPS_SQD:
      return from == IBV_QPS_RTS || from == IBV_QPS_SQD;
    case IBV_QPS_ERR:
      return from != IBV_QPS_RESET;
    default:
      return false;
  }
}

struct Moving : Single {
  // Brings a QP that is aimed at itself to any state.
  void enter(ibv_qp_state state) {
    self.move(IBV_QPS_RESET);
    self.advance(std::min(state, IBV_QPS_RTS));
    if (state == IBV_QPS_SQE) {
      self.perform(wr::send(memory.with_wrong_key()));
    } else if (state > IBV_QPS_RTS) {
      self.move(state);
    }
    REQUIRE(self.reaches(state));
  }

  void open(ibv_qp_type type) {
    self = Endpoint{host, {.type = type}};
    self.aim_at(self);
  }

  void check_transitions_from(ibv_qp_state from) {
    enter(from);
    for (int next = IBV_QPS_RESET; next <= IBV_QPS_ERR; ++next) {
      const auto to = static_cast<ibv_qp_state>(next);
      CAPTURE(from, to);
      const int mask = from < to ? required_attributes(self.options.type, to) : 0;
      CHECK(self.try_move(to, mask) == (is_legal(from, to) ? 0 : EINVAL));
      CHECK(self.state() == (is_legal(from, to) ? to : from));
      if (self.state() != from) {
        enter(from);
      }
    }
  }

  Endpoint self;
  Buffer memory = host.blank(64);
};

TEST_CASE_METHOD(Moving, "Legal transitions succeed, and the others change nothing") {
  SKIP_ON_RXE("on Linux 6.12 cannot leave SQD");
  open(each_transport());
  for (const auto from : {IBV_QPS_RESET, IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS, IBV_QPS_ERR}) {
    check_transitions_from(from);
  }
}

TEST_CASE_METHOD(Moving, "SQD and SQE have their legal transitions") {
  SKIP_ON_RXE("has no SQE state");
  open(each_transport());
  check_transitions_from(IBV_QPS_SQD);
  if (self.options.type != IBV_QPT_RC) {
    check_transitions_from(IBV_QPS_SQE);
  }
}

TEST_CASE_METHOD(Moving, "A transition takes its required attributes, and no foreign ones") {
  open(each_transport());
  for (const ibv_qp_state to : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
    const int required = required_attributes(self.options.type, to);
    for (int bit = 1; bit <= required; bit <<= 1) {
      CAPTURE(to, bit);
      CHECK(((required & bit) == 0 || self.try_move(to, required & ~bit) == EINVAL));
    }
    CHECK(self.try_move(to, required | (to == IBV_QPS_RTS ? IBV_QP_RQ_PSN : IBV_QP_SQ_PSN)) ==
          EINVAL);
    REQUIRE(self.state() == to - 1);
    self.move(to, required);
  }
  CHECK(delivers(self, self));
}

TEST_CASE_METHOD(Moving, "An attribute out of range is refused, and changes nothing") {
  SKIP_ON_RXE("leaves several attributes unchecked");
  struct Fault {
    const char* name;
    ibv_qp_state on_the_way_to;
    void (*spoil)(ibv_qp_attr&);
  };
  const Fault faults[] = {
      {"port", IBV_QPS_INIT, [](ibv_qp_attr& attr) { attr.port_num = 2; }},
      {"P_Key index", IBV_QPS_INIT, [](ibv_qp_attr& attr) { attr.pkey_index = 1; }},
      {"no MTU", IBV_QPS_RTR, [](ibv_qp_attr& attr) { memset(&attr.path_mtu, 0, 4); }},
      {"MTU", IBV_QPS_RTR, [](ibv_qp_attr& attr) { attr.path_mtu = static_cast<ibv_mtu>(6); }},
      {"no GRH", IBV_QPS_RTR, [](ibv_qp_attr& attr) { attr.ah_attr.is_global = 0; }},
      {"path's port", IBV_QPS_RTR, [](ibv_qp_attr& attr) { attr.ah_attr.port_num = 2; }},
      {"responder reads", IBV_QPS_RTR, [](ibv_qp_attr& attr) { attr.max_dest_rd_atomic = 17; }},
      {"RNR timer", IBV_QPS_RTR, [](ibv_qp_attr& attr) { attr.min_rnr_timer = 32; }},
      {"reads", IBV_QPS_RTS, [](ibv_qp_attr& attr) { attr.max_rd_atomic = 17; }},
      {"timeout", IBV_QPS_RTS, [](ibv_qp_attr& attr) { attr.timeout = 32; }},
      {"retries", IBV_QPS_RTS, [](ibv_qp_attr& attr) { attr.retry_cnt = 8; }},
      {"RNR retries", IBV_QPS_RTS, [](ibv_qp_attr& attr) { attr.rnr_retry = 8; }},
  };
  open(IBV_QPT_RC);
  for (const Fault& fault : faults) {
    CAPTURE(fault.name);
    const auto before = static_cast<ibv_qp_state>(fault.on_the_way_to - 1);
    self.advance(before);
    Endpoint spoilt = self;
    fault.spoil(spoilt.attributes);
    CHECK(spoilt.try_move(fault.on_the_way_to,
                          required_attributes(IBV_QPT_RC, fault.on_the_way_to)) == EINVAL);
    REQUIRE(self.state() == before);
  }
  self.advance();
  CHECK(delivers(self, self));
}

TEST_CASE_METHOD(Moving, "A path from an empty GID slot is refused") {
  open(IBV_QPT_RC);
  self.advance(IBV_QPS_INIT);
  self.attributes.ah_attr.grh.sgid_index = device().gids.back().gid_index + 1;
  CHECK(self.try_move(IBV_QPS_RTR, required_attributes(IBV_QPT_RC, IBV_QPS_RTR)) == ENODATA);
  CHECK(self.state() == IBV_QPS_INIT);
}

TEST_CASE_METHOD(Moving, "A receive cannot be posted in RESET") {
  SKIP_ON_RXE("does not set bad_wr");
  open(each_transport());
  CHECK(self.try_receive(memory) == EINVAL);
  enter(IBV_QPS_RTS);
  enter(IBV_QPS_RESET);
  CHECK(self.try_receive(memory) == EINVAL);
}

TEST_CASE_METHOD(Moving, "A send cannot be posted before RTS") {
  SKIP_ON_RXE("does not set bad_wr, and sends the request later");
  open(each_transport());
  for (const ibv_qp_state state : {IBV_QPS_RESET, IBV_QPS_INIT, IBV_QPS_RTR}) {
    self.advance(state);
    CHECK(self.try_post(wr::send(memory)) == EINVAL);
  }
  self.advance();
  CHECK(delivers(self, self));
}

TEST_CASE_METHOD(Single, "A query with every mask bit returns what was set") {
  ibv_srq* srq = host.create_srq(4);
  Endpoint self{host,
                {.signal_all = true,
                 .srq = srq,
                 .mtu = IBV_MTU_512,
                 .access = IBV_ACCESS_REMOTE_READ,
                 .timeout = 17,
                 .retries = 5,
                 .rnr_retries = 4,
                 .rnr_timer = 9,
                 .reads = 4,
                 .responder_reads = 8}};
  self.aim_at(self);
  self.attributes.rq_psn = 0x123456;
  self.attributes.sq_psn = 0x654321;
  self.attributes.ah_attr.grh.traffic_class = 0x20;
  self.advance();
  ibv_qp_attr current{};
  ibv_qp_init_attr initial{};
  REQUIRE(ibv_query_qp(self.qp, &current, (IBV_QP_DEST_QPN << 1) - 1, &initial) == 0);
  CHECK(current.qp_state == IBV_QPS_RTS);
  CHECK(current.path_mtu == IBV_MTU_512);
  CHECK(current.rq_psn == 0x123456);
  CHECK(current.sq_psn == 0x654321);
  CHECK(current.dest_qp_num == self.qpn);
  CHECK(current.qp_access_flags == IBV_ACCESS_REMOTE_READ);
  CHECK(std::vector<int>{current.port_num, current.timeout, current.retry_cnt, current.rnr_retry,
                         current.min_rnr_timer, current.max_rd_atomic,
                         current.max_dest_rd_atomic} == std::vector<int>{1, 17, 5, 4, 9, 4, 8});
  const ibv_global_route& path = current.ah_attr.grh;
  CHECK(current.ah_attr.is_global == 1);
  CHECK(memcmp(path.dgid.raw, self.attributes.ah_attr.grh.dgid.raw, sizeof(path.dgid.raw)) == 0);
  CHECK(path.sgid_index == self.options.gid_index);
  CHECK(path.traffic_class == 0x20);
  // rxe on Linux 6.1 grants one depth and reports another.
  CHECK((device().is_rxe || current.cap.max_send_wr == self.granted.max_send_wr));
  CHECK(initial.cap.max_send_sge == self.granted.max_send_sge);
  CHECK(initial.cap.max_inline_data == self.granted.max_inline_data);
  CHECK((initial.send_cq == self.send_cq && initial.recv_cq == self.recv_cq && initial.srq == srq));
  CHECK(initial.qp_type == IBV_QPT_RC);
  CHECK(initial.sq_sig_all == 1);
}

TEST_CASE_METHOD(Pair, "A transition may name the state that it starts from") {
  SKIP_ON_RXE("believes whatever state it is told");
  connect();
  a.attributes.cur_qp_state = IBV_QPS_SQD;
  CHECK(a.try_move(IBV_QPS_RTS, IBV_QP_CUR_STATE) == EINVAL);
  a.attributes.cur_qp_state = IBV_QPS_RTS;
  CHECK(a.try_move(IBV_QPS_RTS, IBV_QP_CUR_STATE) == 0);
  CHECK(delivers(a, b));
}

TEST_CASE_METHOD(Pair, "A QP in RTR answers requests") {
  open({.type = each_transport()});
  a.advance();
  b.advance(IBV_QPS_RTR);
  CHECK(delivers(a, b));
  CHECK(b.state() == IBV_QPS_RTR);
}

TEST_CASE_METHOD(Pair, "The first request to a QP in RTR raises one event") {
  SKIP_ON_RXE("has no such event");
  open({.type = each_connected_transport()});
  a.advance();
  b.advance(IBV_QPS_RTR);
  CHECK(there.has_no_event());
  REQUIRE(a.perform(wr::write(here.random(8), there.blank(8))) == done());
  CHECK(there.next_event() == b.event(IBV_EVENT_COMM_EST));
  REQUIRE(delivers(a, b));
  CHECK(there.has_no_event());
}

TEST_CASE_METHOD(Pair, "Access rights can be withdrawn in RTS") {
  connect();
  const Buffer target = there.blank(8);
  REQUIRE(a.perform(wr::write(here.random(8), target)) == done());
  target.erase();
  b.attributes.qp_access_flags = IBV_ACCESS_REMOTE_READ;
  REQUIRE(b.try_modify(IBV_QP_ACCESS_FLAGS) == 0);
  CHECK(a.perform(wr::write(here.random(8), target)) == failed(IBV_WC_REM_INV_REQ_ERR));
  CHECK(target.is_blank());
}

TEST_CASE_METHOD(Pair, "Entering the error state flushes both queues in order") {
  connect();
  for (uint64_t id = 0; id < 3; ++id) {
    b.expect(8, id);
    b.post(wr::send({}).id(id).unsignalled());
  }
  b.move(IBV_QPS_ERR);
  for (uint64_t id = 0; id < 3; ++id) {
    for (const Completion& completion : {b.sent(), b.received()}) {
      CHECK(completion == flushed(id));
      CHECK(completion.qp_num == b.qpn);
    }
  }
  CHECK((b.sends_nothing() && b.receives_nothing()));
  CHECK(there.has_no_event());
}

TEST_CASE_METHOD(Pair, "Requests posted in the error state are flushed") {
  SKIP_ON_RXE("does not flush a receive posted from user space");
  connect({.type = each_transport(), .depth = 2});
  b.move(IBV_QPS_ERR);
  for (uint64_t id = 0; id < 10; ++id) {
    b.receive({}, id);
    REQUIRE(b.received() == flushed(id));
    REQUIRE(b.perform(wr::send({}).id(id).unsignalled()) == flushed(id));
  }
}

TEST_CASE_METHOD(Pair, "A reset discards requests without completing them") {
  connect();
  const Buffer stale = a.expect(100, 1);
  a.post(wr::send({}).id(2));
  a.move(IBV_QPS_RESET);
  CHECK((a.sends_nothing() && a.receives_nothing()));
  rejoin(a, b);
  CHECK(delivers(a, b));
  CHECK(delivers(b, a));
  CHECK(stale.is_blank());
}

TEST_CASE_METHOD(Pair, "A QP can be used again and again after errors, with other peers") {
  connect({.type = each_connected_transport(), .depth = 2});
  for (int round = 0; round < 5; ++round) {
    Endpoint other{there, b.options};
    a.move(IBV_QPS_RESET);
    join(a, other);
    REQUIRE(delivers(a, other));
    REQUIRE(delivers(other, a));
    a.receive({}, 7);
    a.move(IBV_QPS_ERR);
    REQUIRE(a.received() == flushed(7));
  }
}

TEST_CASE_METHOD(Pair, "A QP in SQD holds new sends back, but still receives") {
  SKIP_ON_RXE("does not resume sending");
  connect({.type = each_transport()});
  a.attributes.en_sqd_async_notify = 1;
  a.move(IBV_QPS_SQD, IBV_QP_EN_SQD_ASYNC_NOTIFY);
  CHECK(here.next_event() == a.event(IBV_EVENT_SQ_DRAINED));
  CHECK(a.query().sq_draining == 0);
  const Buffer message = here.random(64);
  const Buffer sink = b.expect(64);
  a.post(wr::send(message));
  CHECK(delivers(b, a));
  CHECK((a.sends_nothing() && sink.is_blank()));
  a.move(IBV_QPS_RTS);
  CHECK(a.sent() == done());
  CHECK(b.received() == done());
  CHECK(same(sink, message));
}

TEST_CASE_METHOD(Pair, "A QP in SQD is drained once the send it has begun completes") {
  SKIP_ON_RXE("reports it drained at once");
  connect();
  a.post(wr::send({}).id(1));
  settle();
  a.attributes.en_sqd_async_notify = 1;
  a.move(IBV_QPS_SQD, IBV_QP_EN_SQD_ASYNC_NOTIFY);
  CHECK(here.has_no_event());
  CHECK(a.query().sq_draining == 1);
  b.receive({});
  CHECK(here.next_event() == a.event(IBV_EVENT_SQ_DRAINED));
  CHECK(a.sent() == done(1));
  CHECK(a.query().sq_draining == 0);
}

TEST_CASE_METHOD(Pair, "Attributes can be changed in SQD, which raises no event unasked") {
  SKIP_ON_RXE("raises the event regardless");
  connect();
  a.move(IBV_QPS_SQD);
  CHECK(here.has_no_event());
  a.attributes.rnr_retry = 0;
  a.move(IBV_QPS_SQD, IBV_QP_RNR_RETRY);
  a.move(IBV_QPS_RTS);
  CHECK(a.perform(wr::send({})) == failed(IBV_WC_RNR_RETRY_EXC_ERR));
}

TEST_CASE_METHOD(Pair, "A send error on UC or UD stops the send queue alone, until RTS") {
  SKIP_ON_RXE("has no SQE state");
  connect({.type = each_unreliable_transport()});
  const Buffer message = here.random(64);
  a.post_list({wr::send(message.with_wrong_key()).id(1), wr::send(message).id(2)});
  CHECK(a.sent() == failed(IBV_WC_LOC_PROT_ERR, 1));
  CHECK(a.sent() == flushed(2));
  CHECK(a.state() == IBV_QPS_SQE);
  CHECK(a.perform(wr::send(message).id(3)) == flushed(3));
  CHECK(delivers(b, a));
  a.move(IBV_QPS_RTS);
  CHECK(delivers(a, b));
}

}  // namespace
}  // namespace ndv::test

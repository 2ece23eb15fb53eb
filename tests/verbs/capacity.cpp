// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Every limit can be reached, and one more is refused. Cases tagged [heavy] take minutes in an
// emulated guest.
#include "tests/verbs/suite.hpp"

namespace ndv::test {
namespace {

const ibv_device_attr& limits() {
  return device().limits;
}

// `create` succeeds `count` times, is then refused, and succeeds again once there is room.
template <class Create>
void check_count(Host& host, int count, Create create) {
  const void* last = nullptr;
  for (int i = 0; i < count; ++i) {
    last = host.try_create(create);
    if (last == nullptr) {
      FAIL("object " << i << " of " << count << " was refused with errno " << errno);
    }
  }
  CHECK(host.refusal(create) == ENOMEM);
  REQUIRE(host.destroy(last) == 0);
  CHECK(host.refusal(create) == 0);
}

TEST_CASE("The limits are the documented ones") {
  SKIP_ON_RXE("has limits of its own");
  for (const int count :
       {limits().max_qp, limits().max_cq, limits().max_pd, limits().max_mr, limits().max_ah}) {
    CHECK(count == 65536);
  }
  CHECK(limits().max_mw == 32768);
  CHECK(limits().max_srq == 16384);
  CHECK(limits().max_qp_wr == 16384);
  CHECK(limits().max_srq_wr == 32767);
  CHECK(limits().max_cqe == 1 << 20);
  for (const int sges : {limits().max_sge, limits().max_sge_rd, limits().max_srq_sge}) {
    CHECK(sges == 32);
  }
  CHECK(limits().max_qp_rd_atom == 16);
  CHECK(limits().max_qp_init_rd_atom == 16);
  CHECK(limits().max_res_rd_atom == 16 * 65536);
  CHECK(limits().max_mr_size == uint64_t{1} << 40);
  CHECK(limits().max_mcast_grp == 1024);
  CHECK(limits().max_mcast_qp_attach == 64);
  CHECK(limits().max_total_mcast_qp_attach == 1024 * 64);
  CHECK(device().port.max_msg_sz == 1U << 30);
}

TEST_CASE_METHOD(Single, "The capability flags are those that this suite proves") {
  SKIP_ON_RXE("has flags of its own");
  constexpr unsigned proven = IBV_DEVICE_RC_RNR_NAK_GEN | IBV_DEVICE_SRQ_RESIZE |
                              IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_MGT_EXTENSIONS |
                              IBV_DEVICE_MEM_WINDOW_TYPE_2B | IBV_DEVICE_SYS_IMAGE_GUID |
                              IBV_DEVICE_BAD_QKEY_CNTR | IBV_DEVICE_CURR_QP_STATE_MOD;
  CHECK(limits().device_cap_flags == proven);
  CHECK(limits().sys_image_guid != 0);
  CHECK(limits().atomic_cap != IBV_ATOMIC_NONE);
}

TEST_CASE_METHOD(Single, "A queue beyond a limit is refused") {
  SKIP_ON_RXE("has limits of its own");
  const uint32_t depth = limits().max_qp_wr;
  const uint32_t sges = limits().max_sge;
  ibv_qp_init_attr qp = minimal_qp(host.create_cq(1));
  for (const ibv_qp_cap& cap : std::vector<ibv_qp_cap>{{depth + 1, 1, 1, 1, 0},
                                                       {1, depth + 1, 1, 1, 0},
                                                       {1, 1, sges + 1, 1, 0},
                                                       {1, 1, 1, sges + 1, 0},
                                                       {1, 1, 1, 1, 513},
                                                       {UINT32_MAX, 1, 1, 1, 0},
                                                       {1, 1, 1, 1, UINT32_MAX}}) {
    qp.cap = cap;
    CHECK(host.refusal([&] { return ibv_create_qp(host.pd, &qp); }) == EINVAL);
  }
  const uint32_t srq_depth = limits().max_srq_wr;
  for (const ibv_srq_attr& attr : std::vector<ibv_srq_attr>{
           {0, 1, 0}, {srq_depth + 1, 1, 0}, {1, sges + 1, 0}, {UINT32_MAX, 1, 0}}) {
    ibv_srq_init_attr srq{nullptr, attr};
    CHECK(host.refusal([&] { return ibv_create_srq(host.pd, &srq); }) == EINVAL);
  }
  CHECK(host.refusal([&] {
    return ibv_create_cq(host.context, limits().max_cqe + 1, nullptr, nullptr, 0);
  }) == EINVAL);
  void* start = host.unregistered(8).pointer();
  CHECK(host.refusal([&] { return ibv_reg_mr(host.pd, start, limits().max_mr_size + 1, 0); }) ==
        EINVAL);
}

TEST_CASE_METHOD(Single, "What a QP was granted can be asked for again") {
  const uint32_t sges = GENERATE(0, 1, 5, 32);
  const Endpoint first{
      host, {.type = each_transport(), .depth = 3, .sges = sges, .max_inline = 16 * sges}};
  CHECK(std::min(first.granted.max_send_wr, first.granted.max_recv_wr) >= 3);
  CHECK(std::min(first.granted.max_send_sge, first.granted.max_recv_sge) >= sges);
  CHECK(first.granted.max_inline_data >= 16 * sges);
  ibv_qp_init_attr again = minimal_qp(first.send_cq);
  again.qp_type = first.options.type;
  again.cap = first.granted;
  CHECK(host.refusal([&] { return ibv_create_qp(host.pd, &again); }) == 0);
}

TEST_CASE_METHOD(Pair, "A QP may have only a send queue, or only a receive queue") {
  a = Endpoint{here, {.recv_depth = 0}};
  b = Endpoint{there, {.depth = 0, .recv_depth = 1}};
  join(a, b);
  CHECK(delivers(a, b));
}

// Fills both queues to what was granted, and drains them.
void fill_and_drain(const Endpoint& sender, const Endpoint& receiver, const Buffer& sink) {
  const uint32_t depth = sender.granted.max_send_wr;
  for (uint64_t id = 0; id < depth; ++id) {
    sender.post(wr::send({}).id(id));
  }
  CHECK(sender.try_post(wr::send({})) == ENOMEM);
  for (uint64_t id = 0; id < depth; ++id) {
    receiver.receive(sink, id);
    REQUIRE((sender.sent() == done(id) && receiver.received() == done(id)));
  }
  const uint32_t room = receiver.granted.max_recv_wr;
  for (uint64_t id = 0; id < room; ++id) {
    receiver.receive(sink, id);
  }
  CHECK(receiver.try_receive(sink) == ENOMEM);
  for (uint64_t id = 0; id < room; ++id) {
    REQUIRE((sender.perform(wr::send({})) == done() && receiver.received() == done(id)));
  }
}

TEST_CASE_METHOD(Pair, "Shallow queues hold as many requests as they say, across the wrap") {
  SKIP_ON_RXE("on Linux 6.1 holds more than it says");
  connect({.depth = static_cast<uint32_t>(GENERATE(1, 2, 3)), .rnr_timer = 1});
  const Buffer sink = there.blank(8);
  for (int round = 0; round < 4; ++round) {
    fill_and_drain(a, b, sink);
    REQUIRE(delivers(a, b));
  }
}

TEST_CASE_METHOD(Single, "The deepest queues can be filled", "[heavy]") {
  const uint32_t depth = limits().max_qp_wr;
  Endpoint self{host, {.depth = depth}};
  join(self, self);
  for (uint64_t id = 0; id < depth; ++id) {
    self.receive({}, id);
  }
  CHECK(self.try_receive({}) == ENOMEM);
  std::vector<Request> requests(depth + 1, wr::send({}));
  CHECK(self.try_post_list(requests) == Endpoint::Refusal{ENOMEM, depth});
  uint64_t id = 0;
  while (id < depth && self.sent() == done() && self.received() == done(id)) {
    ++id;
  }
  CHECK(id == depth);
}

TEST_CASE_METHOD(Single, "The deepest SRQ can be filled", "[heavy]") {
  const uint64_t depth = limits().max_srq_wr;
  Endpoint self{host, {.srq = host.create_srq(depth)}};
  join(self, self);
  for (uint64_t id = 0; id < depth; ++id) {
    self.receive({}, id);
  }
  CHECK(self.try_receive({}) == ENOMEM);
  uint64_t id = 0;
  while (id < depth && self.perform(wr::send({})) == done() && self.received() == done(id)) {
    ++id;
  }
  CHECK(id == depth);
}

TEST_CASE_METHOD(Single, "The largest CQ can be filled", "[heavy]") {
  const uint64_t entries = limits().max_cqe;
  const uint32_t depth = limits().max_qp_wr;
  ibv_cq* cq = host.create_cq(limits().max_cqe);
  for (uint64_t id = 0; id < entries;) {
    Endpoint flushing{host, {.depth = 1, .recv_depth = depth, .sges = 1, .recv_cq = cq}};
    flushing.advance(IBV_QPS_INIT);
    do {
      ibv_recv_wr request{id++, nullptr, nullptr, 0};
      ibv_recv_wr* bad = nullptr;
      must(ibv_post_recv(flushing.qp, &request, &bad), "ibv_post_recv");
    } while (id % depth != 0);
    flushing.move(IBV_QPS_ERR);
  }
  CHECK(host.has_no_event());
  uint64_t seen = 0;
  while (seen < entries && host.next_completion(cq).status == IBV_WC_WR_FLUSH_ERR) {
    ++seen;
  }
  CHECK(seen == entries);
  CHECK(host.stays_empty(cq));
}

TEST_CASE_METHOD(Single, "A CQ of the size that Ceph asks for can be made") {
  CHECK(host.create_cq(30000)->cqe >= 30000);
}

TEST_CASE_METHOD(Pair, "Requests may have 32 elements, or 512 bytes inline") {
  SKIP_ON_RXE("allows an SRQ only 27");
  const ibv_qp_type type = each_transport();
  ibv_srq* srq = GENERATE(false, true) ? there.create_srq(4, 32) : nullptr;
  connect({.type = type, .sges = 32, .max_inline = 512}, {.type = type, .sges = 32, .srq = srq});
  const Buffers message = pieces(here.random(1024), 32, 16);
  const Buffer memory = there.blank(1280);
  for (const unsigned flags : {0U, unsigned{IBV_SEND_INLINE}}) {
    memory.erase();
    Buffers sink = pieces(memory, 32, 20);
    b.receive(sink);
    REQUIRE(a.perform(wr::send(message).with(flags)) == done());
    REQUIRE(b.received().byte_len == b.header() + 512);
    sink.erase(sink.begin(), sink.begin() + b.header() / 20);
    sink.resize(26);
    sink.back().length = 12;
    CHECK(same(sink, message));
  }
  if (type == IBV_QPT_RC) {
    REQUIRE(a.perform(wr::read(message, memory)) == done());
    CHECK(same(message, memory.first(512)));
  }
}

TEST_CASE_METHOD(Pair, "A message may be 1 GiB long, and no longer", "[heavy]") {
  SKIP_ON_RXE("has limits of its own");
  connect({.sges = 32});
  const uint32_t longest = device().port.max_msg_sz;
  const Buffer part = here.random(longest / 32 + 1);
  const Buffer unit = part.first(longest / 32);
  const Buffer target = there.blank(longest + 1);
  const auto holds_units = [&] {
    bool all = target.from(longest).is_blank();
    for (int64_t offset = 0; offset < longest; offset += unit.length) {
      all = all && same(target.slice(offset, unit.length), unit);
    }
    return all;
  };
  Buffers message(32, unit);
  REQUIRE(a.perform(wr::write(message, target)) == done());
  CHECK(holds_units());
  unit.randomize();
  b.receive(target);
  REQUIRE(a.perform(wr::send(message)) == done());
  CHECK(b.received().byte_len == longest);
  CHECK(holds_units());
  target.slice(longest - unit.length, unit.length).randomize();
  CHECK(a.perform(wr::read(message, target)).byte_len == longest);
  CHECK(same(unit, target.slice(longest - unit.length, unit.length)));
  message.back() = part;
  CHECK(a.perform(wr::write(message, target)) == failed(IBV_WC_LOC_LEN_ERR));
  CHECK(target.from(longest).is_blank());
}

TEST_CASE_METHOD(Single, "Each kind of object can be made up to its limit", "[heavy]") {
  SKIP_ON_RXE("has limits of its own");
  SECTION("domains") {
    check_count(host, limits().max_pd - 1, [&] { return ibv_alloc_pd(host.context); });
  }
  SECTION("regions") {
    void* start = host.unregistered(8).pointer();
    check_count(host, limits().max_mr, [&] { return ibv_reg_mr(host.pd, start, 8, 0); });
  }
  SECTION("windows") {
    check_count(host, limits().max_mw, [&] { return ibv_alloc_mw(host.pd, IBV_MW_TYPE_1); });
  }
  SECTION("address handles") {
    ibv_ah_attr path = route(device().ipv4_gid_index, multicast_group(0));
    check_count(host, limits().max_ah, [&] { return ibv_create_ah(host.pd, &path); });
  }
  SECTION("CQs") {
    check_count(host, limits().max_cq,
                [&] { return ibv_create_cq(host.context, 1, nullptr, nullptr, 0); });
  }
  SECTION("SRQs") {
    ibv_srq_init_attr request{nullptr, {1, 1, 0}};
    check_count(host, limits().max_srq, [&] { return ibv_create_srq(host.pd, &request); });
  }
  SECTION("QPs") {
    Endpoint first{host};
    ibv_qp_init_attr request = minimal_qp(first.send_cq);
    check_count(host, limits().max_qp - 1, [&] { return ibv_create_qp(host.pd, &request); });
    join(first, first);
    CHECK(delivers(first, first));
  }
}

TEST_CASE_METHOD(Single, "Multicast groups can be made and filled up to their limits", "[heavy]") {
  SKIP_ON_RXE("has limits of its own");
  const int groups = limits().max_mcast_grp;
  ibv_cq* cq = host.create_cq(1);
  const Options options{.type = IBV_QPT_UD, .send_cq = cq, .recv_cq = cq};
  std::vector<Endpoint> members;
  int errors = 0;
  for (int i = 0; i < limits().max_mcast_qp_attach; ++i) {
    const Endpoint& member = members.emplace_back(host, options);
    for (int group = 0; group < groups; ++group) {
      errors += member.try_attach(multicast_group(group));
    }
  }
  CHECK(errors == 0);
  CHECK(members[0].try_attach(multicast_group(groups)) == ENOMEM);
  CHECK(Endpoint{host, options}.try_attach(multicast_group(0)) == ENOMEM);
  for (const Endpoint& member : members) {
    for (int group = 0; group < groups; ++group) {
      errors += member.try_detach(multicast_group(group));
    }
  }
  CHECK(errors == 0);
}

}  // namespace
}  // namespace ndv::test

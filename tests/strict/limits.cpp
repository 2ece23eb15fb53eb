// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Under the limits that CMakeLists.txt gives.
#include <sys/resource.h>

#include "tests/verbs/suite.hpp"

namespace ndv::test {
namespace {

constexpr uint32_t mebibyte = 1 << 20;
const Options within{.depth = 10, .sges = 3, .max_inline = 20, .reads = 2, .responder_reads = 2};

TEST_CASE("The device reports the lowered limits", "[limits]") {
  const ibv_device_attr& limits = device().limits;
  CHECK(limits.max_sge == 3);
  CHECK(limits.max_sge_rd == 3);
  CHECK(limits.max_qp_rd_atom == 2);
  CHECK(limits.max_qp_init_rd_atom == 2);
  CHECK(limits.max_qp_wr == 10);
  CHECK(limits.max_cqe == 100);
  CHECK(limits.max_mr_size == mebibyte);
  CHECK(limits.max_qp == 6);
  CHECK(limits.atomic_cap == IBV_ATOMIC_NONE);
  CHECK(device().port.active_mtu == IBV_MTU_1024);
  rlimit locked{};
  REQUIRE(getrlimit(RLIMIT_MEMLOCK, &locked) == 0);
  CHECK(locked.rlim_cur == std::min<rlim_t>(2 * mebibyte, locked.rlim_max));
}

TEST_CASE_METHOD(Single, "A QP may have each limit, and no more", "[limits]") {
  const std::array fields = {&ibv_qp_cap::max_send_wr, &ibv_qp_cap::max_recv_wr,
                             &ibv_qp_cap::max_send_sge, &ibv_qp_cap::max_recv_sge,
                             &ibv_qp_cap::max_inline_data};
  const ibv_qp_cap most{10, 10, 3, 3, 20};
  ibv_qp_init_attr request = minimal_qp(host.create_cq(1));
  const auto create = [&] { return ibv_create_qp(host.pd, &request); };
  for (const auto field : fields) {
    request.cap = most;
    ++(request.cap.*field);
    CHECK(host.refusal(create) == EINVAL);
  }
  request.cap = most;
  REQUIRE(host.refusal(create) == 0);
  for (const auto field : fields) {
    CHECK(request.cap.*field == most.*field);
  }
}

TEST_CASE_METHOD(Pair, "Posts keep to the limits, though the rings are larger", "[limits]") {
  connect(within);
  const Buffer local = here.random(64);
  const Buffer remote = there.blank(64);
  CHECK(a.try_post(wr::write(local.first(21), remote).with(IBV_SEND_INLINE)) == EINVAL);
  CHECK(a.try_post(wr::write(pieces(local, 4, 4), remote)) == EINVAL);
  CHECK(a.try_receive(pieces(local, 4, 4)) == EINVAL);
  CHECK(a.perform(wr::write(local.first(20), remote).with(IBV_SEND_INLINE)) == done());
  CHECK(a.perform(wr::write(pieces(local, 3, 4), remote)) == done());
  for (int i = 0; i < 10; ++i) {
    a.post(wr::write(local, remote).unsignalled());
    a.receive(local);
  }
  CHECK(a.try_post(wr::write(local, remote)) == ENOMEM);
  CHECK(a.try_receive(local) == ENOMEM);
}

TEST_CASE_METHOD(Single, "A connection keeps to the limits", "[limits]") {
  Endpoint end(host, within);
  end.aim_at(end);
  const auto is_refused = [&](ibv_qp_state state, auto& field, auto value) {
    const auto former = std::exchange(field, value);
    const int error = end.try_move(state, required_attributes(IBV_QPT_RC, state));
    field = former;
    return error == EINVAL;
  };
  end.advance(IBV_QPS_INIT);
  CHECK(is_refused(IBV_QPS_RTR, end.attributes.path_mtu, IBV_MTU_2048));
  CHECK(is_refused(IBV_QPS_RTR, end.attributes.max_dest_rd_atomic, 3));
  end.advance(IBV_QPS_RTR);
  CHECK(is_refused(IBV_QPS_RTS, end.attributes.max_rd_atomic, 3));
  end.advance();
  CHECK(delivers(end, end));
}

TEST_CASE_METHOD(Pair, "A datagram keeps to the lowered MTU", "[limits]") {
  Options options = within;
  options.type = IBV_QPT_UD;
  connect(options);
  CHECK(a.perform(wr::send(here.random(1024))) == done());
  CHECK(a.perform(wr::send(here.random(1025))) == failed(IBV_WC_LOC_LEN_ERR));
}

TEST_CASE_METHOD(Pair, "Without atomics, none can be asked for", "[limits]") {
  Options extended = within;
  extended.send_ops = IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD;
  CHECK_THROWS(Endpoint(here, extended));
  connect(within);
  const Buffer counter = there.blank(8);
  CHECK(a.perform(wr::fetch_add(here.blank(8), counter, 1)) == failed(IBV_WC_LOC_QP_OP_ERR));
  CHECK(counter.is_blank());
  CHECK((b.query().qp_access_flags & IBV_ACCESS_REMOTE_ATOMIC) == 0);
}

TEST_CASE_METHOD(Single, "A CQ keeps to the limit", "[limits]") {
  CHECK(host.refusal([&] { return ibv_create_cq(host.context, 101, nullptr, nullptr, 0); }) ==
        EINVAL);
  CHECK(host.create_cq(100)->cqe == 100);
  ibv_cq* cq = host.create_cq(1);
  CHECK(ibv_resize_cq(cq, 101) == EINVAL);
  REQUIRE(ibv_resize_cq(cq, 99) == 0);
  CHECK(cq->cqe == 100);
}

TEST_CASE_METHOD(Single, "All of a process's contexts share max_qp", "[limits]") {
  Host other;
  ibv_qp_init_attr request = minimal_qp(host.create_cq(1));
  const auto create = [&] { return ibv_create_qp(host.pd, &request); };
  const Endpoint sixth(other, within);
  for (int i = 0; i < 5; ++i) {
    host.create(create);
  }
  CHECK(host.refusal(create) == ENOMEM);
  REQUIRE(other.destroy(sixth.qp) == 0);
  CHECK(host.refusal(create) == 0);
}

TEST_CASE_METHOD(Single, "Regions and rings count as locked memory while they exist", "[limits]") {
  std::vector<char> bytes(mebibyte + 1);
  const auto region = [&](size_t length) {
    return [&, length] { return ibv_reg_mr(host.pd, bytes.data(), length, 0); };
  };
  CHECK(host.refusal(region(mebibyte + 1)) == EINVAL);
  ibv_mr* first = host.create(region(mebibyte));
  CHECK(host.refusal(region(mebibyte)) == ENOMEM);
  REQUIRE(host.destroy(first) == 0);
  host.create(region(mebibyte));

  ibv_srq_init_attr half{nullptr, {16000, 1, 0}};
  const auto ring = [&] { return ibv_create_srq(host.pd, &half); };
  ibv_srq* srq = host.create(ring);
  CHECK(host.refusal(ring) == ENOMEM);
  REQUIRE(host.destroy(srq) == 0);
  CHECK(host.refusal(ring) == 0);
}

}  // namespace
}  // namespace ndv::test

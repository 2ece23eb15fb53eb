// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The device reads the rings that it was given, and trusts nothing in them.
#include <endian.h>

#include <atomic>
#include <random>
#include <thread>

#include "tests/kernel/queues.hpp"
#include "tests/support/catch.hpp"

namespace ndv::test {
namespace {

struct Rings {
  // Another QP on the same CQ, whose records are in the same page.
  void check_bystander() {
    CHECK(bystander.state() == IBV_QPS_RTS);
    bystander.post(transfer.entry());
    REQUIRE(bystander.ring() == 0);
    const ndv_cqe cqe = cq.next();
    CHECK(be32toh(cqe.my_qpn) == bystander.number());
    CHECK(cqe.syndrome == NDV_SUCCESS);
    CHECK(transfer.arrived());
  }

  Session session;
  Transfer transfer{session, 100};
  RawCq cq{session};
  RawQp qp{session, cq};
  RawQp bystander{session, cq};
};

}  // namespace

TEST_CASE_METHOD(Rings, "an entry written by hand moves data, in every slot and across the wrap") {
  for (std::uint32_t count = 0; count < 2 * Session::kQueueDepth + 1; count++) {
    CAPTURE(count);
    std::memcpy(transfer.source.bytes().data(), &count, sizeof(count));
    qp.post(transfer.entry());
    REQUIRE(qp.ring() == 0);
    const ndv_cqe cqe = cq.next();
    REQUIRE((cqe.owner_sr_opcode & ~NDV_CQE_OWNER) == (NDV_CQE_IS_SEND | NDV_WQE_WRITE));
    REQUIRE(be32toh(cqe.my_qpn) == qp.number());
    REQUIRE(be16toh(cqe.wqe_index) == count);
    REQUIRE(transfer.arrived());
  }
  CHECK(cq.empty());
}

TEST_CASE_METHOD(Rings, "a message past the doorbell's budget arrives whole at odd offsets") {
  constexpr std::size_t kSize = 9 << 20;
  constexpr std::size_t kFrom = 5;
  constexpr std::size_t kTo = 1001;
  constexpr std::size_t kLength = kSize - kTo - 1;
  const Uar uar(session);
  const Transfer large(session, kSize);
  qp.post(write_entry(large.source.address() + kFrom, large.source_region,
                      large.target.address() + kTo, large.target_region, kLength));
  REQUIRE(qp.ring() == 0);
  REQUIRE(cq.next().syndrome == NDV_SUCCESS);
  CHECK(std::memcmp(&large.source.bytes()[kFrom], &large.target.bytes()[kTo], kLength) == 0);
  CHECK(large.target.bytes()[kTo - 1] == 0);
  CHECK(large.target.bytes().back() == 0);
  CHECK(eventually([&] { return uar.state() == NDV_UAR_ASLEEP; }));
}

TEST_CASE_METHOD(Rings, "the doorbell rings only for a QP of the caller's context") {
  const Session other;
  qp.post(transfer.entry());
  CHECK(ring_doorbell(other.fd(), qp.number()) == EINVAL);
  CHECK(ring_doorbell(open_device(session.device()).get(), qp.number()) == EINVAL);
  for (const std::uint32_t qpn : {0U, 1U, NDV_QPN_MASK, qp.number() | 1U << 24}) {
    CAPTURE(qpn);
    CHECK(ring_doorbell(session.fd(), qpn) == EINVAL);
  }
  CHECK(cq.empty());
  CHECK(transfer.untouched());
  CHECK(qp.ring() == 0);
  CHECK(cq.next().syndrome == NDV_SUCCESS);
}

TEST_CASE_METHOD(Rings, "a corrupt entry fails only its QP", "[scribble]") {
  WriteEntry entry = transfer.entry();
  ndv_syndrome expected = NDV_LOCAL_QP_OP_ERR;
  SECTION("an unknown opcode") {
    entry.ctrl.owner_opcode = htobe32(NDV_WQE_OPCODE_MASK);
  }
  SECTION("too short for its opcode") {
    entry.ctrl.fence_size = 1;
  }
  SECTION("longer than its slot") {
    entry.ctrl.fence_size = NDV_WQE_SIZE_MASK;
  }
  SECTION("inline data past its end") {
    entry.local.byte_count = htobe32(NDV_WQE_INLINE | 100);
  }
  SECTION("the key that reaches kernel memory") {
    entry.local.lkey = 0;
    expected = NDV_LOCAL_PROT_ERR;
  }
  SECTION("that key for the target") {
    entry.remote.rkey = 0;
    expected = NDV_REMOTE_ACCESS_ERR;
  }
  qp.post(entry);
  REQUIRE(qp.ring() == 0);
  const ndv_cqe cqe = cq.next();
  CHECK((cqe.owner_sr_opcode & NDV_CQE_OPCODE_MASK) == NDV_CQE_ERROR);
  CHECK(be32toh(cqe.my_qpn) == qp.number());
  CHECK(cqe.syndrome == expected);
  CHECK(qp.state() == IBV_QPS_ERR);
  CHECK(transfer.untouched());
  check_bystander();
}

TEST_CASE_METHOD(Rings, "a corrupt record fails only its QP", "[scribble]") {
  qp.set_record(GENERATE(Session::kQueueDepth + 1, UINT32_MAX));
  REQUIRE(qp.ring() == 0);
  CHECK(session.sees_event(IBV_EVENT_QP_FATAL));
  CHECK(qp.state() == IBV_QPS_ERR);
  CHECK(cq.empty());
  check_bystander();
}

TEST_CASE_METHOD(Rings, "scribbling while the device reads harms no other QP", "[scribble]") {
  const Transfer large(session, 1 << 20);
  std::minstd_rand seeds(Catch::rngSeed());
  for (int round = 0; round < 8; round++) {
    RawCq own_cq(session);
    RawQp victim(session, own_cq);
    for (std::uint32_t i = 0; i < Session::kQueueDepth; i++) {
      victim.post(large.entry());
    }
    std::atomic<int> scribbles = 0;
    const std::jthread scribbler([&, seed = seeds()](const std::stop_token& stop) {
      for (std::minstd_rand random(seed); !stop.stop_requested(); scribbles++) {
        const std::span<std::uint8_t> areas[] = {victim.ring_bytes(), victim.ring_bytes(),
                                                 victim.record_bytes(), own_cq.ring_bytes(),
                                                 own_cq.record_bytes()};
        const std::span<std::uint8_t> area = areas[random() % std::size(areas)];
        area[random() % area.size()] = random();
        std::this_thread::yield();
      }
    });
    do {
      REQUIRE(victim.ring() == 0);
      std::this_thread::yield();
    } while (scribbles < 20);
    check_bystander();
  }
}

TEST_CASE_METHOD(Rings, "a handle means nothing in another context") {
  const Session other;
  const ib_uverbs_destroy_qp request = {0, bystander.handle(), 0};
  CHECK(
      other.core_command<ib_uverbs_destroy_qp_resp>(IB_USER_VERBS_CMD_DESTROY_QP, request).run() ==
      ENOENT);
  check_bystander();
}

}  // namespace ndv::test

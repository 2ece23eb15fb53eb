// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/uio.h>

#include "embedded/shm/direct_access.hpp"
#include "engine/engine.h"
#include "fabric/run_root.hpp"
#include "tests/fabric/fixture.hpp"

namespace ndv::test {
namespace {

// Whether this machine lets a process into the memory of its child.
bool may_enter(Peer& peer) {
  static char byte = 0;
  const iovec local{&byte, 1};
  const iovec remote{peer.run([] { return &byte; }), 1};
  return process_vm_readv(peer.run([] { return getpid(); }), &local, 1, &remote, 1, 0) == 1;
}

// For the calling thread, which is the one that posts.
int filter_placement(uint32_t action) {
  const std::unique_ptr<void, decltype(&seccomp_release)> filter(seccomp_init(SCMP_ACT_ALLOW),
                                                                 seccomp_release);
  must(-seccomp_rule_add(filter.get(), action, SCMP_SYS(process_vm_writev), 0), "adding a rule");
  return -seccomp_load(filter.get());
}

// A write that passes every check, to this process's own exports.
struct OwnExports {
  static constexpr u32 kAccess = NDV_ACCESS_REMOTE_WRITE | NDV_ACCESS_REMOTE_READ;
  static constexpr u32 kPsn = 77;

  OwnExports() {
    header.dest_qpn = qp.qpn;
    header.src_qpn = qp.peer_qpn;
    header.mtu_shift = qp.mtu_shift;
    header.psn = kPsn;
    header.key = region.key;
    header.address = region.iova + 3;
    link.ops = &link_ops;
    exports.add_block(host::block_of(qp.qpn));
    record = exports.record_for(qp.qpn);
    record->sequence.psn = kPsn;
    ring.takes_writes = 1;
    direct.start(getpid(), &exports.layout(), &ring, &ring);
  }

  void publish() const {
    exports.export_qp(qp);
    exports.export_region(region);
  }

  bool is_declined() {
    return direct.carry_out(write.frame) == shm::DirectAccess::Result::kDeclined &&
           std::ranges::count(target, 0) == std::ssize(target) && record->sequence.psn == kPsn;
  }

  std::array<u8, 303> target{};
  ndv_memory memory{target.data(), nullptr, false};
  ndv_link_ops link_ops{};
  ndv_link link{};
  ndv_qp_view qp{
      .qpn = 5000, .peer_qpn = 7000, .pd = 9, .access = kAccess, .mtu_shift = 8, .link = &link};
  ndv_region_view region{0x1234, qp.pd, kAccess, 0x10000, target.size(), &memory};
  OwnedFrame write{NDV_FRAME_WRITE, 300};
  ndv_frame_header& header = write.frame.header;

  shm::ExportTable exports;
  ndv_responder_record* record;
  shm::RingLayout ring{};
  shm::DirectAccess direct;
};

}  // namespace

TEST_CASE_METHOD(OwnExports,
                 "a direct write lands up to the last byte, and moves the responder on") {
  publish();
  CHECK(direct.carry_out(write.frame) == shm::DirectAccess::Result::kDone);
  CHECK(std::equal(write.bytes.begin(), write.bytes.end(), &target[3]));
  CHECK(record->sequence.psn == kPsn + 2);
  CHECK((record->requests == 1 && record->bytes == header.length));
}

TEST_CASE_METHOD(OwnExports, "an access that fails a check is left to the responder") {
  SECTION("no such block") {
    header.dest_qpn += NDV_QPN_BLOCK;
  }
  SECTION("no such QP") {
    ++header.dest_qpn;
  }
  SECTION("another peer") {
    ++header.src_qpn;
  }
  SECTION("the QP's route") {
    link.lossy = true;
  }
  SECTION("the path MTU") {
    ++header.mtu_shift;
  }
  SECTION("the PSN") {
    --header.psn;
  }
  SECTION("the responder's sequence") {
    record->sequence.flags =
        GENERATE(NDV_SEQUENCE_FRESH, NDV_SEQUENCE_IN_MESSAGE, NDV_SEQUENCE_NAK_SENT);
  }
  SECTION("a tap") {
    exports.layout().is_tapped = 1;
  }
  SECTION("an owner that could not wait for it") {
    ring.takes_writes = 0;
  }
  SECTION("the QP's access") {
    qp.access = NDV_ACCESS_REMOTE_READ;
  }
  SECTION("the key") {
    header.key ^= 1;
  }
  SECTION("the PD") {
    ++region.pd;
  }
  SECTION("the region's access") {
    region.access = NDV_ACCESS_REMOTE_READ;
  }
  SECTION("before the start") {
    header.address = region.iova - 1;
  }
  SECTION("past the end") {
    ++header.address;
  }
  SECTION("a later piece past the end") {
    ++header.total;
  }
  SECTION("a range that wraps") {
    header.address = ~u64{0};
  }
  publish();
  CHECK(is_declined());
  CHECK(ring.direct.claim == 0);
}

TEST_CASE_METHOD(OwnExports, "what has been revoked is not written, and voids an earlier permit") {
  publish();
  const auto permit = shm::Permit::find(exports.layout(), header);
  REQUIRE((permit && permit->still_holds()));
  SECTION("the region") {
    CHECK(exports.revoke_region(region.key));
  }
  SECTION("the QP") {
    qp.access = 0;
    exports.export_qp(qp);
  }
  CHECK(is_declined());
  exports.export_region(region);
  CHECK(!permit->still_holds());
}

TEST_CASE_METHOD(OwnExports, "a late permit does not move a responder that has been reset") {
  publish();
  const auto permit = shm::Permit::find(exports.layout(), header);
  ++record->sequence.resets;
  CHECK((permit && !permit->settle(header)));
  CHECK(record->sequence.psn == kPsn);
}

TEST_CASE_METHOD(OwnExports, "nothing is written to a program that lacks the table's guard") {
  publish();
  exports.layout().guard = 1;
  CHECK(is_declined());
  CHECK(!direct.is_usable());
}

TEST_CASE_METHOD(
    Apart, "short writes and all reads reach a stopped peer exactly where the kernel allows") {
  connect();
  REQUIRE(delivers(a, b));
  const uint32_t length = GENERATE(1, 8, 4099, 16 << 10, 5 << 20);
  const bool allowed = may_enter(peer);
  const bool fits_frame = length <= shm::max_payload_for(shm::kSmallBulk);
  const Buffer source = here.random(length);
  const Buffer target = there.blank(length);
  const Buffer sink = here.blank(length);
  if (!fits_frame) {
    REQUIRE(a.perform(wr::write(source, target)) == done());
  }
  outwait_timeouts();
  {
    const Stopped stopped(peer);
    if (fits_frame) {
      a.post(wr::write(source, target).unsignalled());
    }
    a.post(wr::read(sink, target));
    CHECK((allowed ? a.sent() == done() : a.sends_nothing()));
  }
  CHECK((allowed || a.sent() == done()));
  CHECK(same(source, target));
  CHECK(same(source, sink));
}

TEST_CASE_METHOD(Apart, "a run of long writes lands whole, each with its last byte last") {
  connect();
  REQUIRE(delivers(a, b));
  const uint32_t length = GENERATE(1 << 16, (1 << 20) + 3);
  const Buffer source = here.random(length);
  const Buffer target = there.blank(length + 1).from(1);
  std::atomic<int> checked = 0;
  int torn = 0;
  constexpr int kRounds = 100;
  std::thread watcher([&] {
    for (; checked < kRounds; ++checked) {
      const auto mark = static_cast<uint8_t>(checked + 1);
      const bool arrived =
          eventually([&] { return ndv_load_acquire(&target.bytes[length - 1]) == mark; });
      torn += arrived && std::count(target.bytes, target.bytes + length, mark) == length ? 0 : 1;
    }
  });
  for (int round = 0; round < kRounds; ++round) {
    std::memset(source.bytes, round + 1, length);
    CHECK(a.perform(wr::write(source, target)) == done());
    eventually([&] { return checked > round; });
  }
  watcher.join();
  CHECK(torn == 0);
}

TEST_CASE_METHOD(Apart, "a long send never carries what its buffer holds after it is taken back") {
  connect();
  REQUIRE(delivers(a, b));
  const Buffer source = here.random(1 << 15);
  const std::vector<uint8_t> posted(source.bytes, source.bytes + source.length);
  const Buffer sink = b.expect(source.length);
  {
    const Stopped stopped(peer);
    a.post(wr::send(source));
    if (GENERATE(false, true)) {
      a.move(IBV_QPS_ERR);
    } else {
      REQUIRE(here.destroy(source.mr) == 0);
    }
    source.randomize();
  }
  CHECK(b.received() == done());
  CHECK(std::equal(posted.begin(), posted.end(), sink.bytes));
}

TEST_CASE_METHOD(Apart, "a link can be made in the hole that an unmapped region has left") {
  // Registered before it is unmapped, and large enough to have taken the place of the next
  // mappings.
  constexpr size_t kLength = 64 << 20;
  there.create([pd = there.pd] {
    void* memory = mmap(nullptr, kLength, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ibv_mr* region = ibv_reg_mr(pd, memory, kLength, 0);
    munmap(memory, kLength);
    return region;
  });
  connect();
  CHECK((delivers(a, b) && delivers(b, a)));
}

TEST_CASE("a process that must not place writes through the rings") {
  const bool is_fatal = GENERATE(false, true);
  Peer peer;
  if (is_fatal) {
    REQUIRE(peer.run([] { return setenv(fabric::kNoPlacementVariable, "1", 1); }) == 0);
  }
  const uint32_t action = is_fatal ? SCMP_ACT_KILL_PROCESS : SCMP_ACT_ERRNO(EPERM);
  REQUIRE(peer.run([=] { return filter_placement(action); }) == 0);
  Host here;
  Host there(&peer);
  Endpoint near(here);
  Endpoint far(there);
  join(near, far);
  REQUIRE(delivers(far, near));
  const Buffer source = there.random(GENERATE(8, 1 << 20));
  const Buffer target = here.blank(source.length);
  outwait_timeouts();
  CHECK(far.perform(wr::write(source, target)) == done());
  // ThreadSanitizer cannot see an order that passes through another process.
  REQUIRE(delivers(far, near));
  CHECK(same(source, target));
}

}  // namespace ndv::test

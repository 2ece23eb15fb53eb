// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/uio.h>

#include "embedded/shm/direct_access.hpp"
#include "engine/engine.h"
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

// A write that passes every check, to this process's own board.
struct OwnBoard {
  static constexpr u32 kAccess = NDV_ACCESS_REMOTE_WRITE | NDV_ACCESS_REMOTE_READ;

  OwnBoard() {
    header.dest_qpn = qp.qpn;
    header.src_qpn = qp.peer_qpn;
    header.key = region.key;
    header.address = region.iova + 3;
    board.add_block(shm::block_of(qp.qpn));
    placer.start(getpid(), layout, &ring, &ring);
  }

  void expose() {
    board.expose(qp);
    board.expose(region);
  }

  bool is_untouched() const { return std::ranges::count(target, 0) == std::ssize(target); }

  std::array<u8, 103> target{};
  ndv_memory memory{target.data(), nullptr};
  ndv_qp_view qp{.qpn = 5000, .peer_qpn = 7000, .pd = 9, .access = kAccess};
  ndv_region_view region{0x1234, qp.pd, kAccess, 0x10000, target.size(), &memory};
  OwnedFrame write{NDV_FRAME_WRITE, 100};
  ndv_frame_header& header = write.frame.header;

  shm::ExportTable board;
  host::Mapping view{fabric::Descriptor(dup(board.file())), sizeof(shm::ExportLayout),
                     PROT_READ | PROT_WRITE};
  shm::ExportLayout* layout = view.as<shm::ExportLayout>();
  shm::RingLayout ring{};
  shm::DirectAccess placer;
};

}  // namespace

TEST_CASE_METHOD(OwnBoard, "an exposed range is found, up to its last byte") {
  expose();
  CHECK(shm::find_exposed(*layout, header) == reinterpret_cast<uintptr_t>(&target[3]));
}

TEST_CASE_METHOD(OwnBoard, "an access that fails a check is not placed") {
  SECTION("no such block") {
    header.dest_qpn += NDV_QPN_BLOCK;
  }
  SECTION("no such QP") {
    ++header.dest_qpn;
  }
  SECTION("another peer") {
    ++header.src_qpn;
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
  expose();
  CHECK(!placer.place(write.frame));
  CHECK(is_untouched());
  CHECK(ring.accessing == 2);
}

TEST_CASE_METHOD(OwnBoard, "what has been concealed is not placed") {
  expose();
  SECTION("the region") {
    board.conceal_region(region.key);
  }
  SECTION("the QP") {
    board.conceal_qp(qp.qpn);
  }
  CHECK(!placer.place(write.frame));
  CHECK(is_untouched());
}

TEST_CASE_METHOD(OwnBoard, "nothing is placed in a program that lacks the board's guard") {
  expose();
  layout->guard = 1;
  CHECK(!placer.place(write.frame));
  CHECK(is_untouched());
  CHECK(!placer.is_usable());
}

TEST_CASE_METHOD(Apart, "writes and reads reach a stopped peer exactly where the kernel allows") {
  connect();
  REQUIRE(delivers(a, b));
  const bool allowed = may_enter(peer);
  const uint32_t length = GENERATE(1, 8, 4099, 5 << 20);
  const Buffer source = here.random(length);
  const Buffer target = there.blank(length);
  const Buffer sink = here.blank(length);
  {
    const Stopped stopped(peer);
    a.post(wr::write(source, target).unsignalled());
    a.post(wr::read(sink, target));
    CHECK((allowed ? a.sent() == done() : a.sends_nothing()));
  }
  CHECK((allowed || a.sent() == done()));
  CHECK(same(source, target));
  CHECK(same(source, sink));
}

TEST_CASE_METHOD(OwnBoard, "an offer is carried out only where the board allows") {
  using shm::Share;
  const bool allowed = GENERATE(true, false);
  expose();
  const u32 tail = (reinterpret_cast<uintptr_t>(&target.back())) % sizeof(u64) + 1;
  ring.share = {Share::kOffered, 1, reinterpret_cast<uintptr_t>(write.bytes.data()), 0, header};
  ring.share.write.key ^= allowed ? 0 : 1;
  placer.assist(*layout);
  CHECK(ring.share.state == (allowed ? Share::kReaderDone : Share::kFailed));
  CHECK((allowed ? std::equal(write.bytes.begin(), write.bytes.end() - tail, &target[3])
                 : is_untouched()));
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
  const Buffer source = here.random(1 << 16);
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
  if (may_enter(peer)) {
    CHECK(a.sent().status != IBV_WC_SUCCESS);
    CHECK((b.receives_nothing() && sink.is_blank()));
  } else {
    CHECK(b.received() == done());
    CHECK(std::equal(posted.begin(), posted.end(), sink.bytes));
  }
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
    REQUIRE(peer.run([] { return setenv(shm::kNoPlacementVariable, "1", 1); }) == 0);
  }
  const uint32_t action = is_fatal ? SCMP_ACT_KILL_PROCESS : SCMP_ACT_ERRNO(EPERM);
  REQUIRE(peer.run([=] { return filter_placement(action); }) == 0);
  Host here;
  Host there(&peer);
  Endpoint near(here);
  Endpoint far(there);
  join(near, far);
  REQUIRE(delivers(far, near));
  const Buffer source = there.random(1 << 20);
  const Buffer target = here.blank(1 << 20);
  CHECK(far.perform(wr::write(source, target)) == done());
  // ThreadSanitizer cannot see an order that passes through another process.
  REQUIRE(delivers(far, near));
  CHECK(same(source, target));
}

}  // namespace ndv::test

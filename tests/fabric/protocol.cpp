// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The device in this process, as another member sees it.
#include <future>

#include "tests/fabric/puppet.hpp"

namespace ndv::test {
namespace {

struct WithPuppet {
  WithPuppet() { join(qp, qp); }

  bool poll_once(ibv_cq* cq) const {
    ibv_wc completion{};
    return ibv_poll_cq(cq, 1, &completion) == 1;
  }

  void send_to_puppet() const {
    must_hold(qp.perform(wr::send(message).to(qp.ah, puppet.qpn(), default_qkey)) == done(),
              "sending");
  }

  // Receives messages by polling, until the device says that it is doing so.
  void poll_until_noticed() {
    const bool noticed = eventually([&] {
      qp.receive(sink);
      puppet.send();
      qp.received();
      return puppet.targets_attention() == shm::kPolling;
    });
    must_hold(noticed, "waiting for the device to notice polling");
  }

  // Whether the device still exchanges messages with another process.
  bool serves_others() {
    Host there(&Peer::shared());
    Endpoint near(host);
    Endpoint far(there);
    join(near, far);
    return delivers(near, far) && delivers(far, near);
  }

  Host host;
  Endpoint qp{host, {.type = IBV_QPT_UD}};
  Buffer message = host.random(8);
  Buffer sink = host.blank(grh_size + 8);
  Puppet puppet{qp};
};

}  // namespace

TEST_CASE_METHOD(WithPuppet, "a polling peer gets its frames without a nudge") {
  puppet.connect();
  for (int i = 0; i < 1000; ++i) {
    send_to_puppet();
    REQUIRE(puppet.take_frames() == 1);
  }
  CHECK(puppet.take_nudges() == 0);
}

TEST_CASE_METHOD(WithPuppet, "a sleeping peer gets one nudge for each sleep") {
  puppet.connect();
  for (u64 sleep = 1; sleep <= 3; ++sleep) {
    puppet.board.set_attention(sleep);
    send_to_puppet();
    send_to_puppet();
    CHECK(puppet.take_nudges() == 1);
  }
}

TEST_CASE_METHOD(WithPuppet, "a polling sender nudges a peer that only claims to poll") {
  puppet.connect();
  send_to_puppet();
  const auto is_nudged_by_polling = [&] {
    for (int i = 0; i < 1000; ++i) {
      poll_once(qp.recv_cq);
    }
    return puppet.take_nudges() != 0;
  };
  CHECK(eventually(is_nudged_by_polling));
  CHECK(!is_nudged_by_polling());
}

TEST_CASE_METHOD(WithPuppet, "a process that polls and then blocks still takes its frames") {
  puppet.connect();
  poll_until_noticed();
  puppet.send();
  CHECK(eventually([&] { return !puppet.has_frames_out(); }));
  CHECK(eventually([&] { return puppet.targets_attention() != shm::kPolling; }));
}

TEST_CASE_METHOD(WithPuppet, "arming a CQ asks for nudges at once") {
  puppet.connect();
  ibv_cq* cq = host.create_cq(1, host.create_channel());
  poll_until_noticed();
  REQUIRE(ibv_req_notify_cq(cq, 0) == 0);
  CHECK(puppet.targets_attention() != shm::kPolling);
}

TEST_CASE_METHOD(WithPuppet, "frames are delivered although their sender has already gone") {
  qp.receive(sink);
  puppet.send(false);
  puppet.greet();
  puppet.hang_up();
  CHECK(qp.received().src_qp == puppet.qpn());
}

TEST_CASE_METHOD(WithPuppet, "a bad greeting is refused, and its frames with it") {
  SECTION("another version") {
    ++puppet.greeting.version;
  }
  SECTION("for a former member") {
    ++puppet.greeting.to;
  }
  SECTION("from no index") {
    puppet.greeting.from.index = fabric::kMaxMembers;
  }
  qp.receive(sink);
  puppet.send(false);
  puppet.greet();
  CHECK(eventually([&] { return puppet.is_hung_up_on(); }));
  CHECK(qp.receives_nothing());
  CHECK(serves_others());
}

TEST_CASE_METHOD(WithPuppet, "a corrupt ring fails its own link and no other") {
  puppet.connect();
  SECTION("a slot") {
    puppet.writer.layout()->slots[0].stamp = 7;
    puppet.nudge();
  }
  SECTION("the reader's position") {
    puppet.reader.layout()->consumed = ~u64{0};
    for (u32 i = 0; i <= shm::kDataSlots; ++i) {
      send_to_puppet();
    }
  }
  CHECK(eventually([&] { return puppet.is_hung_up_on(); }));
  CHECK(serves_others());
}

TEST_CASE_METHOD(WithPuppet, "links that come and go leave no descriptor behind") {
  const size_t before = count_entries("/proc/self/fd");
  for (int i = 0; i < 50; ++i) {
    Puppet(qp).connect();
  }
  CHECK(eventually([&] { return count_entries("/proc/self/fd") == before; }));
}

TEST_CASE_METHOD(WithPuppet, "deregistration waits for a direct access, unless its maker dies") {
  puppet.connect();
  u32* accessing = &puppet.reader.layout()->accessing;
  ndv_store(accessing, 1U);
  auto result = std::async(std::launch::async, [&] { return host.destroy(sink.mr); });
  CHECK(result.wait_for(std::chrono::milliseconds(50)) == std::future_status::timeout);
  SECTION("it ends") {
    ndv_store(accessing, 2U);
  }
  SECTION("another follows it") {
    ndv_store(accessing, 3U);
  }
  SECTION("its maker dies") {
    puppet.hang_up();
  }
  CHECK(result.wait_for(patience) == std::future_status::ready);
  puppet.hang_up();
  CHECK(result.get() == 0);
}

}  // namespace ndv::test

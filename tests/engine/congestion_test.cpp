// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The window that a destination's QPs share, and what loss and marks do to it.
#include <algorithm>
#include <deque>
#include <list>

#include "tests/engine/checks.hpp"

namespace ndv::sim {
namespace {

constexpr std::uint64_t kMillisecond = 1000 * kMicrosecond;
constexpr std::uint32_t kMessagePackets = 64;
constexpr std::uint32_t kMessage = kMessagePackets * Endpoint::kMtu;
constexpr std::uint32_t kNever = UINT32_MAX;

// A switch's port to one node, with a bounded queue. It can mark what finds the queue long.
struct Bottleneck {
  std::vector<std::uint64_t> operator()(Packet packet) {
    if (!std::ranges::equal(packet.path.dgid, node.path_to(node).dgid)) {
      return {kLatency};
    }
    free_at = std::max(free_at, network.now());
    const std::uint64_t queued = (free_at - network.now()) / packet_time;
    if (queued >= capacity) {
      drops++;
      return {};
    }
    if (queued >= marks_from && (packet.path.traffic_class & NDV_ECN_MASK) != 0) {
      packet.path.traffic_class |= NDV_ECN_CONGESTED;
    }
    free_at += packet_time;
    network.at(free_at + kLatency, [this, packet] { node.receive(packet); });
    return {};
  }

  Network& network;
  Node& node;
  std::uint32_t capacity = 2 * kWindow;
  std::uint32_t marks_from = kNever;
  std::uint64_t packet_time = 10 * kMicrosecond;
  std::uint64_t free_at = 0;
  std::uint32_t drops = 0;
};

struct Flow {
  Flow(Node& from, Node& to, const Settings& settings)
      : requester(from, NDV_QPT_RC, kMessage), responder(to, NDV_QPT_RC, kMessage) {
    requester.connect(responder, settings);
    responder.connect(requester, settings);
  }

  void post(ndv_wqe_opcode opcode, std::uint32_t messages = 1) {
    (opcode == NDV_WQE_READ ? responder : requester).fill(0, kMessage, requester.qpn());
    for (std::uint32_t i = 0; i < messages; i++) {
      requester.post({opcode, kMessage});
    }
  }

  // So far.
  std::size_t successes() { return succeeded += std::ranges::count(syndromes_of(requester), 0); }

  Endpoint requester;
  Endpoint responder;
  std::size_t succeeded = 0;
};

// Nodes around a hub, whose port is the bottleneck.
struct Star {
  explicit Star(std::size_t count = 1) {
    while (spokes.size() < count) {
      spokes.emplace_back(network);
    }
    network.fate = std::ref(port);
  }

  // The data of the operation goes to the hub.
  Flow& start(ndv_wqe_opcode opcode, std::uint32_t messages = 1, const Settings& settings = {}) {
    Node& spoke = spokes[flows.size() % spokes.size()];
    Flow& flow = opcode == NDV_WQE_READ ? flows.emplace_back(hub, spoke, settings)
                                        : flows.emplace_back(spoke, hub, settings);
    flow.post(opcode, messages);
    return flow;
  }

  // Returns how long it took.
  std::uint64_t complete(Flow& flow, std::size_t messages) {
    const std::uint64_t start = network.now();
    while (flow.successes() < messages && network.now() - start < 60 * kSecond && network.step()) {
    }
    REQUIRE(flow.successes() == messages);
    REQUIRE(same(flow.requester.memory, flow.responder.memory));
    return network.now() - start;
  }

  std::uint64_t complete_all(std::size_t messages) {
    std::uint64_t time = 0;
    for (Flow& flow : flows) {
      time += complete(flow, messages);
    }
    return time;
  }

  Network network;
  Node hub{network};
  std::deque<Node> spokes;
  Bottleneck port{network, hub};
  std::list<Flow> flows;
};

// How many packets leave at once, when there are more than enough to send.
std::uint64_t burst_of(Connection& c) {
  const std::uint64_t before = c.here.counter(NDV_COUNT_SENT_PACKETS);
  c.requester.post({NDV_WQE_WRITE, kMessage});
  return c.here.counter(NDV_COUNT_SENT_PACKETS) - before;
}

Packet notification_for(const Connection& c) {
  ndv_frame_header header{};
  header.op = NDV_FRAME_CNP;
  header.transport = NDV_QPT_RC;
  header.dest_qpn = c.requester.qpn();
  return c.there.encode(header, {}, c.here);
}

TEST_CASE("the QPs of one destination share a window, and another has its own", "[congestion]") {
  Star star(2);
  std::list<Flow> flows;
  for (Node& spoke : star.spokes) {
    const std::uint64_t before = star.hub.counter(NDV_COUNT_SENT_PACKETS);
    for (int i = 0; i < 8; i++) {
      flows.emplace_back(star.hub, spoke, Settings{}).post(NDV_WQE_WRITE);
    }
    CHECK(star.hub.counter(NDV_COUNT_SENT_PACKETS) - before == kWindow);
  }
  for (Flow& flow : flows) {
    star.complete(flow, 1);
  }
}

TEST_CASE("an incast of 512 QPs breaks none, and has half of one QP's goodput", "[congestion]") {
  const auto opcode = GENERATE(NDV_WQE_WRITE, NDV_WQE_READ);
  const std::size_t nodes = GENERATE(4, 16);
  constexpr std::uint32_t kQps = 512;
  Star alone;
  const std::uint64_t time_alone = alone.complete(alone.start(opcode, 8), 8) / 8;
  REQUIRE(alone.port.drops == 0);

  Star star(nodes);
  for (std::uint32_t i = 0; i < kQps; i++) {
    star.start(opcode, 2);
  }
  CAPTURE(opcode, nodes);
  const std::uint64_t time = star.complete_all(2) / kQps / 2;
  CHECK(time <= 2 * time_alone);
  CHECK(star.port.drops > 0);
}

TEST_CASE("a switch that marks has to drop nothing, and stays busy", "[congestion]") {
  const auto opcode = GENERATE(NDV_WQE_WRITE, NDV_WQE_READ);
  const bool marks = GENERATE(false, true);
  constexpr std::uint32_t kQps = 32;
  constexpr std::uint32_t kMessages = 8;
  Star star(4);
  star.port.capacity = 6 * kWindow;
  star.port.marks_from = marks ? kWindow : kNever;
  for (std::uint32_t i = 0; i < kQps; i++) {
    star.start(opcode, kMessages);
  }
  const std::uint64_t time = star.complete_all(kMessages);
  CAPTURE(opcode, marks);
  CHECK((star.port.drops == 0) == marks);
  CHECK((star.spokes[0].counter(NDV_COUNT_RECEIVED_CNPS) > 0) == marks);
  if (marks) {
    CHECK(time / star.port.packet_time < kQps * kMessages * kMessagePackets * 11 / 10);
  }
}

TEST_CASE("QPs take equal turns, though a read waits for its data between two", "[congestion]") {
  constexpr std::uint32_t kMessages = 16;
  Star star;
  star.network.fate = Network().fate;
  for (int i = 0; i < 32; i++) {
    star.flows.emplace_back(star.hub, star.spokes[0], Settings{})
        .post(i % 2 == 0 ? NDV_WQE_WRITE : NDV_WQE_READ, kMessages);
  }
  while (
      std::ranges::none_of(star.flows, [](Flow& flow) { return flow.successes() == kMessages; })) {
    REQUIRE(star.network.step());
  }
  int i = 0;
  for (Flow& flow : star.flows) {
    CHECK(flow.successes() >= (i++ % 2 == 0 ? kMessages - 1 : kMessages / 2));
  }
}

TEST_CASE("a loss halves the window, and it grows back", "[congestion]") {
  Connection c;
  std::vector<Packet> log;
  lose_first(c.network, kRcWriteMiddle, log);
  c.requester.post({NDV_WQE_WRITE, 8 * Endpoint::kMtu});
  c.network.run();
  CHECK(burst_of(c) == kWindow / 2);
  c.requester.post({NDV_WQE_WRITE, Endpoint::kMemory});
  c.network.run();
  CHECK(burst_of(c) == kWindow);
}

TEST_CASE("notifications take a quarter of the window, once for each round trip", "[congestion]") {
  Connection c;
  c.here.receive(notification_for(c));  // with nothing in flight, it is not about the window
  c.requester.post({NDV_WQE_WRITE, 8 * Endpoint::kMtu});
  Packet notification = notification_for(c);
  c.here.receive(notification);
  c.here.receive(notification);
  c.network.run();
  CHECK(burst_of(c) == kWindow * 3 / 4);
  CHECK(c.here.counter(NDV_COUNT_RECEIVED_CNPS) == 3);
}

TEST_CASE("a notification for an idle QP leaves the window alone", "[congestion]") {
  Connection c;
  Flow busy(c.here, c.there, {});
  busy.requester.post({NDV_WQE_WRITE, 8 * Endpoint::kMtu});
  c.here.receive(notification_for(c));
  c.network.run();
  CHECK(burst_of(c) == kWindow);
}

TEST_CASE("a peer that answers packet by packet does not keep the window", "[congestion]") {
  constexpr std::uint64_t kPause = 3 * kMillisecond;
  const Settings settings{.timeout = 0};
  Connection c(settings);
  c.responder.enter(NDV_QPS_RESET);
  REQUIRE(burst_of(c) == kWindow);
  c.here.receive(notification_for(c));
  for (std::uint32_t i = 0; i < kWindow / 4; i++) {
    c.network.at(c.network.now() + (i + 1) * kPause, [&c, psn = (settings.psn + i) & NDV_QPN_MASK] {
      ndv_frame_header header{};
      header.op = NDV_FRAME_ACK;
      header.transport = NDV_QPT_RC;
      header.dest_qpn = c.requester.qpn();
      header.psn = psn;
      c.here.receive(c.there.encode(header, {}, c.here));
    });
  }
  Flow other(c.here, c.there, settings);
  other.requester.post({NDV_WQE_WRITE, 8});
  c.network.run(2 * kPause);
  CHECK(other.successes() == 1);
}

TEST_CASE("a notification from another address is dropped", "[congestion]") {
  Connection c;
  const Node stranger(c.network);
  ndv_frame_header header{};
  header.op = NDV_FRAME_CNP;
  header.dest_qpn = c.requester.qpn();
  c.requester.post({NDV_WQE_WRITE, 8});
  c.here.receive(stranger.encode(header, {}, c.here));
  c.network.run();
  CHECK(c.here.counter(NDV_COUNT_DROPPED_FRAMES) == 1);
  CHECK(burst_of(c) == kWindow);
}

TEST_CASE("marked packets are answered with one notification in 50 microseconds", "[congestion]") {
  const auto type = GENERATE(NDV_QPT_RC, NDV_QPT_UC);
  Connection c({}, type);
  std::vector<Bytes> notifications;
  c.network.fate = [&](Packet packet) {
    if (packet.bytes[0] == kCnp) {
      notifications.emplace_back(packet.bytes.begin(), packet.bytes.end() - 4);
    } else if (packet.bytes[0] != kRcAcknowledge) {
      CHECK(packet.path.traffic_class == (type == NDV_QPT_RC ? NDV_ECN_CAPABLE : 0));
      packet.path.traffic_class = NDV_ECN_CONGESTED;
      c.network.at(c.network.now(), [&c, packet] { c.there.receive(packet); });
    }
    return std::vector<std::uint64_t>{};
  };
  const Request write{NDV_WQE_WRITE, 8};
  const auto post = [&] { c.requester.post(write); };
  for (const std::uint64_t delay : {0, 49, 50}) {
    c.network.at(c.network.now() + delay * kMicrosecond, post);
  }
  c.network.run(kMillisecond);
  const std::uint32_t qpn = c.requester.qpn();
  Bytes expected{kCnp, 0, 0xff, 0xff, 0x40, 0, static_cast<u8>(qpn >> 8), static_cast<u8>(qpn)};
  expected.resize(12 + 16);
  CHECK(notifications == std::vector{expected, expected});
  CHECK(c.there.counter(NDV_COUNT_MARKED_PACKETS) == 3);
  CHECK(c.there.counter(NDV_COUNT_SENT_CNPS) == 2);
}

TEST_CASE("a QP that waits for a turn uses up no retries", "[congestion]") {
  Star star;
  star.port.packet_time = 50 * kMicrosecond;
  // Its one retry goes to a gap, and then it waits for several timeouts of 8 ms.
  star.network.fate = [&, count = 0](const Packet& packet) mutable {
    return ++count == 2 ? std::vector<std::uint64_t>{} : star.port(packet);
  };
  star.port.capacity = kNever;
  star.port.marks_from = kWindow / 2;
  for (int i = 0; i < 256; i++) {
    star.start(NDV_WQE_WRITE, 1, {.timeout = 11, .retry_cnt = 1});
  }
  star.complete_all(1);
  CHECK(star.hub.counter(NDV_COUNT_SEQUENCE_ERRORS) == 1);
  CHECK(star.spokes[0].counter(NDV_COUNT_ACK_TIMEOUTS) == 0);
}

TEST_CASE("a worker that finds a silence and a timeout at once sends again", "[congestion]") {
  Connection c;
  c.here.timer_lag = kSecond;
  std::vector<Packet> log;
  lose_first(c.network, kRcAcknowledge, log);
  c.requester.post({NDV_WQE_WRITE, 8});
  c.network.run();
  CHECK(syndromes_of(c.requester) == Syndromes{0});
}

TEST_CASE("a QP that ends gives back its packets and its place at once", "[congestion]") {
  Star star;
  star.network.fate = [](const Packet&) { return std::vector<std::uint64_t>{}; };
  // The first has all of the window, and the second is granted a turn when the first ends.
  for (int i = 0; i < 3; i++) {
    star.start(NDV_WQE_WRITE);
  }
  star.network.fate = Network().fate;
  Flow& last = star.start(NDV_WQE_WRITE);
  const auto first = star.flows.begin();
  const auto state = GENERATE(NDV_QPS_RESET, NDV_QPS_ERR);
  const bool destroys = state == NDV_QPS_RESET && GENERATE(false, true);
  for (const auto flow : {std::next(first, 2), first, std::next(first)}) {
    if (destroys) {
      star.flows.erase(flow);
    } else {
      flow->requester.enter(state);
    }
  }
  CHECK(star.complete(last, 1) == kMessagePackets / kWindow * 2 * kLatency);
}

TEST_CASE("QPs that wait for a receive hold up nobody", "[congestion]") {
  Star star;
  star.network.fate = Network().fate;
  for (int i = 0; i < 8; i++) {
    star.start(NDV_WQE_SEND, 1, {.min_rnr_timer = 31});
  }
  CHECK(star.complete(star.start(NDV_WQE_WRITE), 1) < 20 * kLatency);
  for (Flow& flow : star.flows) {
    flow.responder.post_recv(0, kMessage);
  }
  star.complete_all(1);
}

TEST_CASE("QPs whose peers are gone hold up others for a moment only", "[congestion]") {
  const auto opcode = GENERATE(NDV_WQE_WRITE, NDV_WQE_READ);
  const Settings settings{.timeout = static_cast<u8>(GENERATE(0, 14, 22))};
  constexpr int kDead = 32;
  Star star;
  star.network.fate = Network().fate;
  for (int i = 0; i < kDead; i++) {
    star.start(opcode, 1, settings).responder.enter(NDV_QPS_RESET);
  }
  CAPTURE(opcode, settings.timeout);
  CHECK(star.complete(star.start(opcode, 8), 8) < 2 * kDead * kMillisecond);
  star.network.run(9 * (4096ULL << settings.timeout));
  star.flows.pop_back();
  for (Flow& flow : star.flows) {
    CHECK(syndromes_of(flow.requester) ==
          (settings.timeout == 0 ? Syndromes{} : Syndromes{NDV_RETRY_EXC_ERR}));
  }
}

TEST_CASE("the window grows to fill a long path", "[congestion]") {
  constexpr std::uint64_t kOneWay = 25 * kMillisecond;
  constexpr std::uint32_t kQps = 16;
  constexpr std::uint32_t kMessages = 32;
  Star star;
  star.network.fate = [](const Packet&) { return std::vector{kOneWay}; };
  for (std::uint32_t i = 0; i < kQps; i++) {
    star.start(NDV_WQE_WRITE, kMessages);
  }
  const std::uint64_t round_trips = star.complete_all(kMessages) / (2 * kOneWay);
  CHECK(kQps * kMessages * kMessagePackets / round_trips > 3 * kWindow);
}

}  // namespace
}  // namespace ndv::sim

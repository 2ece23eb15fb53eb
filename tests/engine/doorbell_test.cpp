// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The engine's side of rings, records and the UAR page, on one node.
#include <algorithm>
#include <random>

#include "tests/engine/checks.hpp"

namespace ndv::sim {
namespace {

constexpr std::uint32_t kBudget = 128 * 1024;

struct Loopback {
  Loopback() {
    Settings settings;
    settings.rnr_retry = 0;  // so that a send without a receive ends
    requester.connect(responder, settings);
    responder.connect(requester);
  }

  Network network;
  Node node{network, Node::Family::ipv4, kBudget};
  Endpoint requester{node};
  Endpoint responder{node};
};

TEST_CASE_METHOD(Loopback, "loopback completes within the doorbell, with no packet or worker") {
  responder.post_recv(0, 100);
  requester.post({NDV_WQE_SEND, 100});
  CHECK(syndromes_of(requester) == Syndromes{0});
  CHECK(syndromes_of(responder) == Syndromes{0});
  CHECK(node.counter(NDV_COUNT_SENT_PACKETS) == 0);
  CHECK_FALSE(network.step());
}

TEST_CASE_METHOD(Loopback, "a doorbell moves one budget of bytes, and the worker the rest") {
  const bool reads = GENERATE(false, true);
  Endpoint& source = reads ? responder : requester;
  const Endpoint& sink = reads ? requester : responder;
  std::fill(source.memory.begin(), source.memory.end(), 1);
  requester.post({reads ? NDV_WQE_READ : NDV_WQE_WRITE, Endpoint::kMemory});
  CHECK(std::count(sink.memory.begin(), sink.memory.end(), 1) == kBudget);
  CHECK(requester.drain().empty());
  network.run();
  CHECK(syndromes_of(requester) == Syndromes{0});
  CHECK(same(requester.memory, responder.memory));
}

TEST_CASE_METHOD(Loopback, "a doorbell does a bounded number of entries") {
  for (std::uint32_t i = 0; i < Endpoint::kDepth - 1; i++) {
    requester.enqueue({NDV_WQE_WRITE, 0});
  }
  requester.post({NDV_WQE_WRITE, 0});
  CHECK(requester.drain().size() == kBudget / kPageSize);
  network.run();
  CHECK(requester.drain().size() == Endpoint::kDepth - kBudget / kPageSize);
}

TEST_CASE("a doorbell sends one burst of packets, and the worker the rest") {
  Connection c;
  c.here.wire()->burst = 4;
  c.requester.fill(0, 10 * Endpoint::kMtu, 1);
  c.requester.post({NDV_WQE_WRITE, 10 * Endpoint::kMtu});
  CHECK(c.here.counter(NDV_COUNT_SENT_PACKETS) == 4);
  c.network.run();
  CHECK(syndromes_of(c.requester) == Syndromes{0});
  CHECK(same(c.requester.memory, c.responder.memory));
}

TEST_CASE("a read request is answered with two bursts at most, and by the worker from there") {
  Connection c;
  c.there.wire()->burst = 4;
  c.responder.fill(0, 20 * Endpoint::kMtu, 1);
  c.requester.post({NDV_WQE_READ, 20 * Endpoint::kMtu});
  while (c.there.counter(NDV_COUNT_SENT_PACKETS) == 0) {
    REQUIRE(c.network.step());
  }
  CHECK(c.there.counter(NDV_COUNT_SENT_PACKETS) <= 8);
  c.network.run();
  CHECK(syndromes_of(c.requester) == Syndromes{0});
  CHECK(same(c.requester.memory, c.responder.memory));
}

TEST_CASE_METHOD(Loopback, "a device that falls asleep finds the bits set while it was awake") {
  const std::uint32_t bit = requester.doorbell_bit;
  CHECK(node.uar->state == NDV_UAR_ASLEEP);
  ndv_context_wake(node.context);
  CHECK(node.uar->state == NDV_UAR_AWAKE);
  requester.enqueue({NDV_WQE_WRITE, 8});
  node.uar->busy[bit / 32] |= 1U << bit % 32;
  ndv_context_sleep(node.context);
  CHECK(node.uar->state == NDV_UAR_ASLEEP);
  CHECK(node.uar->busy[bit / 32] == 0);
  network.run();
  CHECK(syndromes_of(requester) == Syndromes{0});
}

TEST_CASE_METHOD(Loopback, "bits for QPs with nothing posted cost no worker's turn") {
  ndv_context_wake(node.context);
  std::fill(std::begin(node.uar->busy), std::end(node.uar->busy), ~0U);
  ndv_context_sleep(node.context);
  CHECK_FALSE(network.step());
}

TEST_CASE_METHOD(Loopback, "a record that runs ahead of its ring or backwards ends the QP") {
  requester.post({NDV_WQE_WRITE, 8});
  requester.rings->send_record.posted = htobe32(GENERATE(0U, Endpoint::kDepth + 2, 1U << 31));
  REQUIRE(ndv_doorbell(node.context, requester.qpn()) == 0);
  CHECK(node.events == std::vector{NDV_EVENT_QP_FATAL});
  CHECK(syndromes_of(requester) == Syndromes{0});
  CHECK(responder.state() == NDV_QPS_RTS);
}

TEST_CASE_METHOD(Loopback, "a frame for a failed QP does not have its sender flush that QP") {
  responder.post({NDV_WQE_WRITE, Endpoint::kMemory + 1});
  REQUIRE(syndromes_of(responder) == Syndromes{NDV_LOCAL_PROT_ERR});
  responder.enqueue({NDV_WQE_WRITE, 8});
  requester.post({NDV_WQE_WRITE, 8});
  CHECK(responder.drain().empty());
  REQUIRE(ndv_doorbell(node.context, responder.qpn()) == 0);
  CHECK(syndromes_of(responder) == Syndromes{NDV_WR_FLUSH_ERR});
}

TEST_CASE("a send queue of random bytes completes each entry once and reaches no memory") {
  std::mt19937 random(1);
  for (int round = 0; round < 200; round++) {
    Loopback pair;
    pair.requester.fill(0, kPageSize, 1);
    for (std::uint8_t& byte : pair.requester.rings->qp) {
      byte = static_cast<std::uint8_t>(random() % 3 == 0 ? random() % 0x1c : random() % 5);
    }
    pair.requester.rings->send_record.posted = htobe32(Endpoint::kDepth);
    REQUIRE(ndv_doorbell(pair.node.context, pair.requester.qpn()) == 0);
    pair.network.run(kSecond);
    REQUIRE(pair.requester.drain().size() == Endpoint::kDepth);
    REQUIRE(is_untouched(pair.responder));
  }
}

TEST_CASE("a page of records is pinned once, and a failed pin leaves none behind") {
  Network network;
  Node node(network);
  constexpr int kPins = 3;  // two rings, and the page with all four records
  for (int successes = 0; successes < kPins; successes++) {
    node.pins_until_failure = successes;
    CHECK_THROWS(Endpoint(node));
    CHECK(node.pins == 0);
  }
  {
    const Endpoint endpoint(node);
    CHECK(node.pins == kPins);
  }
  CHECK(node.pins == 0);
}

}  // namespace
}  // namespace ndv::sim

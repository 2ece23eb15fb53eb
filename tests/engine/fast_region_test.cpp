// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Fast regions on a wire, and what keeps them from processes. tests/kernel/consumer has the rest.
#include <algorithm>
#include <list>
#include <random>

#include "tests/engine/checks.hpp"

namespace ndv::sim {
namespace {

struct FastRegion {
  explicit FastRegion(ndv_pd* pd) { must(ndv_fast_mr_create(pd, &bytes, &region)); }
  ~FastRegion() { ndv_fast_mr_destroy(region); }
  FastRegion(const FastRegion&) = delete;
  FastRegion& operator=(const FastRegion&) = delete;

  std::uint32_t key() const { return ndv_fast_mr_key(region); }
  Request registration() const { return {.opcode = NDV_WQE_FAST_REG, .length = 8, .key = key()}; }

  Bytes bytes = Bytes(8);
  ndv_fast_mr* region = nullptr;
};

// The initiator is a consumer in the kernel.
struct Storage {
  Storage() {
    initiator.connect(target);
    target.connect(initiator);
  }

  Network network;
  Node here{network, Node::Family::ipv4, 1U << 20, true};
  Node there{network};
  Endpoint initiator{here};
  Endpoint target{there};
};

TEST_CASE_METHOD(Storage, "a registration does not wait for earlier requests") {
  std::vector<Packet> sent;
  record(network, sent);
  const FastRegion fast(here.pd);
  initiator.post({NDV_WQE_WRITE, 8});
  initiator.post(fast.registration());
  initiator.post({NDV_WQE_WRITE, 8});
  CHECK(sent.size() == 2);
  CHECK(initiator.drain().empty());
  network.run();
  CHECK(syndromes_of(initiator) == Syndromes{0, 0, 0});
}

TEST_CASE_METHOD(Storage, "a registration that is refused fails in its turn") {
  const FastRegion fast(here.pd);
  initiator.post({NDV_WQE_WRITE, 8});
  initiator.post(fast.registration());
  initiator.post(fast.registration());
  initiator.post({NDV_WQE_WRITE, 8});
  network.run();
  CHECK(syndromes_of(initiator) == Syndromes{0, 0, NDV_MW_BIND_ERR, NDV_WR_FLUSH_ERR});
}

TEST_CASE_METHOD(Storage, "a registration of more than its pages reaches only those") {
  const FastRegion fast(here.pd);
  initiator.post({.opcode = NDV_WQE_FAST_REG, .length = 9, .key = fast.key()});
  CHECK(syndromes_of(initiator) == Syndromes{0});
  target.post({.opcode = NDV_WQE_WRITE, .length = 8, .key = fast.key()});
  target.post({.opcode = NDV_WQE_WRITE, .length = 9, .key = fast.key()});
  network.run();
  CHECK(syndromes_of(target) == Syndromes{0, NDV_REMOTE_ACCESS_ERR});
}

TEST_CASE_METHOD(Storage, "a response that was left for the wire answers no read by loopback") {
  Endpoint reader(here), turncoat(here), stranger(there);
  reader.connect(turncoat);
  turncoat.connect(reader);
  stranger.connect(turncoat);
  turncoat.fill(0, 2 * Endpoint::kMtu, 1);
  turncoat.change_path(stranger);
  here.wire_verdict = NDV_LINK_FULL;
  stranger.post({NDV_WQE_READ, Endpoint::kMtu});
  network.run(2 * kLatency);
  stranger.enter(NDV_QPS_RESET);
  turncoat.change_path(reader);
  reader.post({NDV_WQE_READ, 2 * Endpoint::kMtu});
  network.run();
  const bool succeeded = syndromes_of(reader) == Syndromes{0};
  CHECK(succeeded == same(reader.memory, turncoat.memory));
}

TEST_CASE_METHOD(Storage, "under loss each registration is made once, and completes in order") {
  std::mt19937 dice(GENERATE(range(0U, 100U)));
  network.fate = [&](const Packet&) {
    return std::vector(dice() % 16 == 0 ? 0 : 1, kLatency * (1 + dice() % 3));
  };
  std::list<FastRegion> regions;
  std::vector<int> posted;
  while (posted.size() < Endpoint::kDepth) {
    const Request transfer{dice() % 2 ? NDV_WQE_WRITE : NDV_WQE_READ, 600};
    const Request request = dice() % 2 ? regions.emplace_back(here.pd).registration() : transfer;
    initiator.post(request);
    posted.push_back(request.opcode);
  }
  network.run();
  std::vector<int> completed;
  for (const Completion& completion : initiator.drain()) {
    completed.push_back(completion.opcode);
  }
  REQUIRE(completed == posted);
  target.fill(0, 8, 1);
  target.post({.opcode = NDV_WQE_WRITE, .length = 8, .key = regions.back().key()});
  network.run();
  CHECK(same(regions.back().bytes, target.slice(0, 8)));
}

TEST_CASE("a repeated read that outlives its key does no harm") {
  Network network;
  Node here(network, Node::Family::ipv4, kPageSize, true), there(network);
  Endpoint initiator(here), target(there);
  initiator.connect(target);
  target.connect(initiator);
  std::optional<FastRegion> fast(std::in_place, here.pd);
  fast->bytes.resize(4 * Endpoint::kMtu);
  initiator.post({.opcode = NDV_WQE_FAST_REG, .length = 4 * Endpoint::kMtu, .key = fast->key()});
  std::vector<Packet> sent;
  record(network, sent);
  target.post({.opcode = NDV_WQE_READ, .length = 4 * Endpoint::kMtu, .key = fast->key()});
  network.run();
  REQUIRE(syndromes_of(target) == Syndromes{0});
  here.receive(Packet(sent.front()));
  fast.reset();
  network.run();
  CHECK(initiator.state() == NDV_QPS_RTS);
}

struct SharedDevice : Connection {
  SharedDevice() {
    ndv_context_request request{};
    ndv_context_response response{};
    request.abi_version = NDV_ABI_VERSION;
    request.mappings[NDV_CONTEXT_UAR] = {
        NDV_MAPPING_IO_SPACE, {NDV_MAPPING_CACHED}, {}, kPageSize, 0};
    must(ndv_context_create(here.device, &here, true, &request, &response, &kernel));
    must(ndv_pd_create(kernel, &kernel_pd));
  }
  ~SharedDevice() {
    ndv_pd_destroy(kernel_pd);
    ndv_context_destroy(kernel);
  }
  SharedDevice(const SharedDevice&) = delete;
  SharedDevice& operator=(const SharedDevice&) = delete;

  // Between the process and the kernel, for what the node does next.
  void change_users() {
    std::swap(here.context, kernel);
    std::swap(here.pd, kernel_pd);
  }

  ndv_context* kernel = nullptr;
  ndv_pd* kernel_pd = nullptr;
};

TEST_CASE_METHOD(SharedDevice, "a process can neither have nor register a fast region") {
  ndv_fast_mr* own = nullptr;
  CHECK(ndv_fast_mr_create(here.pd, nullptr, &own) == -EPERM);
  const FastRegion fast(kernel_pd);
  requester.post(fast.registration());
  CHECK(syndromes_of(requester) == Syndromes{NDV_MW_BIND_ERR});
}

TEST_CASE_METHOD(SharedDevice, "a process cannot take the window of the kernel's QPs") {
  constexpr Request kLong{NDV_WQE_WRITE, 2 * kWindow * Endpoint::kMtu};
  requester.post(kLong);
  change_users();
  Endpoint consumer(here);
  consumer.connect(responder);
  consumer.post(kLong);
  change_users();
  CHECK(here.counter(NDV_COUNT_SENT_PACKETS) == std::uint64_t{2} * kWindow);
}

TEST_CASE_METHOD(SharedDevice, "processes cannot use up the keys of fast regions") {
  std::vector<ndv_mr*> regions;
  std::vector<ndv_mw*> windows;
  const ndv_mr_attr empty{here.pd, {}, 0, 0, 0, nullptr};
  for (ndv_mr* region = nullptr; ndv_mr_create(&empty, &region) == 0;) {
    regions.push_back(region);
  }
  for (ndv_mw* window = nullptr; ndv_mw_create(here.pd, 1, &window) == 0;) {
    windows.push_back(window);
  }
  std::list<FastRegion> fast;
  while (fast.size() < NDV_MAX_FAST_MR) {
    fast.emplace_back(kernel_pd);
  }
  CHECK(regions.size() + 1 == NDV_MAX_MR);
  CHECK(windows.size() == NDV_MAX_MW);
  CHECK_THROWS(FastRegion(kernel_pd));
  std::ranges::for_each(regions, ndv_mr_destroy);
  std::ranges::for_each(windows, ndv_mw_destroy);
}

}  // namespace
}  // namespace ndv::sim

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Pages that come late, flushes and atomic writes, on a wire that may lose packets.
#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <random>

#include "engine/roce/icrc.h"
#include "tests/engine/checks.hpp"

namespace ndv::sim {
namespace {

constexpr std::uint32_t kSize = 8 * kPageSize;
constexpr std::uint64_t kFaultTime = 3000 * kMicrosecond;

// An on-demand region at address 0, whose pages come a while after they are asked for.
class SlowMemory {
 public:
  SlowMemory(Network& network, Node& node) : network_(network) {
    constexpr u32 kAccess = NDV_ACCESS_LOCAL_WRITE | NDV_ACCESS_REMOTE_WRITE |
                            NDV_ACCESS_REMOTE_READ | NDV_ACCESS_REMOTE_ATOMIC |
                            NDV_ACCESS_ON_DEMAND | NDV_ACCESS_FLUSH_PERSISTENT;
    const ndv_mr_attr attr{node.pd, {bytes_, nullptr, true}, 0, kSize, kAccess, nullptr};
    must(ndv_mr_create(&attr, &region_));
    node.serve_pages = [this](ndv_page_request& request) { return serve(request); };
  }
  ~SlowMemory() {
    ndv_mr_destroy(region_);
    munmap(bytes_, kSize);
  }
  SlowMemory(const SlowMemory&) = delete;
  SlowMemory& operator=(const SlowMemory&) = delete;

  std::uint32_t key() const { return ndv_mr_key(region_); }

  void evict() {
    mprotect(bytes_, kSize, PROT_NONE);
    asked_.clear();
  }

  std::uint64_t hole = kSize;  // no page from here on ever comes
  std::uint64_t fault_time = kFaultTime;
  std::vector<ndv_page_request> requests;
  int write_backs = 0;

 private:
  ndv_paging serve(ndv_page_request& request) {
    const u64 first = request.offset / kPageSize * kPageSize;
    const u64 end = request.offset + request.length;
    requests.push_back(request);
    request.waited = network_.now() - asked_.try_emplace(end, network_.now()).first->second;
    if (request.waited < fault_time) {
      return NDV_PAGES_NOT_YET;
    }
    if (end > hole) {
      return NDV_PAGES_FAILED;
    }
    write_backs += request.need == NDV_NEED_WRITE_BACK ? 1 : 0;
    mprotect(bytes_ + first, end - first, PROT_READ | PROT_WRITE);
    return NDV_PAGES_SERVED;
  }

  Network& network_;
  u8* bytes_ =
      static_cast<u8*>(mmap(nullptr, kSize, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  ndv_mr* region_ = nullptr;
  std::map<u64, u64> asked_;
};

struct Paging : Connection {
  Paging() : Connection({.rnr_retry = 6}) { ndv_copying_process = GENERATE(0, getpid()); }

  void lose_some(unsigned seed) {
    network.fate = [dice = std::mt19937(seed)](const Packet&) mutable {
      return std::vector(dice() % 32 == 0 ? 0 : 1, kLatency);
    };
  }

  int outcome_of(const Request& request) {
    near.evict();
    far.evict();
    requester.post(request);
    network.run();
    const Syndromes syndromes = syndromes_of(requester);
    REQUIRE(syndromes.size() == 1);
    return syndromes[0];
  }

  SlowMemory near{network, here};
  SlowMemory far{network, there};
};

TEST_CASE_METHOD(Paging, "data passes through late pages at both ends, under loss") {
  lose_some(GENERATE(range(0U, 10U)));
  constexpr u32 kLength = 5 * kPageSize;
  requester.fill(0, kLength, 1);
  REQUIRE(outcome_of({.opcode = NDV_WQE_WRITE, .length = kLength, .remote = 7, .key = far.key()}) ==
          0);
  REQUIRE(outcome_of({.opcode = NDV_WQE_READ,
                      .length = kLength,
                      .local = 9,
                      .remote = 7,
                      .key = far.key(),
                      .lkey = near.key()}) == 0);
  responder.post_recv(0, kLength);
  REQUIRE(outcome_of({.length = kLength, .local = 9, .lkey = near.key()}) == 0);
  CHECK(same(responder.slice(0, kLength), requester.slice(0, kLength)));
}

TEST_CASE_METHOD(Paging, "an atomic whose pages are late is carried out once") {
  lose_some(GENERATE(range(0U, 10U)));
  REQUIRE(outcome_of({.opcode = NDV_WQE_ATOMIC_WRITE, .operand = 30, .key = far.key()}) == 0);
  for (int i = 0; i < 12; i++) {
    REQUIRE(outcome_of({.opcode = NDV_WQE_FETCH_ADD,
                        .length = 8,
                        .operand = 1,
                        .key = far.key(),
                        .lkey = near.key()}) == 0);
  }
  REQUIRE(outcome_of({.opcode = NDV_WQE_READ, .length = 8, .key = far.key()}) == 0);
  CHECK(requester.memory[0] == 42);
}

TEST_CASE_METHOD(Paging, "a hole in mid-message fails the request at whichever end has it") {
  const bool is_near = GENERATE(false, true);
  (is_near ? near : far).hole = 2 * kPageSize;
  CHECK(outcome_of({.opcode = GENERATE(NDV_WQE_WRITE, NDV_WQE_READ),
                    .length = kSize,
                    .key = far.key(),
                    .lkey = near.key()}) == (is_near ? NDV_LOCAL_PROT_ERR : NDV_REMOTE_ACCESS_ERR));
}

TEST_CASE_METHOD(Paging, "a request that is lost ahead of a hole is repeated") {
  network.fate = [&](const Packet&) {
    return std::vector(network.now() > 2 * kFaultTime ? 1 : 0, kLatency);
  };
  near.hole = 0;
  requester.post({NDV_WQE_WRITE, 8});
  requester.post({.opcode = NDV_WQE_WRITE, .length = 8, .lkey = near.key()});
  network.run();
  CHECK(syndromes_of(requester) == Syndromes{0, NDV_LOCAL_PROT_ERR});
}

TEST_CASE_METHOD(Paging, "a request that is lost ahead of a page that never comes is repeated") {
  const bool peer_lives = GENERATE(false, true);
  network.fate = [&](const Packet&) {
    return std::vector(peer_lives && network.now() > kFaultTime ? 1 : 0, kLatency);
  };
  near.fault_time = UINT64_MAX;
  requester.post({NDV_WQE_WRITE, 8});
  requester.post({.opcode = NDV_WQE_WRITE, .length = 8, .lkey = near.key()});
  network.run(2 * kSecond);
  CHECK(syndromes_of(requester) ==
        (peer_lives ? Syndromes{0} : Syndromes{NDV_RETRY_EXC_ERR, NDV_WR_FLUSH_ERR}));
}

TEST_CASE_METHOD(Paging, "a link that is merely full is no reason to ask for pages") {
  const Request write{.opcode = NDV_WQE_WRITE, .length = 8, .lkey = near.key()};
  REQUIRE(outcome_of(write) == 0);
  near.requests.clear();
  here.wire_verdict = NDV_LINK_FULL;
  requester.post(write);
  here.wire_verdict = NDV_LINK_TAKEN;
  ndv_qp_work(here.device, requester.qpn());
  network.run();
  CHECK(syndromes_of(requester) == Syndromes{0});
  CHECK(near.requests.empty());
}

TEST_CASE_METHOD(Paging, "a wait for a page within a message leaves the others their window") {
  Endpoint other(here), others_peer(there);
  other.connect(others_peer);
  others_peer.connect(other);
  REQUIRE(outcome_of({.opcode = NDV_WQE_WRITE,
                      .length = kPageSize / 8,
                      .local = 7 * kPageSize / 8,
                      .lkey = near.key()}) == 0);
  near.fault_time = UINT64_MAX;
  requester.post({.opcode = NDV_WQE_WRITE,
                  .length = kPageSize,
                  .local = 7 * kPageSize / 8,
                  .lkey = near.key()});
  network.run(kSecond);
  const std::uint64_t before = here.counter(NDV_COUNT_SENT_PACKETS);
  other.post({NDV_WQE_WRITE, 2 * kWindow * Endpoint::kMtu});
  CHECK(here.counter(NDV_COUNT_SENT_PACKETS) - before == kWindow);
}

TEST_CASE_METHOD(Paging, "a receive's elements are fetched together, and nothing between them") {
  constexpr u32 kElements = kSize / kPageSize;
  const u32 each = GENERATE(Endpoint::kMtu / kElements, 300);
  Endpoint sender(here), receiver(there, NDV_QPT_RC, kPageSize, kElements);
  sender.connect(receiver, {.rnr_retry = 6});
  receiver.connect(sender);
  std::vector<ndv_element> elements;
  for (u64 page = 0; page < kElements; ++page) {
    elements.push_back({page * kPageSize, each, far.key()});
  }
  receiver.post_recv(elements);
  sender.post({.length = kElements * each});
  network.run();
  CHECK(syndromes_of(sender) == Syndromes{0});
  CHECK(syndromes_of(receiver) == Syndromes{0});
  for (const ndv_page_request& request : far.requests) {
    REQUIRE(request.offset % kPageSize + request.length + request.ahead <= each);
  }
}

TEST_CASE_METHOD(Paging, "a persistent flush waits for its write-back, which a repeat does not") {
  std::vector<Packet> sent;
  lose_first(network, kRcReadResponseOnly, sent);
  const u32 flags = NDV_FLUSH_PERSISTENT | NDV_FLUSH_WHOLE_REGION;
  CHECK(outcome_of(
            {.opcode = NDV_WQE_FLUSH, .length = 5, .remote = 6, .imm = flags, .key = far.key()}) ==
        0);
  CHECK(far.write_backs == 1);
  const Bytes& packet = sent.front().bytes;
  REQUIRE(packet.size() == 12 + 4 + 16 + 4);
  CHECK(Bytes{packet[0], packet[15], packet[23], packet[31]} == Bytes{0x1c, 0x12, 6, 5});
}

TEST_CASE_METHOD(Paging, "a flush has the right CRC, until a peer that wants rxe's drops it") {
  const bool peer_is_rxe = GENERATE(false, true);
  int dropped = 0;
  network.fate = [&](const Packet& packet) {
    Bytes right = packet.bytes;
    ndv_icrc_append(&packet.path, &packet.envelope, right.data(), static_cast<u32>(right.size()));
    const bool passes = (right != packet.bytes) == (peer_is_rxe && right[0] == NDV_FLUSH_OPCODE);
    dropped += passes ? 0 : 1;
    return std::vector(passes ? 1 : 0, kLatency);
  };
  for (int i = 0; i < 3; i++) {
    CHECK(outcome_of({.opcode = NDV_WQE_FLUSH,
                      .length = 5,
                      .imm = NDV_FLUSH_PERSISTENT,
                      .key = far.key()}) == 0);
  }
  CHECK(dropped == (peer_is_rxe ? 1 : 0));
}

TEST_CASE_METHOD(Paging, "a repeated atomic write does not undo a later write") {
  std::vector<Packet> sent;
  record(network, sent);
  CHECK(outcome_of({.opcode = NDV_WQE_ATOMIC_WRITE, .operand = 42}) == 0);
  const Packet first = sent.front();
  REQUIRE(first.bytes.size() == 12 + 16 + 8 + 4);
  CHECK(Bytes{first.bytes[0], first.bytes[27]} == Bytes{0x1d, 8});
  CHECK(std::memcmp(&first.bytes[28], responder.memory.data(), 8) == 0);
  responder.memory[0] = 43;
  there.receive(first);
  CHECK(responder.memory[0] == 43);
  CHECK(sent.back().bytes[0] == kRcReadResponseOnly);
}

TEST_CASE("a guarded access leaves the program its handler and its mask") {
  struct sigaction before = {}, after = {};
  sigset_t blocked, mask;
  sigaction(SIGSEGV, nullptr, &before);
  sigfillset(&blocked);
  pthread_sigmask(SIG_SETMASK, &blocked, &mask);
  void* hole = mmap(nullptr, kPageSize, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const bool survived =
      ndv_try_access([](void* word) { *static_cast<volatile int*>(word) = 1; }, hole);
  pthread_sigmask(SIG_SETMASK, &mask, &blocked);
  sigaction(SIGSEGV, nullptr, &after);
  munmap(hole, kPageSize);
  CHECK(!survived);
  CHECK(sigismember(&blocked, SIGSEGV) == 1);
  CHECK(after.sa_handler == before.sa_handler);
}

}  // namespace
}  // namespace ndv::sim

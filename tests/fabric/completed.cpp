// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Once a request has completed, in any way, its memory is the program's again.
#include <cstring>
#include <random>

#include "tests/fabric/fixture.hpp"
#include "tests/reliability/activity.hpp"

namespace ndv::test {
namespace {

// Neither blank nor random.
constexpr uint8_t kReused = 0x5a;
constexpr uint32_t kLongest = 1 << 20;
constexpr uint64_t kReady = 1;
constexpr uint64_t kPosted = 2;

enum class Ending {
  flush,
  reset,
  destroy,
  // The peer refuses the request before it.
  failure,
  // The QP refuses a request of the peer, and so fails with no call of the program's.
  refusal,
};

// A step for the peer. It waits until `signal` says that the request under test is posted, posts
// `write` once, and polls. So it works on that request just while its sender refuses the write.
auto trespassing(const Endpoint& from, const Request& write, const Buffer& signal) {
  signal.set_word(0);
  return [write, qp = from.qp, cq = from.send_cq, word = static_cast<uint64_t*>(signal.pointer())] {
    const std::atomic_ref stage(*word);
    if (uint64_t fresh = 0; stage.compare_exchange_strong(fresh, kReady)) {
      ibv_wc completion{};
      ibv_poll_cq(cq, 1, &completion);
      eventually([&] { return stage == kPosted; });
      Request copy = write;
      ibv_send_wr* bad = nullptr;
      must(ibv_post_send(qp, copy.prepared(), &bad), "ibv_post_send");
      eventually([&] { return ibv_poll_cq(cq, 1, &completion) == 1; });
    }
  };
}

// The request under test is `a`'s, in this process. It ends while the peer is stopped, or at a
// random moment while the peer works on it.
struct Completing : Apart {
  Completing() { join(near, far); }

  template <class Round>
  void for_each_round(const Round& round) {
    for (const uint32_t length : {8U, 40'000U, kLongest}) {
      for (int repeat = 0; repeat < (length == kLongest ? 6 : 2); ++repeat) {
        stops = repeat == 0;
        CAPTURE(length, stops);
        round(local.first(length), remote.first(length));
      }
    }
  }

  void start(const Options& options = {}) {
    connect(options);
    REQUIRE((delivers(a, b) && delivers(b, a)));
  }

  // Posts the request, ends it, and at once puts its memory to another use.
  void end_and_reuse(const Request& request, Ending ending, const Buffer& memory) {
    std::optional<Stopped> stopped;
    if (stops && ending != Ending::refusal) {
      stopped.emplace(peer);
    }
    if (ending == Ending::failure) {
      // The peer refuses this one only when it runs again.
      a.post(wr::write(local.first(1), remote.with_wrong_key()));
      a.post(request);
      stopped.reset();
      REQUIRE(a.sent() == failed(IBV_WC_REM_ACCESS_ERR));
      REQUIRE(a.sent() == flushed());
    } else if (ending == Ending::refusal) {
      const Request bad = wr::write(remote.first(1), local.with_wrong_key());
      const Activity trespass(there, trespassing(b, bad, signal));
      REQUIRE(eventually([&] { return signal.word() == kReady; }));
      a.post(request);
      signal.set_word(kPosted);
      a.sent();
      return reuse(memory);
    } else {
      a.post(request);
      end(ending, a.send_cq);
    }
    reuse(memory);
  }

  void end(Ending ending, ibv_cq* cq) {
    static std::minstd_rand random{Catch::rngSeed()};
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 200));
    if (ending == Ending::destroy) {
      REQUIRE(here.destroy(a.qp) == 0);
    } else if (ending == Ending::reset) {
      a.move(IBV_QPS_RESET);
    } else {
      a.move(IBV_QPS_ERR);
      const Completion completion = here.next_completion(cq);
      REQUIRE((completion == flushed() || completion == done()));
    }
  }

  // From the end, to meet a copy that is still under way.
  static void reuse(const Buffer& memory) {
    for (uint32_t end = memory.length; end > 0;) {
      const uint32_t size = std::min(end, 4096U);
      end -= size;
      std::memset(memory.bytes + end, kReused, size);
    }
  }

  // Each side has then seen all that the other has sent.
  bool drains() const { return delivers(near, far) && delivers(far, near); }

  static bool is_only_reused(const Buffer& memory) {
    return memory.bytes[0] == kReused &&
           std::memcmp(memory.bytes, memory.bytes + 1, memory.length - 1) == 0;
  }

  static bool has_no_reused_byte(const Buffer& memory) {
    return std::memchr(memory.bytes, kReused, memory.length) == nullptr;
  }

  Endpoint near{here};
  Endpoint far{there};
  Buffer local = here.blank(kLongest);
  Buffer remote = there.blank(kLongest);
  Buffer signal = there.unregistered(sizeof(uint64_t));
  bool stops = false;
};

Ending each_ending() {
  return GENERATE(Ending::flush, Ending::reset, Ending::destroy, Ending::failure, Ending::refusal);
}

}  // namespace

TEST_CASE_METHOD(Completing, "the source of a request that has ended is no longer read") {
  const Ending ending = each_ending();
  const ibv_wr_opcode opcode = GENERATE(IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM);
  CAPTURE(ending, opcode);
  for_each_round([&](const Buffer& source, const Buffer& sink) {
    start();
    source.randomize();
    sink.erase();
    b.receive(sink);
    end_and_reuse(wr::any(opcode, source, sink), ending, source);
    REQUIRE(drains());
    REQUIRE(has_no_reused_byte(sink));
  });
}

TEST_CASE_METHOD(Completing,
                 "the source of an unreliable request that succeeded is no longer read") {
  const ibv_qp_type type = each_unreliable_transport();
  start({.type = type});
  const Buffer source = here.random(type == IBV_QPT_UD ? 1000 : 10'000);
  const Buffer sink = b.expect(source.length);
  {
    const Stopped stopped(peer);
    REQUIRE(a.perform(wr::send(source)) == done());
    reuse(source);
  }
  REQUIRE(b.received() == done());
  CHECK((!sink.is_blank() && has_no_reused_byte(sink)));
}

TEST_CASE_METHOD(Completing, "the sink of a read or atomic that has ended is no longer written") {
  const Ending ending = each_ending();
  const ibv_wr_opcode opcode = GENERATE(IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD);
  CAPTURE(ending, opcode);
  remote.randomize();
  for_each_round([&](const Buffer& sink, const Buffer& target) {
    start();
    end_and_reuse(wr::any(opcode, sink, target), ending, sink);
    REQUIRE(drains());
    REQUIRE(is_only_reused(sink));
  });
}

TEST_CASE_METHOD(Completing, "a receive that has ended is no longer written") {
  const Ending ending = GENERATE(Ending::flush, Ending::reset, Ending::destroy);
  const ibv_qp_type type = each_connected_transport();
  CAPTURE(ending);
  remote.randomize();
  for_each_round([&](const Buffer& sink, const Buffer& source) {
    start({.type = type});
    a.receive(sink);
    b.post(wr::send(source));
    std::optional<Stopped> stopped;
    if (stops) {
      stopped.emplace(peer);
    }
    end(ending, a.recv_cq);
    reuse(sink);
    stopped.reset();
    REQUIRE(drains());
    REQUIRE(is_only_reused(sink));
  });
}

}  // namespace ndv::test

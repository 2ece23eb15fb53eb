// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Posting and polling ask nothing of the heap, and so work when it has run out.
#include <sys/resource.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "tests/engine/heap.hpp"
#include "tests/verbs/suite.hpp"

namespace ndv::test {
namespace {

// Each process has its own.
Heap heap_in_verbs = Heap::kUnwatched;
ibv_context_ops provider_verbs;

template <auto verb>
void watch_verb(ibv_context* context) {
  provider_verbs.*verb = context->ops.*verb;
  context->ops.*verb = [](auto... arguments) {
    const HeapWatch watch(heap_in_verbs);
    return (provider_verbs.*verb)(arguments...);
  };
}

// These verbs are inline calls through the context, so this covers those that the fixture makes.
void watch_verbs(const Host& host, Heap state) {
  host.run([state, context = host.context] {
    heap_in_verbs = state;
    watch_verb<&ibv_context_ops::post_send>(context);
    watch_verb<&ibv_context_ops::post_recv>(context);
    watch_verb<&ibv_context_ops::post_srq_recv>(context);
    watch_verb<&ibv_context_ops::poll_cq>(context);
    watch_verb<&ibv_context_ops::req_notify_cq>(context);
    return 0;
  });
}

// `b` is in a process that this one has never talked to, or else in this one.
struct NoHeap {
  explicit NoHeap(bool apart = GENERATE(true, false))
      : peer(apart ? std::make_unique<Peer>() : nullptr) {
    const Heap state = GENERATE(Heap::kCounted, Heap::kExhausted);
    watch_verbs(here, state);
    watch_verbs(there, state);
  }
  ~NoHeap() {
    CHECK(HeapWatch::take_requests() == 0);
    if (there.is_alive()) {
      CHECK(there.run([] { return HeapWatch::take_requests(); }) == 0);
    }
  }
  NoHeap(const NoHeap&) = delete;
  NoHeap& operator=(const NoHeap&) = delete;

  void connect(const Options& for_a, const Options& for_b) {
    a = Endpoint{here, for_a};
    b = Endpoint{there, for_b};
    join(a, b);
  }
  void connect(const Options& options = {}) { connect(options, options); }

  std::unique_ptr<Peer> peer;
  Host here;
  Host there{peer.get()};
  Endpoint a;
  Endpoint b;
};

struct NoHeapApart : NoHeap {
  NoHeapApart() : NoHeap(true) {}
};

// Two CQs on one channel. Their events are raised by flushed receives, and so within the post.
struct NoHeapChannel : NoHeap {
  NoHeapChannel() : NoHeap(false) {
    for (Endpoint* end : {&a, &b}) {
      *end = Endpoint{here, {.recv_cq = here.create_cq(4, channel)}};
      end->advance(IBV_QPS_INIT);
      end->move(IBV_QPS_ERR);
    }
    make_nonblocking(channel->fd);
  }

  // It is free of assertions, which allocate.
  static bool raise_event(const Endpoint& end) {
    return ibv_req_notify_cq(end.recv_cq, 0) == 0 && end.try_receive({}) == 0 &&
           end.received() == flushed();
  }

  std::vector<ibv_cq*> read_events() const {
    std::vector<ibv_cq*> events;
    ibv_cq* cq = nullptr;
    for (void* unused = nullptr; ibv_get_cq_event(channel, &cq, &unused) == 0;) {
      ibv_ack_cq_events(cq, 1);
      events.push_back(cq);
    }
    return events;
  }

  ibv_comp_channel* channel = here.create_channel();
};

}  // namespace

TEST_CASE("The watch sees a request to the heap, and can refuse it") {
  for (const Heap state : {Heap::kCounted, Heap::kExhausted}) {
    void* block = nullptr;
    {
      const HeapWatch watch(state);
      block = std::malloc(1);
    }
    const bool refused = block == nullptr;
    std::free(block);
    CHECK(refused == (state == Heap::kExhausted));
    CHECK(HeapWatch::take_requests() == 1);
  }
}

TEST_CASE_METHOD(NoHeap, "The first messages to a peer need no heap") {
  connect({.type = each_transport()});
  CHECK(delivers(a, b));
  CHECK(delivers(b, a));
}

TEST_CASE_METHOD(NoHeap, "The first message to a group needs no heap") {
  connect({.type = IBV_QPT_UD});
  const ibv_gid group = multicast_group(0);
  const Buffer message = here.random(100);
  const Buffer sink = b.expect(message.length);
  REQUIRE(b.try_attach(group) == 0);
  ibv_ah* ah = here.create_ah(route(device().ipv4_gid_index, group));
  CHECK(a.perform(wr::send(message).to(ah, 0xffffff, default_qkey)) == done());
  CHECK(b.received() == done());
  CHECK(same(sink, message));
  CHECK(b.try_detach(group) == 0);
}

TEST_CASE_METHOD(NoHeap, "A datagram to a QP that nobody has needs no heap") {
  connect({.type = IBV_QPT_UD});
  const uint32_t absent = b.qpn ^ 0x800000;
  b.expect(100);
  CHECK(a.perform(wr::send(here.random(100)).to(a.ah, absent, default_qkey)) == done());
  CHECK(b.receives_nothing());
}

TEST_CASE_METHOD(NoHeap, "Writes, reads and atomics need no heap") {
  connect();
  for (const uint32_t length : {8, 3000, 400'000}) {
    const Buffers source = pieces(here.random(2 * length), 4, length / 4);
    const Buffer target = there.blank(length);
    const Buffer sink = here.blank(length);
    CHECK(a.perform(wr::write(source, target)) == done());
    CHECK(a.perform(wr::read(sink, target)) == done());
    CHECK(same(sink, source));
  }
  const Buffer word = there.blank(8);
  word.set_word(5);
  CHECK(a.perform(wr::fetch_add(here.blank(8), word, 2)) == done());
  CHECK(word.word() == 7);
}

TEST_CASE_METHOD(NoHeapApart, "Filling the ring to a stopped peer needs no heap") {
  // More than any ring holds, in small messages and in large ones.
  const auto [count, length] = GENERATE(std::pair(6000U, 40U), std::pair(24U, 256U * 1024));
  connect({.type = each_connected_transport(), .depth = count});
  REQUIRE(delivers(a, b));
  const Buffer message = here.random(length);
  const Buffer sink = there.blank(length);
  b.host->run([qp = b.qp, piece = sink.sge(), count = count] {
    ibv_sge entry = piece;
    ibv_recv_wr request{0, nullptr, &entry, 1};
    for (uint32_t i = 0; i < count; ++i) {
      ibv_recv_wr* bad = nullptr;
      must(ibv_post_recv(qp, &request, &bad), "ibv_post_recv");
    }
    return 0;
  });
  {
    const Stopped stopped(*peer);
    for (uint32_t i = 1; i < count; ++i) {
      a.post(wr::send(message).unsignalled());
    }
    a.post(wr::send(message));
    CHECK(a.sends_nothing());
  }
  CHECK(a.sent() == done());
  CHECK(b.host->run([cq = b.recv_cq, count = count] {
    uint32_t arrived = 0;
    return eventually([&] {
      for (ibv_wc wc{}; ibv_poll_cq(cq, 1, &wc) == 1 && wc.status == IBV_WC_SUCCESS;) {
        ++arrived;
      }
      return arrived == count;
    });
  }));
  CHECK(same(sink, message));
}

TEST_CASE_METHOD(NoHeap, "Waiting for a receive needs no heap") {
  connect();
  const Buffer message = here.random(100);
  a.post(wr::send(message));
  CHECK(a.sends_nothing());
  const Buffer sink = b.expect(message.length);
  CHECK(a.sent() == done());
  CHECK(b.received() == done());
  CHECK(same(sink, message));
}

TEST_CASE_METHOD(NoHeap, "Running out of retries needs no heap") {
  connect({.timeout = 8, .retries = 2, .rnr_retries = 2, .rnr_timer = 1});
  SECTION("for want of a receive") {
    CHECK(a.perform(wr::send(here.random(100))) == failed(IBV_WC_RNR_RETRY_EXC_ERR));
  }
  SECTION("for want of a response") {
    b.move(IBV_QPS_RESET);
    CHECK(a.perform(wr::send(here.random(100))) == failed(IBV_WC_RETRY_EXC_ERR));
  }
}

TEST_CASE_METHOD(NoHeap, "Errors and their events need no heap") {
  connect();
  b.expect(100, 1);
  SECTION("at the responder") {
    a.post(wr::write(here.random(100), there.blank(100).with_wrong_key()));
    CHECK(b.received() == flushed(1));
    CHECK(a.sent() == failed(IBV_WC_REM_ACCESS_ERR));
    CHECK(there.next_event() == b.event(IBV_EVENT_QP_ACCESS_ERR));
  }
  SECTION("at the requester") {
    CHECK(a.perform(wr::send(here.random(100).with_wrong_key())) == failed(IBV_WC_LOC_PROT_ERR));
  }
  CHECK(a.perform(wr::send(here.random(100))) == flushed());
}

TEST_CASE_METHOD(NoHeap, "An SRQ's limit event needs no heap, however many are unread") {
  constexpr int rounds = 50;
  ibv_srq* srq = there.create_srq(4);
  connect({}, {.srq = srq});
  for (int round = 0; round < rounds; ++round) {
    REQUIRE(there.run([srq] {
      ibv_srq_attr limit{0, 0, 1};
      return ibv_modify_srq(srq, &limit, IBV_SRQ_LIMIT);
    }) == 0);
    REQUIRE(delivers(a, b));
  }
  b.move(IBV_QPS_ERR);
  for (int round = 0; round < rounds; ++round) {
    REQUIRE(there.next_event() == Event{IBV_EVENT_SRQ_LIMIT_REACHED, srq});
  }
  CHECK(there.next_event() == b.event(IBV_EVENT_QP_LAST_WQE_REACHED));
}

TEST_CASE_METHOD(NoHeap, "A message to an armed CQ needs no heap") {
  ibv_comp_channel* channel = here.create_channel();
  connect({.recv_cq = here.create_cq(4, channel)}, {});
  REQUIRE(ibv_req_notify_cq(a.recv_cq, 0) == 0);
  CHECK(delivers(b, a));
  CHECK(readable(channel->fd, patience));
}

TEST_CASE_METHOD(NoHeapChannel, "Unread completion events need no heap, and keep their order") {
  std::vector<ibv_cq*> raised;
  for (int i = 0; i < 3000; ++i) {
    const Endpoint& end = i % 3 == 0 ? a : b;
    REQUIRE(raise_event(end));
    raised.push_back(end.recv_cq);
  }
  CHECK((read_events() == raised));
}

TEST_CASE_METHOD(NoHeapChannel, "No completion event is lost when no page can be mapped either") {
  constexpr int rounds = 1000;
  rlimit former{};
  REQUIRE(getrlimit(RLIMIT_AS, &former) == 0);
  const rlimit none{0, former.rlim_max};
  bool raised = setrlimit(RLIMIT_AS, &none) == 0;
  for (int round = 0; round < rounds; ++round) {
    raised = raised && raise_event(a) && (round < rounds / 2 || raise_event(b));
  }
  REQUIRE(setrlimit(RLIMIT_AS, &former) == 0);
  REQUIRE(raised);
  const std::vector<ibv_cq*> events = read_events();
  CHECK(std::ranges::count(events, a.recv_cq) == rounds);
  CHECK(std::ranges::count(events, b.recv_cq) == rounds / 2);
}

}  // namespace ndv::test

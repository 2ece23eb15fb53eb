// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Completion queues, their channels, and the descriptors on which events arrive.
#include <sys/epoll.h>
#include <unistd.h>

#include <map>

#include "tests/verbs/suite.hpp"

namespace ndv::test {
namespace {

using namespace std::chrono_literals;

// `a` receives, into a CQ with a channel.
struct Notified : Pair {
  void start(ibv_qp_type type = IBV_QPT_RC) {
    connect({.type = type, .send_cq = cq, .recv_cq = cq}, {.type = type});
  }

  void arrive(unsigned send_flags = 0) {
    a.receive(sink);
    REQUIRE(b.perform(wr::send({}).with(send_flags)) == done());
  }

  bool is_notified() const {
    ibv_cq* source = nullptr;
    void* cq_context = nullptr;
    if (!readable(channel->fd, patience) || ibv_get_cq_event(channel, &source, &cq_context) != 0) {
      return false;
    }
    ibv_ack_cq_events(source, 1);
    return source == cq && cq_context == here.context;
  }

  bool is_silent() const { return !readable(channel->fd, 5ms); }
  void arm(int solicited_only = 0) const { REQUIRE(ibv_req_notify_cq(cq, solicited_only) == 0); }

  ibv_comp_channel* channel = here.create_channel();
  ibv_cq* cq = here.create_cq(64, channel);
  Buffer sink = here.blank(64);
};

TEST_CASE_METHOD(Notified, "An armed CQ notifies once") {
  start(each_transport());
  for (int round = 0; round < 5; ++round) {
    arm();
    arrive();
    REQUIRE(is_notified());
    arrive();
    REQUIRE((a.received() == done() && a.received() == done()));
  }
  CHECK(is_silent());
}

TEST_CASE_METHOD(Notified, "Arming a CQ reports only later completions") {
  start();
  arrive();
  CHECK(is_silent());
  arm();
  CHECK(is_silent());
  arrive();
  CHECK(is_notified());
}

TEST_CASE_METHOD(Notified, "A sender that sleeps is notified of its completion") {
  start();
  const Buffer target = there.blank(64);
  b.receive(target);
  arm();
  a.post(wr::any(GENERATE(IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ), sink, target));
  CHECK(is_notified());
  CHECK(a.sent() == done());
}

TEST_CASE_METHOD(Notified, "A CQ armed for solicited events waits for one") {
  start(each_transport());
  arm(1);
  arrive();
  REQUIRE(a.received() == done());
  CHECK(is_silent());
  arrive(IBV_SEND_SOLICITED);
  CHECK(is_notified());
}

TEST_CASE_METHOD(Notified, "A write with immediate data can be solicited") {
  start();
  arm(1);
  a.receive({});
  b.post(wr::write({}, {}).immediate(1).with(IBV_SEND_SOLICITED));
  CHECK(is_notified());
}

TEST_CASE_METHOD(Notified, "A failed completion counts as solicited") {
  SKIP_ON_RXE("on Linux 6.12 does not notify for a flush");
  start();
  arm(1);
  a.receive(sink);
  a.move(IBV_QPS_ERR);
  CHECK(is_notified());
}

TEST_CASE_METHOD(Notified, "Arming for any completion outranks arming for solicited ones") {
  start();
  const int first = GENERATE(0, 1);
  arm(first);
  arm(1 - first);
  arrive();
  CHECK(is_notified());
}

TEST_CASE_METHOD(Notified, "No completion is lost between polling and arming") {
  constexpr int total = 200;
  connect({.depth = total, .recv_cq = cq = here.create_cq(total, channel)}, {.depth = total});
  for (int i = 0; i < total; ++i) {
    a.receive({});
  }
  const std::jthread sender{[&] {
    for (int i = 0; i < total; ++i) {
      b.try_post(wr::send({}));
    }
  }};
  for (int seen = 0; seen < total;) {
    arm();
    ibv_wc completions[total];
    seen += ibv_poll_cq(cq, total, completions);
    REQUIRE((seen == total || is_notified()));
  }
}

TEST_CASE_METHOD(Notified, "Event descriptors work with O_NONBLOCK and epoll") {
  ibv_srq* srq = here.create_srq(4);
  connect({.recv_cq = cq, .srq = srq}, {});
  const int epoll = epoll_create1(EPOLL_CLOEXEC);
  for (const int fd : {channel->fd, here.context->async_fd}) {
    make_nonblocking(fd);
    epoll_event interest{EPOLLIN | EPOLLET, {.fd = fd}};
    REQUIRE(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &interest) == 0);
  }
  const auto next_ready = [&] {
    epoll_event ready{};
    return epoll_wait(epoll, &ready, 1, patience / 1ms) == 1 ? ready.data.fd : -1;
  };
  for (int round = 0; round < 2; ++round) {
    ibv_cq* source = nullptr;
    void* cq_context = nullptr;
    ibv_async_event event{};
    CHECK((ibv_get_cq_event(channel, &source, &cq_context) == -1 && errno == EAGAIN));
    CHECK((ibv_get_async_event(here.context, &event) == -1 && errno == EAGAIN));
    arm();
    arrive();
    CHECK(next_ready() == channel->fd);
    CHECK(is_notified());
    a.receive(sink);
    ibv_srq_attr limit{0, 0, 4};
    REQUIRE(ibv_modify_srq(srq, &limit, IBV_SRQ_LIMIT) == 0);
    b.post(wr::send({}).unsignalled());
    CHECK(next_ready() == here.context->async_fd);
    CHECK(here.next_event() == Event{IBV_EVENT_SRQ_LIMIT_REACHED, srq});
    REQUIRE((a.received() == done() && a.received() == done()));
  }
  close(epoll);
}

TEST_CASE_METHOD(Notified, "Destroying a CQ withdraws its unread notification") {
  start();
  arm();
  arrive();
  REQUIRE(readable(channel->fd, patience));
  CHECK(here.destroy(channel) == EBUSY);
  CHECK(here.destroy(cq) == EBUSY);
  REQUIRE(here.destroy(a.qp) == 0);
  REQUIRE(here.destroy(cq) == 0);
  CHECK(is_silent());
}

TEST_CASE_METHOD(Single, "Destroying a QP withdraws its unread event") {
  SKIP_ON_RXE("on Linux 6.1 has no last-WQE event");
  const Endpoint gone{host, {.srq = host.create_srq(1)}};
  Endpoint kept{host, {.srq = gone.options.srq}};
  for (Endpoint endpoint : {gone, kept}) {
    endpoint.advance(IBV_QPS_INIT);
    endpoint.move(IBV_QPS_ERR);
  }
  REQUIRE(readable(host.context->async_fd, patience));
  REQUIRE(host.destroy(gone.qp) == 0);
  CHECK(host.next_event() == kept.event(IBV_EVENT_QP_LAST_WQE_REACHED));
  CHECK(host.has_no_event());
}

TEST_CASE_METHOD(Single, "A CQ needs a size and a vector that exists") {
  const auto refusal = [&](int entries, int vector) {
    return host.refusal(
        [&] { return ibv_create_cq(host.context, entries, nullptr, nullptr, vector); });
  };
  CHECK(refusal(0, 0) == EINVAL);
  CHECK(refusal(-1, 0) == EINVAL);
  CHECK(refusal(1, -1) == EINVAL);
  CHECK(refusal(1, host.context->num_comp_vectors) == EINVAL);
  CHECK(refusal(1, host.context->num_comp_vectors - 1) == 0);
}

// Completions of `a`'s sends, numbered in order, in a CQ that `b` does not use.
struct Counted : Pair {
  void start(int entries) {
    cq = here.create_cq(entries);
    connect({.depth = 256, .send_cq = cq}, {});
  }

  void produce(int count) {
    for (int i = 0; i < count; ++i) {
      a.post(wr::write({}, {}).id(produced++));
    }
  }

  // A request's effect does not show that its completion has been written, but the next one's does
  // once it has waited for a read.
  void produce_and_wait(int count) {
    produce(count);
    flag.erase();
    a.post_list({wr::read(scratch, flag).unsignalled(),
                 wr::write(mark, flag).unsignalled().with(IBV_SEND_FENCE)});
    REQUIRE(eventually([&] { return !flag.is_blank(); }));
  }

  void consume(int count) {
    for (int i = 0; i < count; ++i) {
      REQUIRE(a.sent() == done(consumed++));
    }
  }

  ibv_cq* cq = nullptr;
  uint64_t produced = 0;
  uint64_t consumed = 0;
  Buffer mark = here.random(1);
  Buffer scratch = here.blank(1);
  Buffer flag = there.blank(1);
};

TEST_CASE_METHOD(Counted, "A CQ holds as many entries as it says, across the wrap") {
  const int wanted = GENERATE(1, 2, 3, 4, 63, 64);
  start(wanted);
  REQUIRE(cq->cqe >= wanted);
  for (int round = 0; round < 3; ++round) {
    produce_and_wait(cq->cqe);
    consume(cq->cqe);
    produce(1);
    consume(1);
  }
  CHECK(here.has_no_event());
}

TEST_CASE_METHOD(Counted, "Polling returns no more than it is asked for") {
  start(16);
  produce_and_wait(5);
  ibv_wc completions[8] = {};
  CHECK(ibv_poll_cq(cq, 0, completions) == 0);
  CHECK(ibv_poll_cq(cq, 2, completions) == 2);
  CHECK(completions[2].qp_num == 0);
  CHECK(ibv_poll_cq(cq, 8, completions) == 3);
  CHECK(completions[2].wr_id == 4);
}

TEST_CASE_METHOD(Counted, "Resizing a CQ that is wrapped and not empty keeps the order") {
  start(15);
  for (const int size : {100, 10, 7, 64, 15}) {
    CAPTURE(size);
    produce_and_wait(cq->cqe - 3);
    consume(cq->cqe - 3);
    produce_and_wait(7);
    REQUIRE(ibv_resize_cq(cq, size) == 0);
    REQUIRE(cq->cqe >= size);
    produce_and_wait(cq->cqe - 7);
    consume(cq->cqe);
  }
  CHECK((a.sends_nothing() && here.has_no_event()));
}

TEST_CASE_METHOD(Counted, "A CQ cannot be resized below its contents or beyond the limit") {
  start(32);
  const int before = cq->cqe;
  produce_and_wait(20);
  for (const int size : {19, 3, 0, -1, device().limits.max_cqe + 1}) {
    CAPTURE(size);
    CHECK(ibv_resize_cq(cq, size) == EINVAL);
  }
  CHECK(cq->cqe == before);
  consume(20);
}

TEST_CASE_METHOD(Pair, "A CQ can be resized while completions arrive and are polled") {
  constexpr uint64_t total = 500;
  connect({.depth = total}, {.depth = total});
  for (uint64_t id = 0; id < total; ++id) {
    a.receive({}, id);
  }
  int resize_errors = 0;
  std::jthread resizer{[&](const std::stop_token& stop) {
    for (int round = 0; round < 4 || !stop.stop_requested(); ++round) {
      resize_errors += ibv_resize_cq(a.recv_cq, total << (round % 3)) != 0 ? 1 : 0;
      std::this_thread::sleep_for(100us);
    }
  }};
  const std::jthread sender{[&] {
    for (uint64_t id = 0; id < total; ++id) {
      b.try_post(wr::send({}));
    }
  }};
  for (uint64_t id = 0; id < total; ++id) {
    REQUIRE(a.received() == done(id));
  }
  resizer.request_stop();
  resizer.join();
  CHECK(resize_errors == 0);
}

TEST_CASE_METHOD(Counted, "A CQ that overruns takes its QP down, and no other") {
  SKIP_ON_RXE("does not fail the QP");
  start(4);
  produce(cq->cqe + 1);
  CHECK(here.next_event() == Event{IBV_EVENT_CQ_ERR, cq});
  CHECK(here.next_event() == a.event(IBV_EVENT_QP_FATAL));
  CHECK(a.reaches(IBV_QPS_ERR));
  connect();
  CHECK(delivers(a, b));
}

TEST_CASE_METHOD(Pair, "Receives can overrun a CQ too") {
  SKIP_ON_RXE("does not fail the QP");
  ibv_cq* small = there.create_cq(1);
  connect({}, {.recv_cq = small});
  for (int i = there.run([=] { return small->cqe; }); i >= 0; --i) {
    b.receive({});
    a.post(wr::send({}));
  }
  CHECK(there.next_event() == Event{IBV_EVENT_CQ_ERR, small});
  CHECK(there.next_event() == b.event(IBV_EVENT_QP_FATAL));
}

TEST_CASE_METHOD(Pair, "A CQ shared by the queues of many QPs keeps each queue's order") {
  ibv_cq* cq = here.create_cq(64);
  std::map<uint32_t, std::array<uint64_t, 2>> next_ids;
  for (int i = 0; i < 4; ++i) {
    connect({.send_cq = cq, .recv_cq = cq}, {});
    next_ids[a.qpn] = {};
    for (uint64_t id = 0; id < 4; ++id) {
      a.receive({}, id);
      b.receive({});
      a.post(wr::send({}).id(id));
      b.post(wr::send({}));
    }
  }
  for (int i = 0; i < 32; ++i) {
    const Completion completion = here.next_completion(cq);
    const size_t queue = completion.opcode == IBV_WC_RECV ? 1 : 0;
    REQUIRE(completion == done(next_ids.at(completion.qp_num)[queue]++));
  }
  CHECK(here.stays_empty(cq));
}

TEST_CASE_METHOD(Counted, "Destroying or resetting a QP removes its completions, and no others") {
  SKIP_ON_RXE("leaves them");
  start(64);
  Endpoint gone{here, {.send_cq = cq}};
  join(gone, gone);
  for (int i = 0; i < 5; ++i) {
    gone.post(wr::write({}, {}).id(99));
    produce_and_wait(1);
  }
  if (GENERATE(true, false)) {
    REQUIRE(here.destroy(gone.qp) == 0);
  } else {
    gone.move(IBV_QPS_RESET);
  }
  produce(1);
  consume(6);
  CHECK(a.sends_nothing());
}

}  // namespace
}  // namespace ndv::test

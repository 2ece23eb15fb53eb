// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The descriptors for completion events and asynchronous events.
#include <dlfcn.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>

#include <atomic>
#include <csignal>
#include <future>
#include <thread>

#include "tests/embedded/fixture.hpp"
#include "tests/support/catch.hpp"

namespace ndv::test {
namespace {

// Acknowledges the event. Null if the read fails.
ibv_qp* next_async_event(ibv_context* context) {
  ibv_async_event event{};
  if (ibv_get_async_event(context, &event) != 0) {
    return nullptr;
  }
  ibv_ack_async_event(&event);
  return event.event_type == IBV_EVENT_QP_LAST_WQE_REACHED ? event.element.qp : nullptr;
}

ibv_cq* next_completion_event(ibv_comp_channel* channel) {
  ibv_cq* cq = nullptr;
  void* cq_context = nullptr;
  if (ibv_get_cq_event(channel, &cq, &cq_context) != 0) {
    return nullptr;
  }
  ibv_ack_cq_events(cq, 1);
  return cq;
}

int read_error(int fd, std::size_t size = sizeof(ib_uverbs_async_event_desc)) {
  ib_uverbs_async_event_desc event{};
  return error_of(read(fd, &event, size));
}

}  // namespace

TEST_CASE("an event descriptor is readable exactly while it has events") {
  OpenDevice device;
  const int fd = device.context->async_fd;
  int on = 1;
  REQUIRE(ioctl(fd, FIONBIO, &on) == 0);
  ibv_qp* qp = device.create_qp(device.cq, device.srq);
  CHECK(!is_readable(fd));
  CHECK(read_error(fd) == EAGAIN);

  OpenDevice::fail_qp(qp);
  OpenDevice::fail_qp(qp);
  CHECK(read_error(fd, sizeof(ib_uverbs_async_event_desc) - 1) == EINVAL);
  CHECK(next_async_event(device.context) == qp);
  CHECK(is_readable(fd));
  CHECK(next_async_event(device.context) == qp);
  CHECK(!is_readable(fd));
}

TEST_CASE("a read takes one event, also when it is fortified") {
  OpenDevice device;
  ibv_comp_channel* channel = device.create_channel();
  ibv_qp* qp = device.create_qp(device.create_cq(channel));
  OpenDevice::fail_qp(qp);
  OpenDevice::raise_completion_event(qp);
  OpenDevice::raise_completion_event(qp);

  using CheckedRead = ssize_t (*)(int, void*, size_t, size_t);
  const auto checked_read = reinterpret_cast<CheckedRead>(dlsym(RTLD_DEFAULT, "__read_chk"));
  ib_uverbs_comp_event_desc events[2]{};
  CHECK(checked_read(channel->fd, events, sizeof(events), sizeof(events)) == sizeof(events[0]));
  CHECK(events[0].cq_handle == reinterpret_cast<std::uintptr_t>(qp->recv_cq));
  ibv_ack_cq_events(qp->recv_cq, 1);
  CHECK(next_completion_event(channel) == qp->recv_cq);
}

TEST_CASE("edge-triggered epoll reports each new event") {
  OpenDevice device;
  const Descriptor epoll(epoll_create1(EPOLL_CLOEXEC));
  epoll_event watch{EPOLLIN | EPOLLET, {}};
  REQUIRE(epoll_ctl(epoll.get(), EPOLL_CTL_ADD, device.context->async_fd, &watch) == 0);
  ibv_qp* qp = device.create_qp(device.cq, device.srq);
  for (int round = 0; round < 3; ++round) {
    CHECK(epoll_wait(epoll.get(), &watch, 1, 0) == 0);
    OpenDevice::fail_qp(qp);
    CHECK(epoll_wait(epoll.get(), &watch, 1, 0) == 1);
  }
}

TEST_CASE("more events than a pipe holds wait unread, and keep their order") {
  constexpr int kEvents = 20000;
  OpenDevice device;
  ibv_qp* qps[] = {device.create_qp(device.cq, device.srq),
                   device.create_qp(device.cq, device.srq)};
  for (int i = 0; i < kEvents; ++i) {
    OpenDevice::fail_qp(qps[i % 2]);
  }
  const int fd = device.context->async_fd;
  int in_order = 0;
  while (is_readable(fd) && next_async_event(device.context) == qps[in_order % 2]) {
    ++in_order;
  }
  CHECK(in_order == kEvents);
  CHECK(!is_readable(fd));
}

// A destroy that miscounted the events that were read would wait for their acknowledgements.
TEST_CASE("destroying a QP withdraws its unread events alone") {
  OpenDevice device;
  ibv_qp* doomed = device.create_qp(device.cq, device.srq);
  ibv_qp* other = device.create_qp(device.cq, device.srq);
  for (ibv_qp* qp : {doomed, doomed, other, doomed, other}) {
    OpenDevice::fail_qp(qp);
  }
  CHECK(next_async_event(device.context) == doomed);
  CHECK(device.destroy(doomed) == 0);
  CHECK(next_async_event(device.context) == other);
  CHECK(is_readable(device.context->async_fd));
  CHECK(device.destroy(other) == 0);
  CHECK(!is_readable(device.context->async_fd));
}

TEST_CASE("destroying a CQ withdraws its unread events") {
  OpenDevice device;
  ibv_comp_channel* channel = device.create_channel();
  make_nonblocking(channel->fd);
  ibv_cq* cq = device.create_cq(channel);
  ibv_qp* qp = device.create_qp(cq);
  OpenDevice::fail_qp(qp);
  for (int i = 0; i < 3; ++i) {
    OpenDevice::raise_completion_event(qp);
  }
  CHECK(next_completion_event(channel) == cq);
  CHECK(device.destroy(qp) == 0);
  CHECK(device.destroy(cq) == 0);
  CHECK(!is_readable(channel->fd));
  CHECK(read_error(channel->fd) == EAGAIN);
}

TEST_CASE("readers that wait share the events", "[threads]") {
  constexpr int kReaders = 4;
  constexpr int kEventsEach = 200;
  OpenDevice device;
  ibv_qp* qp = device.create_qp(device.cq, device.srq);
  std::atomic<int> received = 0;
  {
    std::vector<std::jthread> readers(kReaders);
    for (std::jthread& reader : readers) {
      reader = std::jthread([&] {
        for (int i = 0; i < kEventsEach; ++i) {
          received += next_async_event(device.context) == qp ? 1 : 0;
        }
      });
    }
    for (int i = 0; i < kReaders * kEventsEach; ++i) {
      OpenDevice::fail_qp(qp);
    }
  }
  CHECK(received == kReaders * kEventsEach);
  CHECK(!is_readable(device.context->async_fd));
}

TEST_CASE("a signal interrupts a read unless its handler restarts calls") {
  const bool restarts = GENERATE(false, true);
  static std::atomic<int> signals;
  signals = 0;
  struct sigaction action = {};
  action.sa_handler = [](int) { ++signals; };
  action.sa_flags = restarts ? SA_RESTART : 0;
  REQUIRE(sigaction(SIGUSR1, &action, nullptr) == 0);

  OpenDevice device;
  ibv_qp* qp = device.create_qp(device.cq, device.srq);
  std::atomic<int> outcome = -1;
  std::thread reader([&] { outcome = next_async_event(device.context) == qp ? 0 : errno; });
  CHECK(eventually([&] {
    pthread_kill(reader.native_handle(), SIGUSR1);
    return restarts ? signals > 20 : outcome != -1;
  }));
  OpenDevice::fail_qp(qp);
  reader.join();
  CHECK(outcome == (restarts ? 0 : EINTR));
}

TEST_CASE("a reader can be cancelled") {
  OpenDevice device;
  pthread_t reader{};
  const auto wait = [](void* context) -> void* {
    return next_async_event(static_cast<ibv_context*>(context));
  };
  REQUIRE(pthread_create(&reader, nullptr, wait, device.context) == 0);
  void* result = nullptr;
  REQUIRE((pthread_cancel(reader) == 0 && pthread_join(reader, &result) == 0));
  CHECK(result == PTHREAD_CANCELED);

  ibv_qp* qp = device.create_qp(device.cq, device.srq);
  OpenDevice::fail_qp(qp);
  CHECK(next_async_event(device.context) == qp);
}

TEST_CASE("closing the device ends the wait on a channel", "[threads]") {
  auto device = std::make_unique<OpenDevice>();
  const Descriptor channel(dup(device->create_channel()->fd));
  auto outcome = std::async(std::launch::async, [&] { return read_error(channel.get()); });
  device.reset();
  CHECK(outcome.get() == EIO);
}

}  // namespace ndv::test

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <infiniband/verbs.h>

#include <array>

#include "tests/nd/fixture.hpp"

namespace ndv::nd::test {

TEST_CASE("Sends gather, receives scatter, and reads and writes reach remote memory") {
  Side near(kAnyAccess, {.send_buffers = 2});
  Side far(kAnyAccess, {.receive_buffers = 2});
  far.pair.receive(1, std::array{far.region.buffer(0, 3), far.region.buffer(100, 50)});
  connect(near, far);

  near.pair.send(2, std::array{near.put(0, "hello "), near.put(50, "world")});
  const Completion received = next(far.queue);
  CHECK((received.id == 1 && received.request == Request::kReceive && received.bytes == 11));
  CHECK(received.queue_pair == far.pair.number());
  CHECK(far.at(0, 50) + far.at(100, 50) == "hello world");
  CHECK(next(near.queue).request == Request::kSend);

  near.pair.write(3, near.put(200, "there"), far.region.remote().from(300));
  near.pair.write(4, near.put(210, "!"), far.region.remote().from(305), Flags::kSilent);
  near.pair.read(5, near.region.buffer(400, 6), far.region.remote().from(300), Flags::kFence);
  CHECK(next(near.queue).request == Request::kWrite);
  const Completion read = next(near.queue);
  CHECK((read.id == 5 && read.request == Request::kRead));
  CHECK(near.at(400, 50) == "there!");
}

TEST_CASE("The limits are the device's own") {
  const Limits limits = Provider::open(local_address()).limits();
  Side near(kAnyAccess, {.inline_size = limits.inline_size});
  Side far(kAnyAccess,
           {.send_buffers = limits.send_buffers, .receive_buffers = limits.receive_buffers});
  const auto refuses = [&](QueuePairOptions options) {
    options.send_completions = near.queue;
    return static_cast<bool>(thrown_by([&] { near.adapter.create_queue_pair(options); }));
  };
  CHECK(refuses({.inline_size = limits.inline_size + 1}));
  CHECK(refuses({.send_buffers = limits.send_buffers + 1}));
  CHECK(refuses({.send_depth = limits.send_depth + 1}));
  CHECK(thrown_by([&] { near.queue.resize(limits.completion_queue_size + 1); }) ==
        std::errc::invalid_argument);

  connect(near, far);
  const std::string unregistered(limits.inline_size, 'i');
  far.pair.receive(1, far.region.buffer());
  near.pair.send(2, Buffer{reinterpret_cast<uintptr_t>(unregistered.data()), limits.inline_size},
                 Flags::kInline);
  CHECK(far.at(0, next(far.queue).bytes) == unregistered);
}

TEST_CASE("A region has only the access that was asked for") {
  Side near;
  const bool readable = GENERATE(false, true);
  Side far(readable ? Access::kRemoteRead : Access::kLocalWrite | Access::kRemoteWrite);
  connect(near, far);
  const Buffer buffer = near.put(0, "data");
  for (const bool read : {readable, !readable}) {
    read ? near.pair.read(1, near.region.buffer(8, 4), far.region.remote())
         : near.pair.write(1, buffer, far.region.remote());
  }
  CHECK(!next(near.queue).error);
  CHECK(next(near.queue).error == std::errc::permission_denied);
  CHECK(far.at(0, 4) == (readable ? "" : "data"));
}

TEST_CASE("A deregistered region is out of reach") {
  Side near;
  Side far;
  connect(near, far);
  finish(far.region.deregister());
  CHECK(far.region.native() == nullptr);
  CHECK(outcome(far.region.deregister()) == std::errc::invalid_argument);
  near.pair.write(1, near.put(0, "late"), far.region.remote());
  CHECK(next(near.queue).error == std::errc::permission_denied);
}

TEST_CASE("A window gives access from its bind to its invalidation") {
  Side near;
  Side far(Access::kLocalWrite | Access::kBindWindows);
  REQUIRE(far.adapter.limits().window_size >= far.memory.size());
  connect(near, far);
  const MemoryWindow window = far.adapter.create_memory_window();
  RemoteBuffer remote;
  for (const size_t offset : {64, 128}) {
    const uint32_t earlier = remote.key;
    remote = far.pair.bind(1, window, far.region, offset, 8, Access::kRemoteWrite);
    CHECK(remote.key != earlier);
    CHECK(next(far.queue).request == Request::kBind);
    CHECK(outcome(far.region.deregister()));
    near.pair.write(2, near.put(0, "window"), remote);
    CHECK(!next(near.queue).error);
    CHECK(far.at(offset, 8) == "window");
    far.pair.invalidate(3, window);
    CHECK(next(far.queue).request == Request::kInvalidate);
  }
  near.pair.write(4, near.put(0, "closed"), remote);
  CHECK(next(near.queue).error == std::errc::permission_denied);
  CHECK(!outcome(far.region.deregister()));
}

TEST_CASE("A shared receive queue tells when it runs low") {
  Side near;
  Side far;
  const SharedReceiveQueue shared = far.adapter.create_shared_receive_queue(8);
  far.pair =
      far.adapter.create_queue_pair({.send_completions = far.queue, .shared_receives = shared});
  CHECK(thrown_by([&] { far.pair.receive(0, far.region.buffer()); }) ==
        std::errc::invalid_argument);
  connect(near, far);
  for (const uint64_t id : {0, 1, 2}) {
    shared.receive(id, far.region.buffer(id * 8, 8));
  }
  const auto low = shared.notify(2);
  near.pair.send(0, near.put(0, "one"));
  CHECK(next(far.queue).id == 0);
  CHECK(!low.done());
  near.pair.send(0, near.put(8, "two"));
  CHECK(next(far.queue).queue_pair == far.pair.number());
  finish(low);
  CHECK(far.at(8, 8) == "two");
}

TEST_CASE("Completions keep their order through flush, notify and resize") {
  const Side side(kAnyAccess, {.receive_depth = 40});
  for (uint64_t id = 0; id < 40; ++id) {
    side.pair.receive(id, side.region.buffer());
  }
  side.pair.flush();
  finish(side.queue.notify());
  CHECK(side.queue.notify().done());
  side.queue.resize(500);
  CHECK(side.queue.size() >= 500);
  std::array<Completion, 50> completions;
  for (size_t count = 0; count < 40;) {
    finish(side.queue.notify());
    count += side.queue.poll(std::span(completions).subspan(count));
  }
  for (uint64_t id = 0; id < 40; ++id) {
    CHECK((completions[id].id == id && completions[id].error == std::errc::operation_canceled));
  }
  CHECK(side.queue.poll(completions) == 0);
}

TEST_CASE("Only a solicited message ends notify_solicited()") {
  Side near;
  Side far;
  connect(near, far);
  far.pair.receive(1, far.region.buffer());
  far.pair.receive(2, far.region.buffer());
  const auto solicited = far.queue.notify_solicited();
  near.pair.send(1, near.put(0, "plain"));
  CHECK(!next(near.queue).error);
  CHECK(!solicited.wait_for(std::chrono::milliseconds(20)));
  near.pair.send(2, near.put(0, "urgent"), Flags::kSolicit);
  CHECK(!outcome(solicited));
}

TEST_CASE("Wrong arguments are refused before they reach the device") {
  const Side side;
  const Side other;
  const auto out_of_range = std::errc::result_out_of_range;
  CHECK(thrown_by([&] { side.region.buffer(4096, 1); }) == out_of_range);
  CHECK(thrown_by([&] { side.region.buffer(1, SIZE_MAX); }) == out_of_range);
  CHECK(thrown_by([&] { side.region.remote().from(4097); }) == out_of_range);
  CHECK(thrown_by([&] {
          side.pair.read(0, side.region.buffer(), other.region.remote().from(1));
        }) == out_of_range);
  CHECK(thrown_by([&] { side.adapter.create_queue_pair({other.queue}); }) ==
        std::errc::invalid_argument);
  CHECK(thrown_by([&] { side.adapter.create_queue_pair({}); }) == std::errc::bad_file_descriptor);
  CHECK(thrown_by([] { Operation<>().get(); }) == std::errc::bad_file_descriptor);
  CHECK(outcome(side.connector.accept(side.pair)) == std::errc::invalid_argument);
  CHECK(outcome(side.connector.connect(side.pair, Address())));
}

}  // namespace ndv::nd::test

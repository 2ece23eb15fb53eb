// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <any>
#include <filesystem>
#include <random>

#include "tests/nd/fixture.hpp"

namespace ndv::nd::test {
namespace {

auto open_descriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

template <typename Result>
std::any held(Operation<Result> operation) {
  return std::make_shared<Operation<Result>>(std::move(operation));
}

// One of every object and of every operation that can stay pending, all in use.
std::vector<std::any> everything(std::span<std::byte> memory) {
  const Adapter adapter = Provider::open(local_address());
  const MemoryRegion region = finish(adapter.register_memory(memory, kAnyAccess));
  const CompletionQueue queue = adapter.create_completion_queue(16);
  const SharedReceiveQueue shared = adapter.create_shared_receive_queue(4);
  const QueuePair near = adapter.create_queue_pair({queue});
  const QueuePair far = adapter.create_queue_pair({queue, queue, shared});
  const MemoryWindow window = adapter.create_memory_window();
  const Listener listener = adapter.listen();
  const Connector caller = adapter.create_connector();
  const auto connecting = caller.connect(near, listener.address());
  const Connector callee = finish(listener.next_request());
  finish(callee.accept(far));
  finish(connecting);
  near.bind(1, window, region, 0, 8, Access::kRemoteRead);
  REQUIRE(!next(queue).error);
  near.receive(2, region.buffer());
  shared.receive(3, region.buffer());
  return {adapter,
          region,
          queue,
          shared,
          near,
          far,
          window,
          listener,
          caller,
          callee,
          held(queue.notify()),
          held(shared.notify(1)),
          held(callee.notify_disconnect()),
          held(adapter.register_memory(memory, Access::kNone)),
          held(adapter.create_connector().connect(adapter.create_queue_pair({queue}),
                                                  listener.address())),
          held(adapter.listen().next_request())};
}

}  // namespace

TEST_CASE("Any order of destruction frees everything") {
  std::vector<std::byte> memory(4096);
  // librdmacm keeps a context open while any id is bound to the device.
  const Listener keeper = Provider::open(local_address()).listen();
  everything(memory);
  const auto before = open_descriptors();
  for (unsigned seed = 0; seed < 20; ++seed) {
    CAPTURE(seed);
    std::vector<std::any> objects = everything(memory);
    std::shuffle(objects.begin(), objects.end(), std::mt19937(seed));
    while (!objects.empty()) {
      objects.pop_back();
    }
  }
  CHECK(open_descriptors() == before);
}

TEST_CASE("Children work on when their parents' handles have gone") {
  Side near;
  Side far;
  connect(near, far);
  near.adapter = {};
  near.queue = {};
  far.adapter = {};
  far.pair.receive(1, far.region.buffer());
  far.pair = {};
  near.pair.send(2, near.put(0, "orphan"));
  CHECK(far.at(0, next(far.queue).bytes) == "orphan");
}

}  // namespace ndv::nd::test

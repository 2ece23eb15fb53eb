// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "tests/nd/fixture.hpp"

namespace ndv::nd::test {
namespace {

Coroutine receive_one(Side& side, const Listener& listener, std::thread::id& resumed_on) {
  side.connector = co_await listener.next_request();
  side.region = co_await side.adapter.register_memory(side.memory, Access::kLocalWrite);
  side.pair.receive(1, side.region.buffer());
  co_await side.connector.accept(side.pair);
  for (Completion completion; side.queue.poll({&completion, 1}) == 0;) {
    co_await side.queue.notify();
  }
  co_await side.region.deregister();
  resumed_on = std::this_thread::get_id();
}

}  // namespace

TEST_CASE("Coroutines run in the caller's event loop") {
  Side caller;
  Side callee;
  const Listener listener = callee.adapter.listen();
  std::thread::id resumed_on;
  const Coroutine server = receive_one(callee, listener, resumed_on);
  const std::jthread client([&] {
    if (!caller.connector.connect(caller.pair, listener.address()).wait()) {
      caller.pair.send(1, caller.put(0, "awaited"));
    }
  });
  while (!server.done()) {
    REQUIRE(is_readable(callee.adapter.descriptor(), kPatience));
    callee.adapter.dispatch();
  }
  CHECK(callee.at(0, 16) == "awaited");
  CHECK(resumed_on == std::this_thread::get_id());
  CHECK(!is_readable(callee.adapter.descriptor()));
}

TEST_CASE("Cancelling ends one operation, and its coroutine learns of it") {
  const Side side;
  const auto cancelled = side.queue.notify();
  const auto other = side.queue.notify();
  std::error_code first;
  std::error_code second;
  const Coroutine waiter = await_outcome(cancelled, first);
  CHECK(await_outcome(cancelled, second).done());
  CHECK(second == std::errc::device_or_resource_busy);

  cancelled.cancel();
  CHECK(!waiter.done());
  CHECK(side.adapter.dispatch() == 1);
  CHECK(first == std::errc::operation_canceled);
  CHECK(!other.done());
}

TEST_CASE("A coroutine that was destroyed is not resumed") {
  const Side side;
  const auto operation = side.queue.notify();
  std::error_code error;
  {
    const Coroutine waiter = await_outcome(operation, error);
    if (GENERATE(false, true)) {
      operation.cancel();
    }
  }
  operation.cancel();
  CHECK(side.adapter.dispatch() == 0);
}

TEST_CASE("A cancelled wait for a caller loses no caller") {
  const Side side;
  const Listener listener = side.adapter.listen();
  const auto cancelled = listener.next_request();
  cancelled.cancel();
  static_cast<void>(listener.next_request());
  const auto connecting = side.connector.connect(side.pair, listener.address(), {bytes("me")});
  CHECK(text(finish(listener.next_request()).private_data()) == "me");
  CHECK(outcome(cancelled) == std::errc::operation_canceled);
}

TEST_CASE("A cancelled connect leaves the callee without a connection") {
  const Side caller;
  const Side callee;
  const Listener listener = callee.adapter.listen();
  const auto connecting = caller.connector.connect(caller.pair, listener.address());
  const Connector request = finish(listener.next_request());
  connecting.cancel();
  CHECK(outcome(connecting) == std::errc::operation_canceled);
  CHECK(outcome(request.accept(callee.pair)) == std::errc::connection_aborted);
}

TEST_CASE("A registration is either cancelled or whole") {
  Side side;
  std::vector<Operation<MemoryRegion>> operations(50);
  for (auto& operation : operations) {
    operation = side.adapter.register_memory(side.memory, Access::kNone);
  }
  std::for_each(operations.rbegin(), operations.rend(), std::mem_fn(&OperationBase::cancel));
  for (const auto& operation : operations) {
    CHECK((outcome(operation) == std::errc::operation_canceled || operation.get().native()));
  }
  CHECK(outcome(side.adapter.register_memory(side.memory, Access::kRemoteWrite)) ==
        std::errc::invalid_argument);
}

TEST_CASE("Removing the device fails every pending and later operation", "[.][removal]") {
  REQUIRE(removal_command().size() > 1);
  pid_t remover = 0;
  {
    Side caller;
    Side callee;
    connect(caller, callee);
    const Listener listener = callee.adapter.listen();
    const CompletionQueue idle = caller.adapter.create_completion_queue(1);
    const auto connecting = caller.adapter.create_connector().connect(
        caller.adapter.create_queue_pair({idle}), listener.address());
    const Connector unanswered = finish(listener.next_request());
    const auto request = listener.next_request();
    const auto notice = caller.connector.notify_disconnect();
    const auto low = caller.adapter.create_shared_receive_queue(4).notify(1);
    const auto completion = idle.notify();
    std::error_code awaited;
    const Coroutine waiter = await_outcome(completion, awaited);

    char* const* command = removal_command().data();
    REQUIRE(::posix_spawnp(&remover, command[0], nullptr, nullptr, command, environ) == 0);
    const auto gone = std::errc::no_such_device;
    CHECK(outcome(connecting) == gone);
    CHECK(outcome(request) == gone);
    CHECK(outcome(notice) == gone);
    CHECK(outcome(low) == gone);
    CHECK(outcome(completion) == gone);
    caller.adapter.dispatch();
    CHECK(awaited == gone);
    CHECK(outcome(caller.adapter.register_memory(caller.memory, Access::kNone)) == gone);
    CHECK(outcome(unanswered.accept(callee.pair)) == gone);
  }
  // Some drivers hold the removal until every object has gone.
  int status = -1;
  REQUIRE(::waitpid(remover, &status, 0) == remover);
  CHECK(status == 0);
}

}  // namespace ndv::nd::test

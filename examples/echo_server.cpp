// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// usage: echo_server ADDRESS
//
// Sends every message back, to any number of clients: a coroutine for each, on one thread.
#include <array>
#include <cstdio>
#include <ndverbs/nd.hpp>

namespace nd = ndv::nd;

// The smallest coroutine type: it starts at once, and frees itself when it ends.
struct Task {
  struct promise_type {  // NOLINT(readability-identifier-naming): the language fixes the name
    Task get_return_object() { return {}; }
    std::suspend_never initial_suspend() { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { throw; }
  };
};

// A coroutine takes its handles by value, so that they last as long as it does.
Task serve(nd::Adapter adapter, nd::Connector connector) try {
  constexpr size_t kSlot = 4096;
  std::array<std::byte, 2 * kSlot> memory{};
  const auto region = co_await adapter.register_memory(memory, nd::Access::kLocalWrite);
  const auto queue = adapter.create_completion_queue(4);
  const auto pair = adapter.create_queue_pair({.send_completions = queue});

  // A request's id is the offset of its slot. One slot receives while the other sends.
  pair.receive(0, region.buffer(0, kSlot));
  pair.receive(kSlot, region.buffer(kSlot, kSlot));
  co_await connector.accept(pair);

  for (nd::Completion done;;) {
    if (queue.poll({&done, 1}) == 0) {
      co_await queue.notify();
    } else if (done.error == std::errc::operation_canceled) {
      co_return;  // the client has disconnected
    } else if (done.error) {
      throw std::system_error(done.error);
    } else if (done.request == nd::Request::kReceive) {
      pair.send(done.id, region.buffer(done.id, done.bytes));
    } else {
      pair.receive(done.id, region.buffer(done.id, kSlot));
    }
  }
} catch (const std::system_error& error) {
  std::fprintf(stderr, "echo_server: lost a client: %s\n", error.what());
}

Task accept_clients(nd::Adapter adapter, nd::Listener listener, std::string& failure) try {
  for (;;) {
    serve(adapter, co_await listener.next_request());
  }
} catch (const std::system_error& error) {
  failure = error.what();
}

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::fputs("usage: echo_server ADDRESS\n", stderr);
    return 2;
  }
  const nd::Adapter adapter = nd::Provider::open(nd::Address(argv[1]));
  const nd::Listener listener = adapter.listen();
  std::printf("listening on port %u\n", listener.address().port());
  std::fflush(stdout);

  std::string failure;
  accept_clients(adapter, listener, failure);
  while (failure.empty()) {
    adapter.dispatch(std::chrono::hours(1));  // or add adapter.descriptor() to an event loop
  }
  throw std::runtime_error(failure);
} catch (const std::exception& error) {
  std::fprintf(stderr, "echo_server: %s\n", error.what());
  return 1;
}

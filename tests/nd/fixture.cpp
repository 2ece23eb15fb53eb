// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// usage: nd-tests ADDRESS [CATCH2_ARGUMENT...] [-- COMMAND THAT REMOVES THE DEVICE]
#include "tests/nd/fixture.hpp"

#include <poll.h>

#include <algorithm>
#include <cstdio>

#include "tests/support/catch_runner.hpp"

namespace ndv::nd::test {
namespace {

Address given_address;
std::vector<char*> given_command;

}  // namespace

const Address& local_address() {
  return given_address;
}

const std::vector<char*>& removal_command() {
  return given_command;
}

std::error_code outcome(const OperationBase& operation) {
  REQUIRE(operation.wait_for(kPatience));
  return operation.wait();
}

std::error_code thrown_by(const std::function<void()>& call) {
  try {
    call();
  } catch (const std::system_error& error) {
    return error.code();
  }
  return {};
}

Completion next(const CompletionQueue& queue) {
  Completion completion;
  while (queue.poll({&completion, 1}) == 0) {
    finish(queue.notify());
  }
  return completion;
}

bool is_readable(int fd, std::chrono::milliseconds limit) {
  pollfd entry{fd, POLLIN, 0};
  return ::poll(&entry, 1, static_cast<int>(limit.count())) == 1;
}

std::span<const std::byte> bytes(std::string_view text) {
  return std::as_bytes(std::span(text));
}

std::string text(std::span<const std::byte> padded) {
  const auto* first = reinterpret_cast<const char*>(padded.data());
  return {first, std::find(first, first + padded.size(), '\0')};
}

Side::Side(Access access, QueuePairOptions options)
    : region(finish(adapter.register_memory(memory, access))) {
  options.send_completions = queue;
  pair = adapter.create_queue_pair(options);
}

Buffer Side::put(size_t offset, std::string_view data) {
  std::ranges::copy(bytes(data), &memory.at(offset));
  return region.buffer(offset, data.size());
}

std::string Side::at(size_t offset, size_t length) const {
  return text(std::span(memory).subspan(offset, length));
}

void connect(Side& caller, Side& callee, const ConnectOptions& request,
             const ConnectOptions& answer) {
  const Listener listener = callee.adapter.listen();
  const auto connecting = caller.connector.connect(caller.pair, listener.address(), request);
  callee.connector = finish(listener.next_request());
  finish(callee.connector.accept(callee.pair, answer));
  finish(connecting);
}

Coroutine await_outcome(const Operation<>& operation, std::error_code& error) {
  try {
    co_await operation;
  } catch (const std::system_error& failure) {
    error = failure.code();
  }
}

}  // namespace ndv::nd::test

int main(int argc, char** argv) try {
  ndv::nd::test::given_address = ndv::nd::Address(argc > 1 ? argv[1] : "");
  char** const end = argv + argc;
  char** const dashes = std::find(argv, end, std::string_view("--"));
  if (dashes != end) {
    ndv::nd::test::given_command.assign(dashes + 1, end + 1);
  }
  argv[1] = argv[0];
  return ndv::test::run_catch(static_cast<int>(dashes - argv) - 1, argv + 1);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\nusage: nd-tests ADDRESS [OPTION...] [-- COMMAND]\n", error.what());
  return 2;
}

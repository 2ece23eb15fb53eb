// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

#include <functional>
#include <ndverbs/nd.hpp>
#include <utility>
#include <vector>

#include "tests/support/catch.hpp"

namespace ndv::nd::test {

inline constexpr std::chrono::seconds kPatience{30};
inline constexpr Access kAnyAccess =
    Access::kLocalWrite | Access::kRemoteWrite | Access::kRemoteRead | Access::kBindWindows;

// From the command line.
const Address& local_address();
const std::vector<char*>& removal_command();

std::error_code outcome(const OperationBase& operation);
std::error_code thrown_by(const std::function<void()>& call);
Completion next(const CompletionQueue& queue);
bool is_readable(int fd, std::chrono::milliseconds limit = {});
std::span<const std::byte> bytes(std::string_view text);
std::string text(std::span<const std::byte> padded);

template <typename Result>
Result finish(const Operation<Result>& operation) {
  REQUIRE(operation.wait_for(kPatience));
  return operation.get();
}

// All that one end of a connection needs.
struct Side {
  explicit Side(Access access = kAnyAccess, QueuePairOptions options = {});

  Buffer put(size_t offset, std::string_view data);
  std::string at(size_t offset, size_t length) const;

  std::vector<std::byte> memory = std::vector<std::byte>(4096);
  Adapter adapter = Provider::open(local_address());
  MemoryRegion region;
  CompletionQueue queue = adapter.create_completion_queue(64);
  QueuePair pair;
  Connector connector = adapter.create_connector();
};

void connect(Side& caller, Side& callee, const ConnectOptions& request = {},
             const ConnectOptions& answer = {});

// Starts at once, and is destroyed with this object, finished or not.
class Coroutine {
 public:
  struct promise_type {  // NOLINT(readability-identifier-naming): the language fixes the name
    Coroutine get_return_object() {
      return Coroutine(std::coroutine_handle<promise_type>::from_promise(*this));
    }
    std::suspend_never initial_suspend() { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { std::terminate(); }
  };

  explicit Coroutine(std::coroutine_handle<> handle) : handle_(handle) {}
  Coroutine(Coroutine&& other) noexcept : handle_(std::exchange(other.handle_, {})) {}
  ~Coroutine() {
    if (handle_) {
      handle_.destroy();
    }
  }

  bool done() const { return handle_.done(); }

 private:
  std::coroutine_handle<> handle_;
};

Coroutine await_outcome(const Operation<>& operation, std::error_code& error);

}  // namespace ndv::nd::test

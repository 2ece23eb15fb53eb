// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

#include <chrono>
#include <coroutine>
#include <memory>
#include <ndverbs/nd/error.hpp>
#include <type_traits>
#include <variant>

namespace ndv::nd {
inline namespace v0 {

namespace detail {
struct Handles;
struct Pending;
}  // namespace detail

// A slow call that goes on in the background. Destroying it cancels the call.
class NDV_ND_API OperationBase {
 public:
  OperationBase() noexcept;
  OperationBase(OperationBase&& other) noexcept;
  OperationBase& operator=(OperationBase&& other) noexcept;
  ~OperationBase();

  bool done() const;
  std::error_code wait() const;
  // False if the time ran out. The call then goes on.
  bool wait_for(std::chrono::nanoseconds limit) const;
  // Ends the call with std::errc::operation_canceled, unless it has finished or is a registration
  // or deregistration that the device has begun.
  void cancel() const;

 protected:
  void wait_or_throw() const;
  // False if the call has finished. Only one coroutine may wait.
  bool resume_when_done(std::coroutine_handle<> coroutine) const;
  void forget(std::coroutine_handle<> coroutine) const noexcept;

 private:
  friend struct detail::Handles;
  detail::Pending& pending() const;

  std::unique_ptr<detail::Pending> pending_;
};

template <typename Result = void>
class [[nodiscard]] Operation : public OperationBase {
  class Awaiter {
   public:
    explicit Awaiter(const Operation& operation) : operation_(operation) {}
    Awaiter(const Awaiter&) = delete;
    Awaiter& operator=(const Awaiter&) = delete;
    // A coroutine may be destroyed while it waits.
    ~Awaiter() { operation_.forget(coroutine_); }

    bool await_ready() const noexcept { return false; }
    bool await_suspend(std::coroutine_handle<> coroutine) {
      coroutine_ = coroutine;
      return operation_.resume_when_done(coroutine);
    }
    Result await_resume() const { return operation_.get(); }

   private:
    const Operation& operation_;
    std::coroutine_handle<> coroutine_;
  };

 public:
  // Waits, and throws std::system_error if the call failed.
  Result get() const {
    wait_or_throw();
    if constexpr (!std::is_void_v<Result>) {
      return result_;
    }
  }

  // Gives what get() gives. Adapter::dispatch() resumes the coroutine.
  Awaiter operator co_await() const { return Awaiter(*this); }

 private:
  friend struct detail::Handles;
  std::conditional_t<std::is_void_v<Result>, std::monostate, Result> result_;
};

}  // namespace v0
}  // namespace ndv::nd

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Errors, owned C objects, and the way from a handle to what lies behind it.
#pragma once

#include <cerrno>
#include <memory>
#include <ndverbs/nd.hpp>
#include <string>
#include <utility>

namespace ndv::nd {
inline namespace v0 {
namespace detail {

inline std::error_code code_of(int number) {
  return {number, std::generic_category()};
}

[[noreturn]] inline void fail(int number, const std::string& what) {
  throw std::system_error(code_of(number), what);
}

// A failure must not pass for success because a library left errno unset.
inline int last_error() {
  return errno != 0 ? errno : EIO;
}

// Verbs return an errno value, and librdmacm returns -1.
inline int error_of(int result) {
  return result < 0 ? last_error() : result;
}

inline void check(int result, const char* what) {
  if (result != 0) [[unlikely]] {
    fail(error_of(result), what);
  }
}

template <auto kDestroy>
struct Destroyer {
  template <typename Object>
  void operator()(Object* object) const {
    kDestroy(object);
  }
};

template <typename Object, auto kDestroy>
using Owned = std::unique_ptr<Object, Destroyer<kDestroy>>;

template <typename Object>
Object* created(Object* object, const char* what) {
  if (object == nullptr) {
    fail(last_error(), what);
  }
  return object;
}

struct Handles {
  template <typename State>
  static const std::shared_ptr<State>& state(const Handle<State>& handle) {
    if (!handle) [[unlikely]] {
      fail(EBADF, "the handle is empty");
    }
    return handle.state_;
  }

  template <typename Public, typename State>
  static Public wrap(std::shared_ptr<State> state) {
    Public handle;
    handle.state_ = std::move(state);
    return handle;
  }

  // A result exists from the start, and the operation fills in its state.
  template <typename Result = void, typename... State>
  static Operation<Result> operation(std::unique_ptr<Pending> pending, const State&... result) {
    Operation<Result> operation;
    operation.pending_ = std::move(pending);
    if constexpr (!std::is_void_v<Result>) {
      operation.result_ = wrap<Result>(result...);
    }
    return operation;
  }
};

template <typename State>
const std::shared_ptr<State>& state_of(const Handle<State>& handle) {
  return Handles::state(handle);
}

}  // namespace detail
}  // namespace v0
}  // namespace ndv::nd

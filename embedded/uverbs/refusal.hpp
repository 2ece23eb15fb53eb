// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// How a call is refused: by an exception, which the entry point turns into an errno value.
#pragma once

#include <cerrno>
#include <exception>

namespace ndv::uverbs {

class Refusal : public std::exception {
 public:
  Refusal(int error, const char* reason) : error_(error), reason_(reason) {}

  int error() const { return error_; }
  const char* what() const noexcept override { return reason_; }

 private:
  int error_;
  const char* reason_;
};

// The answer to a question that libraries ask as a matter of course. NDV_DEBUG does not report it.
class QuietRefusal : public Refusal {
 public:
  using Refusal::Refusal;
};

inline void require(bool condition, int error, const char* reason) {
  if (!condition) {
    throw Refusal(error, reason);
  }
}

// Takes the result of a call to the engine.
inline void require_success(int result) {
  require(result == 0, -result, "the engine refused");
}

}  // namespace ndv::uverbs

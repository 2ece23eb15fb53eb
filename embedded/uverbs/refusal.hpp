// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// How a call is refused: by an exception, which the entry point turns into an errno value.
#pragma once

#include <array>
#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <exception>

namespace ndv::uverbs {

class Refusal : public std::exception {
 public:
  using Reason = std::array<char, 200>;

  Refusal(int error, const char* reason) : error_(error) {
    std::snprintf(reason_.data(), reason_.size(), "%s", reason);
  }

  int error() const { return error_; }
  const char* what() const noexcept override { return reason_.data(); }

 private:
  int error_;
  Reason reason_;
};

// The engine gives its own reason, unless it has merely run out of something.
class EngineRefusal : public Refusal {
 public:
  using Refusal::Refusal;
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

// For a reason with values in it, which are named as in the verb.
[[noreturn, gnu::format(printf, 2, 3)]] inline void refuse(int error, const char* format, ...) {
  Refusal::Reason reason;
  va_list values;
  va_start(values, format);
  std::vsnprintf(reason.data(), reason.size(), format, values);
  va_end(values);
  throw Refusal(error, reason.data());
}

// Takes the result of host::planned_error().
inline void require_unplanned(int error) {
  require(error == 0, error, "ndv run --fail has chosen this call");
}

// Takes the result of a call to the engine.
inline void require_success(int result) {
  if (result != 0) {
    throw EngineRefusal(-result, "the engine refused");
  }
}

}  // namespace ndv::uverbs

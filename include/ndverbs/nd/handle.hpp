// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

#include <memory>
#include <ndverbs/nd/error.hpp>

namespace ndv::nd {
inline namespace v0 {
namespace detail {

struct Handles;

// Copies of a handle share one object. The object lasts until its last handle, child and
// operation have gone. A call on an empty handle throws std::errc::bad_file_descriptor.
template <typename State>
class Handle {
 public:
  explicit operator bool() const noexcept { return state_ != nullptr; }

 private:
  friend struct Handles;
  std::shared_ptr<State> state_;
};

}  // namespace detail
}  // namespace v0
}  // namespace ndv::nd

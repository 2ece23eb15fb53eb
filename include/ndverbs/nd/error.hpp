// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Calls that fail throw std::system_error, and completions carry a std::error_code. A code is an
// errno value, which compares equal to a std::errc, or else the status of a work request.
#pragma once

#include <system_error>

#define NDV_ND_API __attribute__((visibility("default")))

namespace ndv::nd {
inline namespace v0 {

// Its values are those of ibv_wc_status. A flushed request compares equal to
// std::errc::operation_canceled, an access or protection error to std::errc::permission_denied, a
// length error to std::errc::message_size, and exhausted retries to std::errc::timed_out.
NDV_ND_API const std::error_category& completion_category() noexcept;

}  // namespace v0
}  // namespace ndv::nd

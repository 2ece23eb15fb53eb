// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Times, rates and percentages, as tc(8) writes them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace ndv::tools {

// These throw std::invalid_argument, with the cause.
uint64_t nanoseconds_in(std::string_view text);
uint64_t bits_per_second_in(std::string_view text);
uint32_t millionths_in(std::string_view percentage);

std::string time_as_text(double nanoseconds);
std::string rate_as_text(double bits_per_second);

}  // namespace ndv::tools

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A command of rdma_cm in the words of the call that made it, for NDV_DEBUG.
#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace ndv::cm {

// A command of Linux 6.18, whose headers the build cannot count on.
inline constexpr uint32_t kWriteEventCommand = 24;

// Such as "rdma_bind_addr(192.0.2.1 port 7)". `request` may be of any length.
std::string text_of_command(uint32_t number, std::span<const std::byte> request);
// The verb that the command is the heart of. Empty for one that librdmacm sends of its own accord.
std::string verb_of_command(uint32_t number, std::span<const std::byte> request);

}  // namespace ndv::cm

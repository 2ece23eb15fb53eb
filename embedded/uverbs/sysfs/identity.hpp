// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The facts about the device that both sysfs and the query commands report.
#pragma once

#include <cstdint>

namespace ndv::sysfs {

inline constexpr const char* kDeviceName = "ndv0";

// Locally administered, and the same in every process: a fabric is one device.
inline constexpr std::uint64_t kNodeGuid = 0x024e44fffe560001;

inline constexpr unsigned kPort = 1;
inline constexpr unsigned kPortActive = 4;
inline constexpr unsigned kPortLinkUp = 5;
inline constexpr std::uint32_t kPortCapabilities = 1U << 26;  // GIDs are IP addresses

// The rate is nominal: four lanes of 25 Gb/s.
inline constexpr unsigned kPortWidth = 2;
inline constexpr unsigned kPortSpeed = 32;
inline constexpr const char* kPortRate = "100 Gb/sec (4X EDR)";

}  // namespace ndv::sysfs

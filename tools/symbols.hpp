// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What `ndv` and the module that reads debug information agree on. The module is loaded for the
// first report, so that no other run pays for its libraries.
#pragma once

#include <cstdint>
#include <cstring>

namespace ndv::tools {

inline constexpr const char* kDescribeSymbol = "ndv_describe_address";

// What is not known is null, or 0.
struct SourcePlace {
  const char* module;
  uint64_t offset;       // of the return address, in the module
  const char* function;  // perhaps mangled
  const char* file;
  int line;
};

inline bool is_of_device(const char* module) {
  return std::strstr(module, "/libndverbs-embedded") != nullptr ||
         std::strstr(module, "/libndverbs-preload") != nullptr ||
         std::strstr(module, "/libndverbs-rdmav") != nullptr;
}

// For a return address of the process whose /proc/PID/maps were `maps`. It calls `take` for each
// function that is inlined there, the innermost first, and so at least once.
using DescribeAddress = void(const char* maps, uint64_t address,
                             void (*take)(void* argument, const SourcePlace& place),
                             void* argument);

}  // namespace ndv::tools

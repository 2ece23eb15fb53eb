// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Which rdma-core a libibverbs comes from.
#pragma once

#include <string_view>

namespace ndv::provider {

// The rdma-core release in a path such as "/lib/libibverbs.so.1.14.44.0", or 0 if it has none.
constexpr int release_of_library(std::string_view path) {
  constexpr std::string_view prefix = "libibverbs.so.1.";
  path.remove_prefix(path.rfind('/') + 1);
  const size_t dot = path.find('.', prefix.size());
  if (!path.starts_with(prefix) || dot == std::string_view::npos) {
    return 0;
  }
  int release = 0;
  for (const char digit : path.substr(dot + 1, 4)) {
    if (digit < '0' || digit > '9') {
      break;
    }
    release = release * 10 + (digit - '0');
  }
  return release;
}

}  // namespace ndv::provider

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Lowers the process's limit of descriptors for as long as it exists.
#pragma once

#include <sys/resource.h>

#include "tests/support/catch.hpp"

namespace ndv::test {

class DescriptorLimit {
 public:
  explicit DescriptorLimit(rlim_t most) {
    REQUIRE(::getrlimit(RLIMIT_NOFILE, &former_) == 0);
    const rlimit limit{most, former_.rlim_max};
    REQUIRE(::setrlimit(RLIMIT_NOFILE, &limit) == 0);
  }
  ~DescriptorLimit() { CHECK(::setrlimit(RLIMIT_NOFILE, &former_) == 0); }
  DescriptorLimit(const DescriptorLimit&) = delete;
  DescriptorLimit& operator=(const DescriptorLimit&) = delete;

 private:
  rlimit former_{};
};

}  // namespace ndv::test

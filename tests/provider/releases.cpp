// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The operations table of each rdma-core release.
#include <set>

#include "providers/ndverbs/libibverbs.hpp"
#include "tests/support/catch.hpp"

namespace ndv::provider {

TEST_CASE("the operations table grows with the releases that added to it") {
  const std::pair<int, size_t> sizes[] = {{36, 76}, {56, 76}, {58, 76}, {59, 79}, {61, 79},
                                          {62, 81}, {63, 81}, {64, 83}, {65, 93}};
  for (const auto& [release, slots] : sizes) {
    CHECK(operation_count(release) == slots);
  }
}

TEST_CASE("each operation of a release has a slot of its own") {
  const int release = GENERATE(36, 59, 62, 64, 65);
  std::set<size_t> taken;
  for (const OperationSlot& slot : kOperationSlots) {
    const size_t index = operation_index(slot.name, release);
    CAPTURE(release, slot.name);
    if (slot.since > release) {
      CHECK(index == operation_count(release));
    } else {
      CHECK(index < operation_count(release));
      CHECK(taken.insert(index).second);
    }
  }
}

TEST_CASE("a new operation moves those behind it") {
  CHECK(operation_index("advise_mr", 65) == 0);
  CHECK(operation_index("alloc_pd", 44) == 5);
  CHECK(operation_index("alloc_pd", 59) == 6);
  CHECK(operation_index("alloc_pd", 64) == 7);
  CHECK(operation_index("post_send", 44) == 55);
  CHECK(operation_index("post_send", 62) == 58);
  CHECK(operation_index("unimport_pd", 65) == 92);
}

TEST_CASE("the release is the third number in the library's file name") {
  CHECK(ndv_release_of_library("/usr/lib/libibverbs.so.1.14.44.0") == 44);
  CHECK(ndv_release_of_library("libibverbs.so.1.15.63.2") == 63);
  CHECK(ndv_release_of_library("/opt/libibverbs.so.1.2.3/libibverbs.so.1.12.36.0") == 36);
  for (const char* path : {"", "/", "libibverbs.so.1", "libibverbs.so.1.14", "libibverbs.so.1.14.",
                           "libibverbs-0a1b.so.1.14.44.0"}) {
    CHECK(ndv_release_of_library(path) == 0);
  }
}

}  // namespace ndv::provider

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "fabric/totals.hpp"

#include <fcntl.h>
#include <sys/mman.h>

namespace ndv::fabric {

Counters add_to_totals(const Directory& directory, const Counters& counts) {
  const Descriptor file = directory.open("totals");
  // Unlike a hole, allocated space cannot raise SIGBUS on a full disk.
  if (const int error = ::posix_fallocate(file.get(), 0, sizeof(Counters))) {
    fail(error, "cannot make room for the fabric's totals");
  }
  void* memory =
      ::mmap(nullptr, sizeof(Counters), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (memory == MAP_FAILED) {
    fail(errno, "cannot map the fabric's totals");
  }
  Counters sums{};
  for (size_t i = 0; i < sums.size(); ++i) {
    sums[i] = std::atomic_ref((*static_cast<Counters*>(memory))[i]) += counts[i];
  }
  ::munmap(memory, sizeof(Counters));
  return sums;
}

}  // namespace ndv::fabric

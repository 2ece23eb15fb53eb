// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "providers/ndverbs/memlock.hpp"

#include <linux/capability.h>
#include <sys/resource.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "providers/ndverbs/pages.hpp"

namespace ndv::provider {
namespace {

// The number behind `label` in the process's status file, or 0.
unsigned long long status_field(std::string_view label, int base) {
  FILE* status = std::fopen("/proc/self/status", "re");
  if (!status) {
    return 0;
  }
  unsigned long long value = 0;
  for (char line[256]; std::fgets(line, sizeof(line), status);) {
    if (std::string_view(line).starts_with(label)) {
      value = std::strtoull(line + label.size(), nullptr, base);
    }
  }
  std::fclose(status);
  return value;
}

}  // namespace

bool LockedMemory::refuses(size_t bytes) const {
  // The capability does not count inside a user namespace. Being past the limit shows that it does.
  if (pinned > limit) {
    return !has_capability;
  }
  // A command may also pin two pages of records, or the ragged ends of a region.
  const unsigned long long room = limit - pinned;
  return bytes > room || room - bytes < 2 * page_size();
}

LockedMemory read_locked_memory() {
  rlimit64 limit{RLIM64_INFINITY, RLIM64_INFINITY};
  getrlimit64(RLIMIT_MEMLOCK, &limit);
  return {.limit = limit.rlim_cur,
          .pinned = status_field("VmPin:", 10) * 1024,
          .has_capability = (status_field("CapEff:", 16) & CAP_TO_MASK(CAP_IPC_LOCK)) != 0};
}

}  // namespace ndv::provider

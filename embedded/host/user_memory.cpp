// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/host/user_memory.hpp"

#include <sys/mman.h>

#include <cerrno>
#include <cinttypes>
#include <cstdio>
#include <memory>

namespace ndv::host {
namespace {

// Linux 5.14 has these; libc's headers may be older.
constexpr int kPopulateRead = 22;
constexpr int kPopulateWrite = 23;

// Faulting a range in costs time and memory for each page, and reading the list of mappings costs
// time for each mapping.
constexpr std::uint64_t kLargestRangeToFaultIn = 2U << 20;

bool mappings_allow(std::FILE* maps, std::uint64_t start, std::uint64_t end, bool writable) {
  std::uint64_t first = 0;
  std::uint64_t last = 0;
  char access[5];
  // NOLINTNEXTLINE(cert-err34-c): the kernel wrote these numbers
  while (std::fscanf(maps, "%" SCNx64 "-%" SCNx64 " %4s%*[^\n]", &first, &last, access) == 3) {
    if (last <= start) {
      continue;
    }
    if (first > start || (writable ? access[1] != 'w' : access[0] != 'r')) {
      return false;
    }
    if (last >= end) {
      return true;
    }
    start = last;
  }
  return false;
}

bool is_accessible(std::uint64_t start, std::uint64_t end, bool writable) {
  void* address = reinterpret_cast<void*>(start);
  const std::uint64_t length = end - start;
  const auto fault_in = [&] {
    return ::madvise(address, length, writable ? kPopulateWrite : kPopulateRead) == 0;
  };
  if (length <= kLargestRangeToFaultIn) {
    if (fault_in()) {
      return true;
    }
    // Other errors may come from a kernel that does not know the call.
    if (errno == EFAULT) {
      return false;
    }
  }
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> maps(
      std::fopen("/proc/thread-self/maps", "re"), std::fclose);
  return maps ? mappings_allow(maps.get(), start, end, writable) : fault_in();
}

}  // namespace

int check_memory(std::uint64_t start, std::uint64_t length, bool writable) noexcept {
  const std::uint64_t page_mask = page_size() - 1;
  const std::uint64_t end = (start + length + page_mask) & ~page_mask;
  if (start + length < start || end < start + length) {
    return -EINVAL;
  }
  return length == 0 || is_accessible(start & ~page_mask, end, writable) ? 0 : -EFAULT;
}

}  // namespace ndv::host

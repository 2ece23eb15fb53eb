// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/host/paging.hpp"

#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include <climits>

#include "embedded/host/keep_errno.hpp"
#include "embedded/host/support.hpp"
#include "fabric/run_root.hpp"

namespace ndv::host {
namespace {

// Up to this much, check_memory() faults all of a range in.
constexpr u64 kPrefetchStep = 1 << 20;

u64 start_of(const ndv_page_request& request) {
  return reinterpret_cast<uintptr_t>(request.memory->start) + request.offset;
}

// The kernel adds a word to the name of a file that has been deleted, so that nothing is found.
bool is_stored_file(AddressRange mapping) {
  std::array<char, 64> link{};
  std::array<char, PATH_MAX> path{};
  struct statfs system = {};
  struct stat file = {};
  std::snprintf(link.data(), link.size(), "/proc/self/map_files/%zx-%zx", mapping.start,
                mapping.end);
  if (::readlink(link.data(), path.data(), path.size() - 1) < 0 ||
      ::stat(path.data(), &file) != 0 || ::statfs(path.data(), &system) != 0) {
    return false;
  }
  const auto type = static_cast<u32>(system.f_type);
  return S_ISREG(file.st_mode) && type != TMPFS_MAGIC && type != RAMFS_MAGIC &&
         type != HUGETLBFS_MAGIC;
}

// Other memory may have taken the place of the files since the registration.
bool write_back(AddressRange range) {
  const Uncancellable uncancellable;
  const AddressRange pages = range.touched_pages();
  return is_persistent(range) && ::msync(pages.pointer(), pages.length(), MS_SYNC) == 0;
}

}  // namespace

void prepare_paging() {
  ndv_store(&ndv_copying_process, fabric::is_placement_off() ? 0 : ::getpid());
}

ndv_paging serve_pages(const ndv_page_request& request) noexcept {
  const KeepErrno keep_errno;
  const u64 start = start_of(request);
  const bool served = request.need == NDV_NEED_WRITE_BACK
                          ? write_back({start, start + request.length})
                          : check_memory(start, request.length, ndv_need_writes(request.need)) == 0;
  return served ? NDV_PAGES_SERVED : NDV_PAGES_FAILED;
}

int prefetch(const ndv_page_request& request) noexcept {
  for (u64 done = 0; done < request.length; done += kPrefetchStep) {
    if (check_memory(start_of(request) + done, std::min(kPrefetchStep, request.length - done),
                     ndv_need_writes(request.need)) != 0) {
      return -EFAULT;
    }
  }
  return 0;
}

bool is_persistent(AddressRange range) {
  for (MappingList mappings; !range.is_empty();) {
    const auto mapping = mappings.next_in(range);
    if (!mapping || mapping->range.start > range.start || !mapping->is_shared ||
        !is_stored_file(mapping->range)) {
      return false;
    }
    range.start = mapping->range.end;
  }
  return true;
}

}  // namespace ndv::host

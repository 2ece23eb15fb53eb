// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/host/persistence.hpp"

#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include <climits>
#include <cstring>
#include <mutex>

namespace ndv::host {
namespace {

// The kernel adds a word to the name of a file that has been deleted, so that nothing is found.
// /proc/self has no mappings once the main thread has ended, and thread-self has no map_files.
bool is_stored_file(const MappingList::Entry& mapping) {
  std::array<char, 64> thread{};
  std::array<char, 96> link{};
  std::array<char, PATH_MAX> path{};
  struct statfs system = {};
  struct stat file = {};
  if (::readlink("/proc/thread-self", thread.data(), thread.size() - 1) < 0) {
    return false;
  }
  std::snprintf(link.data(), link.size(), "/proc%s/map_files/%zx-%zx",
                std::strrchr(thread.data(), '/'), mapping.range.start, mapping.range.end);
  if (::readlink(link.data(), path.data(), path.size() - 1) < 0 ||
      ::stat(path.data(), &file) != 0 || ::statfs(path.data(), &system) != 0) {
    return false;
  }
  const auto type = static_cast<u32>(system.f_type);
  return S_ISREG(file.st_mode) && type != TMPFS_MAGIC && type != RAMFS_MAGIC &&
         type != HUGETLBFS_MAGIC;
}

template <class Test>
bool is_all_shared_and(AddressRange range, Test test) {
  for (MappingList mappings; !range.is_empty();) {
    const auto mapping = mappings.next_in(range);
    if (!mapping || mapping->range.start > range.start || !mapping->is_shared || !test(*mapping)) {
      return false;
    }
    range.start = mapping->range.end;
  }
  return true;
}

}  // namespace

bool Persistence::admits(AddressRange range) {
  std::set<dev_t> found;
  if (!is_all_shared_and(range, [&](const MappingList::Entry& mapping) {
        found.insert(mapping.device);
        return is_stored_file(mapping);
      })) {
    return false;
  }
  const std::lock_guard guard(lock_);
  storage_.merge(found);
  if (!spare_) {
    spare_.emplace();
  }
  return true;
}

bool Persistence::is_still_stored(AddressRange range) {
  const std::lock_guard guard(lock_);
  if (!spare_) {
    return false;
  }
  const SpareDescriptors<1>::Loan loan(*spare_);
  return is_all_shared_and(range, [&](const MappingList::Entry& mapping) {
    return storage_.contains(mapping.device) || is_stored_file(mapping);
  });
}

bool Persistence::write_back(AddressRange range) noexcept {
  const Uncancellable uncancellable;
  const AddressRange pages = range.touched_pages();
  return is_still_stored(range) && ::msync(pages.pointer(), pages.length(), MS_SYNC) == 0;
}

}  // namespace ndv::host

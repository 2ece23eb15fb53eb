// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/host/user_memory.hpp"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include <cerrno>
#include <cinttypes>
#include <cstdio>

namespace ndv::host {
namespace {

// Linux 5.14 has these; libc's headers may be older.
constexpr int kPopulateRead = 22;
constexpr int kPopulateWrite = 23;

// Faulting a range in costs time and memory for each page.
constexpr std::uint64_t kLargestRangeToFaultIn = 2U << 20;

// On every version of Linux, this reads the word, wakes nobody, and fails where a load would trap.
bool can_load(std::uintptr_t address) {
  return ::syscall(SYS_futex, address, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0L, address, 0) >= 0 ||
         errno != EFAULT;
}

bool mappings_allow(MappingList& mappings, AddressRange range, bool writable) {
  while (const auto mapping = mappings.next_in(range)) {
    const AddressRange part = mapping->range.within(range);
    if (part.start != range.start ||
        (mapping->protection & (writable ? PROT_WRITE : PROT_READ)) == 0) {
      return false;
    }
    // A file that reaches the last page reaches all before it.
    if (mapping->inode != 0 && !can_load(part.end - page_size())) {
      return false;
    }
    if (part.end == range.end) {
      return true;
    }
    range.start = part.end;
  }
  return false;
}

bool can_fault_in(AddressRange range, bool writable) {
  return ::madvise(range.pointer(), range.length(), writable ? kPopulateWrite : kPopulateRead) == 0;
}

// Asks for the range to grow where it is, which cannot be done, since the next page is mapped. The
// kernel refuses that with EFAULT unless the range lies in one mapping. It is no change, so the
// preloaded library need not hear of it.
bool is_in_one_mapping(AddressRange range) {
  unsigned char is_resident = 0;
  return ::mincore(reinterpret_cast<void*>(range.end), 1, &is_resident) == 0 &&
         ::syscall(SYS_mremap, range.start, range.length(), range.length() + page_size(), 0UL,
                   nullptr) < 0 &&
         (errno == ENOMEM || errno == EAGAIN);
}

// How far the first mapping is known to reach, short of the range's last page. It is the range's
// start for a mapping that can never grow, such as one of huge pages.
std::uintptr_t end_of_first_mapping(AddressRange range) {
  std::uintptr_t beyond = range.end - page_size();
  if (is_in_one_mapping({range.start, beyond})) {
    return beyond;
  }
  std::uintptr_t within = range.start + page_size();
  if (!is_in_one_mapping({range.start, within})) {
    return range.start;
  }
  while (beyond - within > page_size()) {
    const std::uintptr_t middle = (within + (beyond - within) / 2) & -page_size();
    (is_in_one_mapping({range.start, middle}) ? within : beyond) = middle;
  }
  return within;
}

// A mapping's last page speaks for all of it: they have one protection, and a file that reaches
// that page reaches all before it. Reading the list of mappings would cost time for each of the
// process's.
bool is_accessible(AddressRange range, bool writable) {
  while (range.length() > kLargestRangeToFaultIn) {
    const std::uintptr_t end = end_of_first_mapping(range);
    const AddressRange sample = end != range.start
                                    ? AddressRange{end - page_size(), end}
                                    : AddressRange{end, end + kLargestRangeToFaultIn};
    if (!can_fault_in(sample, writable)) {
      return false;
    }
    range.start = sample.end;
  }
  return can_fault_in(range, writable);
}

bool allows(AddressRange range, bool writable) {
  // Only a kernel that does not know the call refuses it for an empty range.
  if (can_fault_in({}, writable)) {
    return is_accessible(range, writable);
  }
  MappingList mappings;
  return mappings_allow(mappings, range, writable);
}

}  // namespace

MappingList::MappingList() : fd_(::open("/proc/thread-self/maps", O_RDONLY | O_CLOEXEC)) {}

MappingList::~MappingList() {
  if (is_open()) {
    ::close(fd_);
  }
}

bool MappingList::read_start_of_line(Line& line) {
  for (std::size_t used = 0;;) {
    if (unread_.empty()) {
      const ssize_t count = ::read(fd_, buffer_.data(), buffer_.size());
      if (count <= 0) {
        return false;
      }
      unread_ = {buffer_.data(), static_cast<std::size_t>(count)};
    }
    const std::size_t end = unread_.find('\n');
    used += unread_.copy(line.data() + used, std::min(end, line.size() - 1 - used));
    if (end != std::string_view::npos) {
      unread_.remove_prefix(end + 1);
      line[used] = '\0';
      return true;
    }
    unread_ = {};
  }
}

std::optional<MappingList::Entry> MappingList::next_in(AddressRange range) {
  for (Line line; read_start_of_line(line);) {
    Entry entry{};
    char access[5];
    unsigned major_number = 0;
    unsigned minor_number = 0;
    int name = 0;
    // NOLINTNEXTLINE(cert-err34-c): the kernel wrote these numbers
    if (std::sscanf(line.data(), "%" SCNxPTR "-%" SCNxPTR " %4s %" SCNx64 " %x:%x %" SCNu64 " %n",
                    &entry.range.start, &entry.range.end, access, &entry.offset, &major_number,
                    &minor_number, &entry.inode, &name) != 7 ||
        entry.range.start >= range.end) {
      break;
    }
    if (entry.range.end > range.start) {
      entry.protection = (access[0] == 'r' ? PROT_READ : 0) | (access[1] == 'w' ? PROT_WRITE : 0);
      entry.device = makedev(major_number, minor_number);
      entry.is_shared = access[3] == 's';
      entry.is_system_v = std::string_view(line.data() + name).starts_with("/SYSV");
      return entry;
    }
  }
  return std::nullopt;
}

int check_memory(std::uint64_t start, std::uint64_t length, bool writable) noexcept {
  const AddressRange pages = AddressRange{start, start + length}.touched_pages();
  if (start + length < start || pages.end < start + length) {
    return -EINVAL;
  }
  return length == 0 || allows(pages, writable) ? 0 : -EFAULT;
}

}  // namespace ndv::host

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What is mapped where, and the checks that pinning makes in the kernel. Here nothing is pinned.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace ndv::host {

inline std::size_t page_size() {
  return static_cast<std::size_t>(::getpagesize());
}

struct AddressRange {
  static AddressRange of(const void* address, std::size_t length) {
    const auto start = reinterpret_cast<std::uintptr_t>(address);
    return {start, start + length};
  }

  // So is a range that wraps.
  bool is_empty() const { return start >= end; }
  std::size_t length() const { return end - start; }
  void* pointer() const { return reinterpret_cast<void*>(start); }

  AddressRange within(AddressRange other) const {
    return {std::max(start, other.start), std::min(end, other.end)};
  }
  bool overlaps(AddressRange other) const { return !within(other).is_empty(); }

  AddressRange touched_pages() const { return {start & -page_size(), round_up(end)}; }
  AddressRange whole_pages() const { return {round_up(start), end & -page_size()}; }
  static std::uintptr_t round_up(std::uintptr_t address) {
    return (address + page_size() - 1) & -page_size();
  }

  std::uintptr_t start = 0;
  std::uintptr_t end = 0;
};

// The process's mappings, in the order of their addresses. An allocator may be the caller, with its
// locks held, so this does not use the heap.
class MappingList {
 public:
  struct Entry {
    AddressRange range;
    int protection;
    bool is_shared;
    bool is_system_v;
    std::uint64_t offset;
    dev_t device;
    std::uint64_t inode;  // 0 without a file, except for the first System V segment
  };

  MappingList();
  ~MappingList();
  MappingList(const MappingList&) = delete;
  MappingList& operator=(const MappingList&) = delete;

  bool is_open() const { return fd_ >= 0; }
  // The next mapping that overlaps `range`, in its whole extent.
  std::optional<Entry> next_in(AddressRange range);

 private:
  using Line = std::array<char, 128>;

  bool read_start_of_line(Line& line);

  int fd_;
  std::array<char, 1024> buffer_{};
  std::string_view unread_;
};

// Returns -EINVAL for a range that wraps, and -EFAULT for one that is not all mapped with that
// access, or lies past the end of its file. Changes no byte of it.
int check_memory(std::uint64_t start, std::uint64_t length, bool writable) noexcept;

}  // namespace ndv::host

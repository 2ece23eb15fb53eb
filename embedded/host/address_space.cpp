// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/host/address_space.hpp"

#include <sys/mman.h>

#include "embedded/host/keep_errno.hpp"
#include "embedded/host/memory_watch.hpp"

namespace ndv::host::address_space {
namespace {

// The kernel refuses a range that is not aligned or that wraps, and changes nothing.
AddressRange pages_of_call(const void* address, std::size_t length) {
  const AddressRange range = AddressRange::of(address, length);
  return range.start % page_size() == 0 && !range.is_empty() ? range.touched_pages()
                                                             : AddressRange{};
}

AddressRange pages_to_protect(void* address, std::size_t length, int protection) {
  AddressRange range = pages_of_call(address, length);
  if ((protection & PROT_GROWSDOWN) != 0) {
    const Uncancellable uncancellable;
    const auto stack = MappingList().next_in(range);
    range.start = stack ? stack->range.start : range.start;
  }
  return range;
}

// What can be written can be read.
u8 marks_for(int protection) {
  if ((protection & PROT_WRITE) != 0) {
    return 0;
  }
  return (protection & PROT_READ) != 0 ? NDV_PAGE_READ_ONLY : NDV_PAGE_NO_ACCESS;
}

void lift_all_but(const MemoryWatch::Regions& regions, AddressRange range, int protection,
                  u8 also) {
  const u8 lifted = ((NDV_PAGE_READ_ONLY | NDV_PAGE_NO_ACCESS) & ~marks_for(protection)) | also;
  regions.for_each(range, [&](MemoryWatch& region) { region.unmark(range, lifted); });
}

}  // namespace

void unmapping(void* address, std::size_t length) noexcept {
  const KeepErrno keep_errno;
  MemoryWatch::Regions().revoke(pages_of_call(address, length), NDV_PAGE_GONE);
}

void discarding(void* address, std::size_t length) noexcept {
  const KeepErrno keep_errno;
  const AddressRange range = pages_of_call(address, length);
  const MemoryWatch::Regions regions;
  if (!regions.use(range)) {
    return;
  }
  const Uncancellable uncancellable;
  MappingList mappings;
  if (!mappings.is_open()) {
    regions.revoke(range, NDV_PAGE_GONE);
  }
  while (const auto mapping = mappings.next_in(range)) {
    if (!mapping->is_shared) {
      regions.revoke(mapping->range.within(range), NDV_PAGE_GONE);
    }
  }
}

// The segment may have been split, and parts of it unmapped. As the kernel does, this knows what is
// left of it by each part's offset.
void detaching(const void* address) noexcept {
  const KeepErrno keep_errno;
  const AddressRange above{reinterpret_cast<uintptr_t>(address), UINTPTR_MAX & -page_size()};
  const MemoryWatch::Regions regions;
  if (!regions.use(above)) {
    return;
  }
  const Uncancellable uncancellable;
  MappingList mappings;
  while (const auto mapping = mappings.next_in(above)) {
    if (mapping->is_system_v && mapping->range.start - above.start == mapping->offset) {
      regions.revoke(mapping->range, NDV_PAGE_GONE);
    }
  }
}

// A key's rights are each thread's own, and the device works in any thread.
void protecting(void* address, std::size_t length, int protection, int key) noexcept {
  const KeepErrno keep_errno;
  if (const u8 marks = marks_for(protection) | (key > 0 ? NDV_PAGE_KEYED : 0)) {
    MemoryWatch::Regions().revoke(pages_to_protect(address, length, protection), marks);
  }
}

// A call that fails may have changed some of the pages, so only the kernel knows their state.
void protection_changed(void* address, std::size_t length, int protection, int key,
                        bool succeeded) noexcept {
  const KeepErrno keep_errno;
  const AddressRange range = pages_to_protect(address, length, protection);
  const MemoryWatch::Regions regions;
  if (succeeded) {
    lift_all_but(regions, range, protection, key == 0 ? NDV_PAGE_KEYED : 0);
  } else if (regions.use(range)) {
    const Uncancellable uncancellable;
    MappingList mappings;
    while (const auto mapping = mappings.next_in(range)) {
      lift_all_but(regions, mapping->range.within(range), mapping->protection, 0);
    }
  }
}

}  // namespace ndv::host::address_space

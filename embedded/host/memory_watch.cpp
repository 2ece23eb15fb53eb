// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/host/memory_watch.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <bit>
#include <mutex>
#include <shared_mutex>
#include <utility>

#include "embedded/host/keep_errno.hpp"
#include "embedded/host/user_memory.hpp"

namespace ndv::host {

// Regions are sorted by the bit width of their length, so that one search of each map finds all
// that overlap a range. Readers do not wait for a writer that is waiting: while a region is
// revoked, the device's own threads go on unmapping.
struct MemoryWatch::Index {
  std::shared_mutex mutex;
  std::array<ByStart, 64> by_width;
  std::atomic<u64> widths = 0;
  const pid_t owner = ::getpid();
};

MemoryWatch::Index* MemoryWatch::index_ = new Index;

MemoryWatch::MemoryWatch() : spare_(ByStart{{0, this}}.extract(0)) {}

MemoryWatch::~MemoryWatch() {
  stop();
  forget_pages();
}

void MemoryWatch::start(ndv_mr* mr, const ndv_mr_attr& attr) noexcept {
  const auto address = reinterpret_cast<uintptr_t>(attr.memory.start);
  mr_ = mr;
  first_ = address / page_size();
  end_ = (address + attr.length - 1) / page_size() + 1;
  spare_.key() = first_;
  const auto width = std::bit_width(end_ - first_);
  const std::lock_guard guard(index_->mutex);
  entry_ = index_->by_width[width].insert(std::move(spare_));
  index_->widths |= u64{1} << width;
}

u8* MemoryWatch::stop() noexcept {
  if (spare_.empty()) {
    const auto width = std::bit_width(end_ - first_);
    const std::lock_guard guard(index_->mutex);
    spare_ = index_->by_width[width].extract(entry_);
    if (index_->by_width[width].empty()) {
      index_->widths &= ~(u64{1} << width);
    }
  }
  return unmapped_;
}

void MemoryWatch::forget_pages() noexcept {
  if (unmapped_ != nullptr) {
    ::munmap(std::exchange(unmapped_, nullptr), end_ - first_);
  }
}

void MemoryWatch::unmapping(void* address, std::size_t length) noexcept {
  const auto start = reinterpret_cast<uintptr_t>(address);
  // The kernel refuses such a call, and unmaps nothing.
  if (index_->widths == 0 || start % page_size() != 0 || length == 0 || start + length < start) {
    return;
  }
  // A child that no fork handler has run in yet sees its parent's regions, and not its device.
  if (index_->owner != ::getpid()) {
    return;
  }
  const KeepErrno keep_errno;
  const uintptr_t first = start / page_size();
  const uintptr_t end = (start + length - 1) / page_size() + 1;
  const std::shared_lock guard(index_->mutex);
  for (u64 widths = index_->widths; widths != 0; widths &= widths - 1) {
    const int width = std::countr_zero(widths);
    const ByStart& regions = index_->by_width[width];
    for (auto entry = regions.lower_bound(first - std::min(first, uintptr_t{1} << width));
         entry != regions.end() && entry->first < end; ++entry) {
      entry->second->revoke(std::max(first, entry->first), std::min(end, entry->second->end_));
    }
  }
}

void MemoryWatch::revoke(uintptr_t first, uintptr_t end) {
  if (first >= end) {
    return;
  }
  if (ndv_load_acquire(&unmapped_) == nullptr) {
    void* marks = ::mmap(nullptr, end_ - first_, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    // An access then faults, as it does after free().
    if (marks == MAP_FAILED) {
      return;
    }
    if (ndv_compare_exchange(&unmapped_, nullptr, static_cast<u8*>(marks)) != nullptr) {
      ::munmap(marks, end_ - first_);
    }
  }
  u8* marks = ndv_load_acquire(&unmapped_);
  for (uintptr_t page = first; page < end; ++page) {
    ndv_store(&marks[page - first_], 1);
  }
  ndv_store_release(&ndv_mr_memory(mr_)->unmapped, marks);
  ndv_mr_await_accesses(mr_);
}

// The parent's regions are abandoned, and their lock may be held.
void MemoryWatch::after_fork_in_child() {
  static_cast<void>(new (index_) Index);
}

}  // namespace ndv::host

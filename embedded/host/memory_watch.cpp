// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/host/memory_watch.hpp"

#include <mutex>
#include <new>
#include <utility>

namespace ndv::host {

MemoryWatch::Index* MemoryWatch::index_ = new Index;

MemoryWatch::MemoryWatch(const ndv_mr_attr& attr, Observer* observer)
    : bytes_(held_range(attr)),
      observer_(observer),
      marks_(static_cast<u8*>(std::calloc(pages().length() / page_size() + 1, 1)), std::free),
      spare_(ByStart{{pages().start, this}}.extract(pages().start)) {
  if (!marks_) {
    throw std::bad_alloc();
  }
}

MemoryWatch::~MemoryWatch() {
  if (spare_.empty()) {
    const std::lock_guard guard(index_->mutex);
    spare_ = index_->by_width[width()].extract(entry_);
    if (index_->by_width[width()].empty()) {
      index_->widths &= ~(u64{1} << width());
    }
  }
}

void MemoryWatch::start(ndv_mr* mr, u32 access) noexcept {
  mr_ = mr;
  key_ = ndv_mr_key(mr);
  if (observer_ != nullptr) {
    observer_->region_opened(key_, access);
  }
  const std::lock_guard guard(index_->mutex);
  entry_ = index_->by_width[width()].insert(std::move(spare_));
  index_->widths |= u64{1} << width();
}

int MemoryWatch::change_region(ndv_mr_attr attr, MemoryWatch* successor) noexcept {
  std::unique_lock guard(engine_lock_);
  attr.memory.unmapped = successor != nullptr ? nullptr : ndv_mr_memory(mr_)->unmapped;
  const int result = ndv_mr_change(mr_, &attr);
  if (result == 0 && successor != nullptr) {
    ndv_mr* const mr = std::exchange(mr_, nullptr);
    guard.unlock();
    successor->start(mr, attr.access);
  } else if (result == 0 && observer_ != nullptr) {
    observer_->region_opened(key_, attr.access);
  }
  return result;
}

int MemoryWatch::destroy_region() noexcept {
  const std::lock_guard guard(engine_lock_);
  const int result = ndv_mr_destroy(mr_);
  if (result == 0) {
    mr_ = nullptr;
    if (observer_ != nullptr) {
      observer_->region_closed(key_);
    }
  }
  return result;
}

std::span<u8> MemoryWatch::marks_of(AddressRange range) const {
  const AddressRange part = range.touched_pages().within(pages());
  if (part.is_empty()) {
    return {};
  }
  return {marks_.get() + (part.start - pages().start) / page_size(), part.length() / page_size()};
}

void MemoryWatch::mark(AddressRange range, u8 marks) noexcept {
  for (u8& page : marks_of(range)) {
    std::atomic_ref(page) |= marks;
  }
}

void MemoryWatch::unmark(AddressRange range, u8 marks) noexcept {
  for (u8& page : marks_of(range)) {
    if ((std::atomic_ref(page) & marks) != 0) {
      std::atomic_ref(page) &= static_cast<u8>(~marks);
    }
  }
}

bool MemoryWatch::is_all_marked(AddressRange range, u8 mark) const noexcept {
  return std::ranges::all_of(marks_of(range),
                             [&](u8& page) { return (std::atomic_ref(page) & mark) != 0; });
}

void MemoryWatch::await_accesses() noexcept {
  const std::lock_guard guard(engine_lock_);
  if (mr_ != nullptr) {
    ndv_store_release(&ndv_mr_memory(mr_)->unmapped, marks_.get());
    ndv_mr_await_accesses(mr_);
  }
}

// The device may get the address of a lost page for memory of its own, and give that back while it
// holds a lock. So nobody waits a second time for a page that is gone.
void MemoryWatch::revoke(AddressRange range, u8 marks) noexcept {
  if (is_all_marked(range, NDV_PAGE_ABANDONED)) {
    return;
  }
  const Uncancellable uncancellable;
  // Before the marks, for the sake of an access that they fail. After them, for data that is late.
  const auto tell = [&] {
    if (observer_ != nullptr) {
      observer_->pages_revoked(key_, (marks & NDV_PAGE_GONE) != 0);
    }
  };
  tell();
  mark(range, marks);
  await_accesses();
  tell();
  if ((marks & NDV_PAGE_GONE) != 0) {
    mark(range, NDV_PAGE_ABANDONED);
  }
}

// The parent's regions are abandoned, and their locks may be held.
void MemoryWatch::after_fork_in_child() {
  static_cast<void>(new (index_) Index);
  HeapClaim::after_fork_in_child();
  ndv_memory_gate = NDV_GATE_OPEN;
}

}  // namespace ndv::host

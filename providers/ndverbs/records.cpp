// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "providers/ndverbs/records.hpp"

#include <cstring>
#include <memory>
#include <new>

#include "providers/ndverbs/pages.hpp"

namespace ndv::provider {

struct RecordPool::Page {
  RecordPool* pool = nullptr;
  Page* next = nullptr;
  Pages memory;
  std::unique_ptr<uint16_t[]> free_lines;  // a stack
  size_t free_count = 0;

  size_t lines() const { return memory.size() / kCacheLine; }
};

RecordPool::Page* RecordPool::add_page() {
  std::unique_ptr<Page> page(new (std::nothrow) Page);
  if (!page || page->memory.allocate(page_size())) {
    return nullptr;
  }
  page->free_lines.reset(new (std::nothrow) uint16_t[page->lines()]);
  if (!page->free_lines) {
    return nullptr;
  }
  for (size_t line = page->lines(); line-- > 0;) {
    page->free_lines[page->free_count++] = line;
  }
  page->pool = this;
  with_room_ = page.release();
  return with_room_;
}

void RecordPool::unlink(const Page* page) {
  Page** link = &with_room_;
  while (*link != page) {
    link = &(*link)->next;
  }
  *link = page->next;
}

RecordPool::Line RecordPool::take() {
  const std::lock_guard guard(mutex_);
  Page* page = with_room_ ? with_room_ : add_page();
  if (!page) {
    return {};
  }
  const size_t index = page->free_lines[--page->free_count];
  if (page->free_count == 0) {
    unlink(page);
  }
  return {std::memset(page->memory.data() + index * kCacheLine, 0, kCacheLine), page};
}

void RecordPool::give_back(Line line) {
  Page* page = line.page;
  RecordPool& pool = *page->pool;
  const std::lock_guard guard(pool.mutex_);
  if (page->free_count == 0) {
    page->next = pool.with_room_;
    pool.with_room_ = page;
  }
  page->free_lines[page->free_count++] =
      (static_cast<std::byte*>(line.memory) - page->memory.data()) / kCacheLine;
  if (page->free_count == page->lines()) {
    pool.unlink(page);
    delete page;
  }
}

}  // namespace ndv::provider

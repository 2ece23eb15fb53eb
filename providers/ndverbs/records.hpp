// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Doorbell records, many to a page. Each has a cache line of its own, since each has its own
// writer.
#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>

#include "abi/mapping.h"
#include "providers/ndverbs/ordering.hpp"

namespace ndv::provider {

// Holds a page only while one of its records is in use.
class RecordPool {
 public:
  struct Page;
  struct Line {
    void* memory = nullptr;
    Page* page = nullptr;
  };

  // A zeroed line, or one without memory if there is none.
  Line take();
  static void give_back(Line line);

 private:
  Page* add_page();
  void unlink(const Page* page);

  std::mutex mutex_;
  Page* with_room_ = nullptr;  // the pages that have a free line
};

template <class Layout>
class Record {
  static_assert(sizeof(Layout) <= kCacheLine);

 public:
  Record() = default;
  Record(const Record&) = delete;
  Record& operator=(const Record&) = delete;
  ~Record() {
    if (line_.memory) {
      RecordPool::give_back(line_);
    }
  }

  bool allocate(RecordPool& pool) {
    line_ = pool.take();
    return line_.memory != nullptr;
  }

  Layout* get() const { return static_cast<Layout*>(line_.memory); }
  Layout* operator->() const { return get(); }

  // An empty mapping if there is no record.
  ndv_mapping describe(ndv_mapping_access access) const {
    ndv_mapping mapping{};
    if (line_.memory) {
      mapping.kind = NDV_MAPPING_COALESCED;
      mapping.access = access;
      mapping.address = reinterpret_cast<uintptr_t>(line_.memory);
      mapping.length = sizeof(Layout);
    }
    return mapping;
  }

 private:
  RecordPool::Line line_;
};

}  // namespace ndv::provider

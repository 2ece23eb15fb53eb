// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Unread events, oldest first. They are added while posting and polling, so they lie in pages of
// their own and not in the heap.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace ndv::uverbs {

class EventLog {
 public:
  // Equal events in a row.
  struct Run {
    std::uint64_t source;
    std::uint64_t count;
    std::uint32_t type;
  };

  EventLog() = default;
  ~EventLog();
  EventLog(const EventLog&) = delete;
  EventLog& operator=(const EventLog&) = delete;

  std::span<Run> runs() const { return {pages_ + first_, pages_ + end_}; }
  // The runs that take up room. One that has been popped does until the next erase_if().
  std::size_t used() const { return end_; }

  // Whether `count` more runs can now be pushed. It neither throws nor uses the heap.
  bool make_room(std::size_t count) noexcept;
  void push(const Run& run) { pages_[end_++] = run; }
  void pop() { ++first_; }

  template <typename Predicate>
  void erase_if(Predicate is_unwanted) {
    const std::span<Run> former = runs();
    first_ = end_ = 0;
    for (const Run run : former) {
      if (!is_unwanted(run)) {
        push(run);
      }
    }
  }

 private:
  Run* pages_ = nullptr;
  std::size_t bytes_ = 0;
  std::size_t first_ = 0;
  std::size_t end_ = 0;
};

}  // namespace ndv::uverbs

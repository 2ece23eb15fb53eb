// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The queues behind completion channels and the descriptor for asynchronous events.
//
// Events stay in memory, so any number can wait and those of one object can be withdrawn.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>

#include "embedded/uverbs/file.hpp"
#include "embedded/uverbs/readiness.hpp"

namespace ndv::uverbs {

class EventQueue {
 public:
  // The events of one object. All but `user_handle` is guarded by the queue's lock.
  struct Tally {
    std::uint64_t user_handle = 0;
    std::size_t unread = 0;
    std::uint32_t reported = 0;
    bool withdrawn = false;
  };

  enum class Kind { kCompletion, kAsynchronous };

  explicit EventQueue(Kind kind);

  // Makes the descriptor from which the program reads `queue`. Once only.
  static int open(const std::shared_ptr<EventQueue>& queue);
  // Null unless `fd` came from open().
  static std::shared_ptr<EventQueue> behind(int fd);

  // Never waits. As in the kernel, the event is lost if there is no memory for it.
  void post(const std::shared_ptr<Tally>& tally, std::uint32_t type) noexcept;
  // Drops the object's unread events, and returns how many have been read.
  std::uint32_t withdraw(Tally& tally) noexcept;
  // No more events will come: reads fail with EIO.
  void hang_up() noexcept;

 private:
  class Reader;

  struct Event {
    std::shared_ptr<Tally> tally;
    std::uint32_t type;
  };

  long take(void* buffer, std::size_t size);
  void settle();

  const std::size_t event_size_;
  std::mutex mutex_;
  Readiness readiness_;       // closed once nobody can read
  std::deque<Event> events_;  // withdrawn ones are removed lazily
  std::size_t unread_ = 0;
  bool hung_up_ = false;
};

// An object's connection to a queue, or to none.
class EventSource {
 public:
  EventSource(std::shared_ptr<EventQueue> queue, std::uint64_t user_handle);
  EventSource(const EventSource&) = delete;
  EventSource& operator=(const EventSource&) = delete;
  ~EventSource() { withdraw(); }

  void post(std::uint32_t type) const noexcept;
  std::uint32_t withdraw() noexcept;

 private:
  std::shared_ptr<EventQueue> queue_;
  std::shared_ptr<EventQueue::Tally> tally_;
};

}  // namespace ndv::uverbs

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/uverbs/event_queue.hpp"

#include <rdma/ib_user_verbs.h>

#include <cstring>
#include <new>
#include <utility>

#include "embedded/host/keep_errno.hpp"
#include "embedded/host/support.hpp"
#include "embedded/uverbs/descriptors.hpp"

namespace ndv::uverbs {
namespace {

// A completion event is the first field of an asynchronous one.
static_assert(offsetof(ib_uverbs_async_event_desc, element) == 0 &&
              sizeof(ib_uverbs_async_event_desc::element) == sizeof(ib_uverbs_comp_event_desc));

}  // namespace

class EventQueue::Reader : public File {
 public:
  explicit Reader(std::shared_ptr<EventQueue> queue) : queue_(std::move(queue)) {}

  ~Reader() override {
    const host::Uncancellable uncancellable;
    const std::lock_guard lock(queue_->mutex_);
    queue_->readiness_.close();
  }

  long read(void* buffer, std::size_t size) override {
    for (;;) {
      const long result = queue_->take(buffer, size);
      if (result != -EAGAIN) {
        return result;
      }
      if (const long error = queue_->readiness_.wait()) {
        return error;
      }
    }
  }

  const std::shared_ptr<EventQueue>& queue() const { return queue_; }

 private:
  std::shared_ptr<EventQueue> queue_;
};

EventQueue::EventQueue(Kind kind)
    : event_size_(kind == Kind::kCompletion ? sizeof(ib_uverbs_comp_event_desc)
                                            : sizeof(ib_uverbs_async_event_desc)) {}

int EventQueue::open(const std::shared_ptr<EventQueue>& queue) {
  auto reader = std::make_shared<Reader>(queue);
  std::unique_lock lock(queue->mutex_);
  const int fd = queue->readiness_.open();
  lock.unlock();
  return descriptors::install(fd, std::move(reader));
}

std::shared_ptr<EventQueue> EventQueue::behind(int fd) {
  const auto file = descriptors::owns(fd) ? descriptors::find(fd) : nullptr;
  const auto* reader = dynamic_cast<const Reader*>(file.get());
  return reader != nullptr ? reader->queue() : nullptr;
}

void EventQueue::post(const std::shared_ptr<Tally>& tally, std::uint32_t type) noexcept {
  const host::KeepErrno keep_errno;
  const host::Uncancellable uncancellable;
  const std::lock_guard lock(mutex_);
  if (!readiness_.is_open()) {
    return;
  }
  try {
    events_.push_back({tally, type});
  } catch (const std::bad_alloc&) {
    return;
  }
  ++tally->unread;
  ++unread_;
  readiness_.raise();
}

std::uint32_t EventQueue::withdraw(Tally& tally) noexcept {
  const std::lock_guard lock(mutex_);
  tally.withdrawn = true;
  if (tally.unread != 0) {
    unread_ -= std::exchange(tally.unread, 0);
    settle();
  }
  return tally.reported;
}

void EventQueue::hang_up() noexcept {
  const std::lock_guard lock(mutex_);
  hung_up_ = true;
  readiness_.hang_up();
}

long EventQueue::take(void* buffer, std::size_t size) {
  const host::Uncancellable uncancellable;
  const std::lock_guard lock(mutex_);
  if (unread_ == 0) {
    settle();
    return hung_up_ ? -EIO : -EAGAIN;
  }
  if (size < event_size_ || buffer == nullptr) {
    return size < event_size_ ? -EINVAL : -EFAULT;
  }
  while (events_.front().tally->withdrawn) {
    events_.pop_front();
  }
  Tally& tally = *events_.front().tally;
  const ib_uverbs_async_event_desc event{tally.user_handle, events_.front().type, 0};
  std::memcpy(buffer, &event, event_size_);
  ++tally.reported;
  --tally.unread;
  --unread_;
  events_.pop_front();
  settle();
  return static_cast<long>(event_size_);
}

// With the lock held, after the number of unread events has gone down.
void EventQueue::settle() {
  if (events_.size() > 2 * unread_) {
    std::erase_if(events_, [](const Event& event) { return event.tally->withdrawn; });
  }
  if (unread_ == 0) {
    readiness_.clear();
  }
}

EventSource::EventSource(std::shared_ptr<EventQueue> queue, std::uint64_t user_handle)
    : queue_(std::move(queue)), tally_(queue_ ? std::make_shared<EventQueue::Tally>() : nullptr) {
  if (tally_) {
    tally_->user_handle = user_handle;
  }
}

void EventSource::post(std::uint32_t type) const noexcept {
  if (queue_) {
    queue_->post(tally_, type);
  }
}

std::uint32_t EventSource::withdraw() noexcept {
  return queue_ ? queue_->withdraw(*tally_) : 0;
}

}  // namespace ndv::uverbs

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The counts and request ids of a QP's send queue or receive queue.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>

#include "abi/geometry.h"
#include "providers/ndverbs/ordering.hpp"

namespace ndv::provider {

// Posting moves the head, under the queue's lock. Polling moves the tail, under the CQ's lock.
class WorkQueue {
 public:
  // Returns false if memory has run out.
  bool create(std::byte* memory, ndv_ring_geometry geometry) {
    memory_ = memory;
    mask_ = geometry.entries - 1;
    entry_size_ = 1U << geometry.shift;
    set_depth(geometry.entries, true);
    ids_.reset(new (std::nothrow) __u64[geometry.entries]);
    return ids_ != nullptr;
  }

  // Without `allows_plain_posts`, each post takes the general way.
  void set_depth(uint32_t depth, bool allows_plain_posts) {
    depth_ = depth;
    plain_depth_ = allows_plain_posts ? depth : 0;
  }

  uint32_t depth() const { return depth_; }
  const __u64* ids() const { return ids_.get(); }
  uint32_t head() const { return head_; }
  uint32_t tail() const { return load_acquire(tail_); }
  uint32_t entries() const { return mask_ + 1; }
  uint32_t entry_size() const { return entry_size_; }
  bool on_odd_pass() const { return head_ & (mask_ + 1); }

  // Acquire: a poller may be reading the id in the slot that comes next.
  bool is_full() const { return head_ - load_acquire(tail_) >= depth_; }
  bool takes_plain_post() const { return head_ - load_acquire(tail_) < plain_depth_; }

  // The entry at the head, for a queue that is not full.
  std::byte* next_entry() const { return memory_ + size_t{head_ & mask_} * entry_size_; }

  void push(uint64_t id) { ids_[head_++ & mask_] = id; }

  // Takes back the entries from `head` on, which the device has not been told of.
  void rewind(uint32_t head) { head_ = head; }

  // Frees the entry whose count ends in `index`, and the unsignalled ones before it.
  uint64_t retire(uint16_t index) {
    const uint32_t tail = load_relaxed(tail_);
    const uint32_t count = tail + static_cast<uint16_t>(index - tail);
    const uint64_t id = ids_[count & mask_];
    store_release(tail_, count + 1);
    return id;
  }

  // Only once no CQ holds a completion of this queue.
  void reset() {
    head_ = 0;
    store_release(tail_, 0);
  }

 private:
  std::byte* memory_ = nullptr;
  std::unique_ptr<__u64[]> ids_;
  // A completion has 16 bits for an entry's count, so these need no more.
  uint16_t mask_ = 0;
  uint16_t entry_size_ = 0;
  uint16_t depth_ = 0;
  uint16_t plain_depth_ = 0;
  uint32_t head_ = 0;
  uint32_t tail_ = 0;
};

}  // namespace ndv::provider

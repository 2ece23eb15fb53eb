// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The consumer's side of a CQ's ring. The caller holds the CQ's lock; the device may be adding
// entries all the while.
#pragma once

#include <endian.h>

#include <cstddef>
#include <cstdint>

#include "abi/decode.h"
#include "abi/doorbell.h"
#include "abi/geometry.h"
#include "providers/ndverbs/ordering.hpp"

namespace ndv::provider {

class CompletionRing {
 public:
  CompletionRing() = default;
  // Makes `memory` an empty ring whose next entry has the count `consumer`.
  CompletionRing(std::byte* memory, ndv_ring_geometry geometry, ndv_cq_record* record,
                 uint32_t consumer = 0);

  uint32_t consumer() const { return consumer_; }
  uint32_t entry_size() const { return entry_size_; }

  // The oldest entry, or null.
  const ndv_cqe* front() const { return is_empty() ? nullptr : oldest_; }
  bool is_empty() const { return !is_filled(*oldest_, owner_); }
  // Only if it is not empty.
  const ndv_cqe& oldest() const { return *oldest_; }

  // Gives the oldest entry's slot back.
  void pop() {
    // Release: the device must not overwrite the entry while we still read it.
    const uint32_t consumer = ++consumer_;
    store_release(record_->consumed, htobe32(consumer & NDV_CQ_COUNT_MASK));
    oldest_ = reinterpret_cast<ndv_cqe*>(reinterpret_cast<std::byte*>(oldest_) + entry_size_);
    if ((consumer & mask_) == 0) [[unlikely]] {
      find_oldest();
    }
  }

  // In place of a device that is gone: writes the entry that is `ahead` of the oldest, if it fits.
  bool produce(uint32_t ahead, const ndv_cqe& completion);

  // Moves the entries of one QP to the front, keeps the others in order, and returns their number.
  uint32_t gather(uint32_t qpn);

  // Copies the entries that the device left in `old`, which ends at the count `producer`.
  void take_over(const CompletionRing& old, uint32_t producer);

 private:
  std::byte* slot(uint32_t count) const {
    return reinterpret_cast<std::byte*>(&entry(count) + 1) - entry_size();
  }

  // Of either size of entry, this part comes last.
  ndv_cqe& entry(uint32_t count) const {
    return *reinterpret_cast<ndv_cqe*>(first_entry_ + (count & mask_) * entry_size_);
  }

  uint8_t filled_owner(uint32_t count) const { return count & (mask_ + 1) ? NDV_CQE_OWNER : 0; }

  static bool is_filled(const ndv_cqe& entry, uint8_t owner) {
    // Acquire: the rest of the entry, and the data that it announces, are written before this byte.
    return ((load_acquire(entry.owner_sr_opcode) ^ owner) & NDV_CQE_OWNER) == 0;
  }

  bool is_filled(uint32_t count) const { return is_filled(entry(count), filled_owner(count)); }

  void find_oldest() {
    oldest_ = &entry(consumer_);
    owner_ = filled_owner(consumer_);
  }

  void mark_filled(uint32_t count);

  std::byte* first_entry_ = nullptr;
  ndv_cq_record* record_ = nullptr;
  uint32_t mask_ = 0;
  uint32_t entry_size_ = 0;
  uint32_t consumer_ = 0;
  // Where the consumer's count points, and the owner bit that it waits for there.
  uint8_t owner_ = 0;
  ndv_cqe* oldest_ = nullptr;
};

}  // namespace ndv::provider

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The consumer's side of a CQ's ring. The caller holds the CQ's lock; the device may be adding
// entries all the while.
#pragma once

#include <endian.h>

#include <cstddef>
#include <cstdint>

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
  uint32_t entry_size() const { return 1U << geometry_.shift; }

  // The oldest entry, or null.
  const ndv_cqe* front() const { return is_filled(consumer_) ? &entry(consumer_) : nullptr; }

  // Gives the oldest entry's slot back.
  void pop() {
    // Release: the device must not overwrite the entry while we still read it.
    store_release(record_->consumed, htobe32(++consumer_ & NDV_CQ_COUNT_MASK));
  }

  // In place of a device that is gone: writes the entry that is `ahead` of the oldest, if it fits.
  bool produce(uint32_t ahead, const ndv_cqe& completion);

  // Moves the entries of one QP to the front, keeps the others in order, and returns their number.
  uint32_t gather(uint32_t qpn);

  // Copies the entries that the device left in `old`, which ends at the count `producer`.
  void take_over(const CompletionRing& old, uint32_t producer);

 private:
  std::byte* slot(uint32_t count) const { return memory_ + ndv_ring_offset(geometry_, count); }

  // Of either size of entry, this part comes last.
  ndv_cqe& entry(uint32_t count) const {
    return *reinterpret_cast<ndv_cqe*>(slot(count) + entry_size() - sizeof(ndv_cqe));
  }

  uint8_t filled_owner(uint32_t count) const {
    return count & geometry_.entries ? NDV_CQE_OWNER : 0;
  }

  bool is_filled(uint32_t count) const {
    // Acquire: the rest of the entry, and the data that it announces, are written before this byte.
    return (load_acquire(entry(count).owner_sr_opcode) & NDV_CQE_OWNER) == filled_owner(count);
  }

  void mark_filled(uint32_t count);

  std::byte* memory_ = nullptr;
  ndv_cq_record* record_ = nullptr;
  ndv_ring_geometry geometry_{};
  uint32_t consumer_ = 0;
};

inline uint32_t qpn_of(const ndv_cqe& entry) {
  return be32toh(entry.my_qpn) & NDV_QPN_MASK;
}

}  // namespace ndv::provider

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The entries of an SRQ. They complete in any order, so the free ones form a list, from the head to
// the tail. The tail itself is never posted: its link is not yet known.
#pragma once

#include <infiniband/verbs.h>

#include <memory>

#include "abi/geometry.h"

namespace ndv::provider {

class SrqRing {
 public:
  // Both set up an unused object in `memory`, and return false if memory has run out. The second
  // continues a smaller ring: each entry keeps its slot, and the new slots follow the tail.
  bool create(std::byte* memory, const ndv_srq_geometry& geometry);
  bool create_from(const SrqRing& smaller, std::byte* memory, const ndv_srq_geometry& geometry);

  const ndv_srq_geometry& geometry() const { return geometry_; }
  uint32_t next_slot() const { return head_; }
  uint32_t posted() const { return posted_; }

  // Returns 0 or an errno.
  int post(const ibv_recv_wr& request);

  // Frees a slot that has completed, and returns the id of its request.
  uint64_t retire(uint32_t slot) {
    append(slot);
    return ids_[slot];
  }

 private:
  bool adopt(std::byte* memory, const ndv_srq_geometry& geometry);
  void append_from(uint32_t first);

  ndv_wqe_srq_next_seg* link(uint32_t slot) const {
    return reinterpret_cast<ndv_wqe_srq_next_seg*>(memory_ + ndv_ring_offset(geometry_.ring, slot));
  }

  void append(uint32_t slot) {
    link(tail_)->next_wqe_index = htobe16(slot);
    tail_ = slot;
  }

  std::byte* memory_ = nullptr;
  std::unique_ptr<uint64_t[]> ids_;
  ndv_srq_geometry geometry_{};
  uint32_t head_ = 0;
  uint32_t tail_ = 0;
  uint32_t posted_ = 0;
};

}  // namespace ndv::provider

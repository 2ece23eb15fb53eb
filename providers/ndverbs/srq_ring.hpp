// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The entries of an SRQ, and the ids of their requests.
#pragma once

#include <infiniband/verbs.h>

#include <memory>

#include "abi/encode.h"

namespace ndv::provider {

class SrqRing {
 public:
  // Both set up an unused object in `memory`, and return false if memory has run out. The second
  // continues a smaller ring: each entry keeps its slot, and the new slots follow the tail.
  bool create(std::byte* memory, const ndv_srq_geometry& geometry);
  bool create_from(const SrqRing& smaller, std::byte* memory, const ndv_srq_geometry& geometry);

  const ndv_srq_geometry& geometry() const { return geometry_; }
  uint32_t next_slot() const { return free_.head; }
  uint32_t posted() const { return posted_; }

  // Returns 0 or an errno.
  int post(const ibv_recv_wr& request);

  // Frees a slot that has completed, and returns the id of its request.
  uint64_t retire(uint32_t slot) {
    ndv_srq_append(&free_, slot);
    return ids_[slot];
  }

 private:
  bool adopt(std::byte* memory, const ndv_srq_geometry& geometry);

  ndv_srq_list free_{};
  std::unique_ptr<uint64_t[]> ids_;
  ndv_srq_geometry geometry_{};
  uint32_t posted_ = 0;
};

}  // namespace ndv::provider

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "providers/ndverbs/srq_ring.hpp"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <new>

#include "providers/ndverbs/request.hpp"

namespace ndv::provider {

bool SrqRing::adopt(std::byte* memory, const ndv_srq_geometry& geometry) {
  free_ = {memory, geometry.ring, 0, 0};
  geometry_ = geometry;
  ids_.reset(new (std::nothrow) uint64_t[geometry.ring.entries]());
  return ids_ != nullptr;
}

bool SrqRing::create(std::byte* memory, const ndv_srq_geometry& geometry) {
  if (!adopt(memory, geometry)) {
    return false;
  }
  ndv_srq_append_from(&free_, 1);
  return true;
}

bool SrqRing::create_from(const SrqRing& smaller, std::byte* memory,
                          const ndv_srq_geometry& geometry) {
  if (!adopt(memory, geometry)) {
    return false;
  }
  const ndv_ring_geometry old = smaller.geometry_.ring;
  std::memcpy(memory, smaller.free_.memory, ndv_ring_bytes(old));
  std::copy_n(smaller.ids_.get(), old.entries, ids_.get());
  free_.head = smaller.free_.head;
  free_.tail = smaller.free_.tail;
  posted_ = smaller.posted_;
  ndv_srq_append_from(&free_, old.entries);
  return true;
}

int SrqRing::post(const ibv_recv_wr& request) {
  if (has_too_many_elements(request, geometry_.max_sge)) {
    return refuse_elements("ibv_post_srq_recv", request, geometry_.max_sge);
  }
  if (ndv_srq_is_full(&free_)) {
    return refuse("ibv_post_srq_recv", ENOMEM, "the SRQ is full: its max_wr is %u",
                  geometry_.max_wr);
  }
  ids_[free_.head] = request.wr_id;
  ndv_encode_scatter_list(ndv_srq_claim(&free_), ndv_srq_segments(&free_),
                          as_elements(request.sg_list), request.num_sge);
  ++posted_;
  return 0;
}

}  // namespace ndv::provider

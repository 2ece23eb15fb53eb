// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

#include <algorithm>
#include <climits>

#include "nd/objects.hpp"

namespace ndv::nd {
inline namespace v0 {
namespace detail {

static_assert(sizeof(Buffer) == sizeof(ibv_sge) &&
              offsetof(Buffer, address) == offsetof(ibv_sge, addr) &&
              offsetof(Buffer, length) == offsetof(ibv_sge, length) &&
              offsetof(Buffer, key) == offsetof(ibv_sge, lkey));

// An ibv_send_wr or ibv_recv_wr. The caller's buffers go to the device's provider uncopied.
template <typename WorkRequest>
WorkRequest work_request(uint64_t id, std::span<const Buffer> buffers) {
  WorkRequest request{};
  request.wr_id = id;
  request.sg_list = reinterpret_cast<ibv_sge*>(const_cast<Buffer*>(buffers.data()));
  request.num_sge = static_cast<int>(std::min<size_t>(buffers.size(), INT_MAX));
  return request;
}

}  // namespace detail
}  // namespace v0
}  // namespace ndv::nd

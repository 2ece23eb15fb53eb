// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "tests/fuzz/verbs_requests.hpp"

#include <rdma/ib_user_verbs.h>

#include <algorithm>

#include "engine/engine.h"
#include "fabric/shape.hpp"

namespace ndv::fuzz {
namespace {

// Addresses are offsets in the arena until they are confined. Records share its last page.
ndv_mapping some_ring(Input& input, ndv_mapping_access access) {
  return {NDV_MAPPING_MEMORY, {access}, {input.below(kArenaPages) * kArenaPage}, 1U << 16, 0};
}

ndv_mapping record_at(std::uint64_t slot, ndv_mapping_access access, std::uint64_t size) {
  return {NDV_MAPPING_COALESCED, {access}, {(kArenaPages - 1) * kArenaPage + 8 * slot}, size, 0};
}

Buffer some_resize(Input& input, ndv_mapping_access access, std::uint64_t ring) {
  if (input.rarely()) {
    return buffer_of(ndv_resize_request{});
  }
  return buffer_of(
      ndv_resize_request{{some_ring(input, access), {NDV_MAPPING_UNMAP, {}, {ring}, 0, 0}}});
}

// Handles are given out from 0.
std::uint32_t some_handle(Input& input, std::uint32_t usual) {
  return (usual + input.below(8)) % 8;
}

VerbsRequest create_qp_request(Input& input) {
  ib_uverbs_create_qp core{};
  core.send_cq_handle = core.recv_cq_handle = some_handle(input, 1);
  core.max_send_wr = core.max_recv_wr = 4;
  core.max_send_sge = core.max_recv_sge = 2;
  core.qp_type = NDV_QPT_RC + input.below(3);
  ndv_qp_request driver{{some_ring(input, NDV_MAPPING_READ), record_at(2, NDV_MAPPING_READ, 4),
                         record_at(3, NDV_MAPPING_MODIFY, 8)}};
  if (input.rarely()) {
    core.is_srq = 1;
    core.srq_handle = some_handle(input, 3);
    driver.mappings[NDV_QP_RECV_RECORD] = {};
  }
  return {buffer_of(core), buffer_of(driver)};
}

VerbsRequest modify_qp_request(Input& input, std::uint32_t qpn) {
  constexpr std::uint32_t kMasks[NDV_QPS_ERR + 1] = {
      0, NDV_QP_PKEY_INDEX | NDV_QP_PORT | NDV_QP_ACCESS,
      NDV_QP_PATH | NDV_QP_PATH_MTU | NDV_QP_DEST_QPN | NDV_QP_RQ_PSN | NDV_QP_MAX_DEST_RD_ATOMIC |
          NDV_QP_MIN_RNR_TIMER,
      NDV_QP_SQ_PSN | NDV_QP_TIMEOUT | NDV_QP_RETRY_CNT | NDV_QP_RNR_RETRY | NDV_QP_MAX_RD_ATOMIC};
  ib_uverbs_modify_qp core{};
  core.qp_handle = some_handle(input, 2);
  core.qp_state = input.below(std::size(kMasks));
  core.attr_mask = NDV_QP_STATE | kMasks[core.qp_state];
  while (input.rarely()) {
    core.attr_mask ^= 1U << input.below(22);
  }
  core.dest_qp_num = qpn;
  std::ranges::copy(fabric::PortId{}.gid(), core.dest.dgid);
  core.port_num = core.dest.port_num = core.dest.is_global = core.path_mtu = 1;
  return {buffer_of(core)};
}

VerbsRequest create_ah_request() {
  ib_uverbs_create_ah core{};
  core.attr.grh.dgid[0] = 0xff;
  core.attr.is_global = core.attr.port_num = 1;
  return {buffer_of(core)};
}

void confine_address(Buffer& bytes, std::size_t offset) {
  std::uint64_t address = 0;
  std::memcpy(&address, &bytes[offset], sizeof(address));
  address = address_of(arena().data()) + address % (arena().size() + kArenaPage);
  std::memcpy(&bytes[offset], &address, sizeof(address));
}

}  // namespace

VerbsRequest verbs_request(Input& input, std::uint32_t number, std::uint32_t qpn,
                           std::uint64_t ring) {
  switch (number) {
    case IB_USER_VERBS_CMD_GET_CONTEXT:
      return {buffer_of(ib_uverbs_get_context{}),
              buffer_of(ndv_context_request{
                  NDV_ABI_VERSION,
                  0,
                  {{NDV_MAPPING_IO_SPACE, {NDV_MAPPING_CACHED}, {}, kArenaPage, 0}}})};
    case IB_USER_VERBS_CMD_REG_MR:
      return {buffer_of(ib_uverbs_reg_mr{0, 0, input.any<std::uint16_t>(), 0, 0, input.below(64)})};
    case IB_USER_VERBS_CMD_REREG_MR:
      return {buffer_of(ib_uverbs_rereg_mr{0, some_handle(input, 3), input.below(8), 0, 64, 0, 0,
                                           input.below(64)})};
    case IB_USER_VERBS_CMD_ALLOC_MW:
      return {buffer_of(ib_uverbs_alloc_mw{0, 0, input.any(), {}})};
    case IB_USER_VERBS_CMD_CREATE_CQ:
      return {buffer_of(ib_uverbs_create_cq{0, 0, 8, 0, -1, 0}),
              buffer_of(ndv_cq_request{
                  sizeof(ndv_cqe),
                  0,
                  {some_ring(input, NDV_MAPPING_WRITE), record_at(0, NDV_MAPPING_READ, 8),
                   record_at(1, NDV_MAPPING_WRITE, 4)}})};
    case IB_USER_VERBS_CMD_RESIZE_CQ:
      return {buffer_of(ib_uverbs_resize_cq{0, some_handle(input, 1), input.any()}),
              some_resize(input, NDV_MAPPING_WRITE, ring)};
    case IB_USER_VERBS_CMD_CREATE_SRQ:
      return {buffer_of(ib_uverbs_create_srq{0, 0, 0, 4, 1, 0}),
              buffer_of(ndv_srq_request{
                  {some_ring(input, NDV_MAPPING_READ), record_at(4, NDV_MAPPING_READ, 4)}})};
    case IB_USER_VERBS_CMD_MODIFY_SRQ:
      return {
          buffer_of(ib_uverbs_modify_srq{some_handle(input, 3), input.below(4), input.any(), 1}),
          some_resize(input, NDV_MAPPING_READ, ring)};
    case IB_USER_VERBS_CMD_CREATE_QP:
      return create_qp_request(input);
    case IB_USER_VERBS_CMD_MODIFY_QP:
      return modify_qp_request(input, qpn);
    case IB_USER_VERBS_CMD_CREATE_AH:
      return create_ah_request();
    case IB_USER_VERBS_CMD_ATTACH_MCAST:
    case IB_USER_VERBS_CMD_DETACH_MCAST:
      return {buffer_of(ib_uverbs_attach_mcast{{0xff, input.any()}, some_handle(input, 3), 0, 0})};
    case IB_USER_VERBS_CMD_DEALLOC_PD:
    case IB_USER_VERBS_CMD_DESTROY_AH:
    case IB_USER_VERBS_CMD_DEREG_MR:
    case IB_USER_VERBS_CMD_DEALLOC_MW:
      return {buffer_of(some_handle(input, 0))};
    default:
      // The rest have an address that an ioctl does not use, and then at most a handle or a port.
      return {buffer_of(std::array<std::uint32_t, 4>{0, 0, some_handle(input, 0), 0})};
  }
}

void confine(std::uint32_t number, VerbsRequest& request) {
  if (number == IB_USER_VERBS_CMD_REG_MR) {
    confine_address(request.core, offsetof(ib_uverbs_reg_mr, start));
  } else if (number == IB_USER_VERBS_CMD_REREG_MR) {
    confine_address(request.core, offsetof(ib_uverbs_rereg_mr, start));
  }
  // Every request of the driver ends in its mappings.
  for (std::size_t end = request.driver.size(); end >= sizeof(ndv_mapping);
       end -= sizeof(ndv_mapping)) {
    const std::size_t start = end - sizeof(ndv_mapping);
    std::uint32_t kind = 0;
    std::memcpy(&kind, &request.driver[start], sizeof(kind));
    if (kind == NDV_MAPPING_MEMORY || kind == NDV_MAPPING_COALESCED) {
      confine_address(request.driver, start + offsetof(ndv_mapping, address));
    }
  }
}

}  // namespace ndv::fuzz

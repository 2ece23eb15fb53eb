// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Posts lists of work requests to a QP.
#include "providers/ndverbs/qp.hpp"

namespace ndv::provider {
namespace {

// Adds the segments that come between the control segment and the payload.
int add_operands(const Qp& qp, SendEntry& entry, const ibv_send_wr& request) {
  const auto& operands = request.wr;
  switch (request.opcode) {
    case IBV_WR_SEND_WITH_IMM:
      entry.set_immediate(request.imm_data);
      [[fallthrough]];
    case IBV_WR_SEND:
      return qp.is_datagram() ? qp.set_destination(entry, operands.ud.ah, operands.ud.remote_qpn,
                                                   operands.ud.remote_qkey)
                              : 0;
    case IBV_WR_SEND_WITH_INV:
      entry.set_key_to_invalidate(request.invalidate_rkey);
      return 0;
    case IBV_WR_RDMA_WRITE_WITH_IMM:
      entry.set_immediate(request.imm_data);
      [[fallthrough]];
    case IBV_WR_RDMA_WRITE:
    case IBV_WR_RDMA_READ:
      entry.add_remote_address(operands.rdma.remote_addr, operands.rdma.rkey);
      return 0;
    case IBV_WR_ATOMIC_CMP_AND_SWP:
      entry.add_remote_address(operands.atomic.remote_addr, operands.atomic.rkey);
      entry.add_atomic(operands.atomic.swap, operands.atomic.compare_add);
      return 0;
    case IBV_WR_ATOMIC_FETCH_AND_ADD:
      entry.add_remote_address(operands.atomic.remote_addr, operands.atomic.rkey);
      entry.add_atomic(operands.atomic.compare_add, 0);
      return 0;
    case IBV_WR_LOCAL_INV:
      entry.add_invalidate(request.invalidate_rkey);
      return 0;
    case IBV_WR_BIND_MW:
      return entry.add_bind(request.bind_mw.mw, request.bind_mw.rkey, request.bind_mw.bind_info);
    default:
      return EINVAL;
  }
}

int add_payload(const Qp& qp, SendEntry& entry, const ibv_send_wr& request) {
  if (!entry.wants_payload()) {
    return 0;
  }
  if (has_too_many_elements(request, qp.max_send_sge)) [[unlikely]] {
    return EINVAL;
  }
  const std::span<const ibv_sge> elements(request.sg_list, request.num_sge);
  return request.send_flags & IBV_SEND_INLINE ? entry.add_inline(elements, qp.max_inline_data)
                                              : entry.add_elements(elements);
}

int write_send(Qp& qp, const ibv_send_wr& request) {
  SendEntry entry;
  if (const int error = qp.check_state(IBV_QPS_RTS)) {
    return error;
  }
  if (const int error = qp.begin_send(raw_value(request.opcode), request.send_flags, entry)) {
    return error;
  }
  if (const int error = add_operands(qp, entry, request)) {
    return error;
  }
  if (const int error = add_payload(qp, entry, request)) {
    return error;
  }
  qp.send.push(request.wr_id);
  return 0;
}

int write_receive(Qp& qp, const ibv_recv_wr& request) {
  if (const int error = qp.check_state(IBV_QPS_INIT)) {
    return error;
  }
  const uint32_t segments = qp.receive.entry_size() / NDV_WQE_UNIT;
  if (has_too_many_elements(request, segments)) [[unlikely]] {
    return EINVAL;
  }
  if (qp.receive.is_full()) [[unlikely]] {
    return ENOMEM;
  }
  write_scatter_list({reinterpret_cast<ndv_wqe_data_seg*>(qp.receive.next_entry()), segments},
                     request);
  qp.receive.push(request.wr_id);
  return 0;
}

}  // namespace

int post_send(ibv_qp* qp, ibv_send_wr* request, ibv_send_wr** refused) {
  Qp& pair = Qp::from(qp);
  pair.send_lock.lock();
  const uint32_t first = pair.send.head();
  const int error = write_requests(request, refused,
                                   [&](const ibv_send_wr& next) { return write_send(pair, next); });
  pair.finish_sends(first);
  return error;
}

int post_recv(ibv_qp* qp, ibv_recv_wr* request, ibv_recv_wr** refused) {
  Qp& pair = Qp::from(qp);
  if (pair.shared_receives) [[unlikely]] {
    *refused = request;
    return EINVAL;
  }
  pair.receive_lock.lock();
  const int error = write_requests(
      request, refused, [&](const ibv_recv_wr& next) { return write_receive(pair, next); });
  // The device may be asking for a doorbell: it stores its wish and then reads the count. Either it
  // sees these entries, or we see its wish.
  store_ordered(pair.receive_record->posted, htobe32(pair.receive.head()));
  pair.receive_lock.unlock();
  if (load_ordered(pair.receive_record->wants_doorbell) && !pair.doorbell().device_removed()) {
    pair.ring_doorbell();
  }
  return error;
}

}  // namespace ndv::provider

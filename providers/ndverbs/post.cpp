// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Posts lists of work requests to a QP.
#include "providers/ndverbs/command.hpp"
#include "providers/ndverbs/qp.hpp"

namespace ndv::provider {
namespace {

constexpr const char* kPostSend = "ibv_post_send";
constexpr const char* kPostRecv = "ibv_post_recv";

// Adds the segments that come between the control segment and the payload.
int add_operands(const Qp& qp, SendEntry& entry, const ibv_send_wr& request) {
  const auto& operands = request.wr;
  switch (request.opcode) {
    case IBV_WR_SEND_WITH_IMM:
      entry.set_immediate(request.imm_data);
      [[fallthrough]];
    case IBV_WR_SEND:
      return qp.is_datagram() ? qp.set_destination(kPostSend, entry, operands.ud.ah,
                                                   operands.ud.remote_qpn, operands.ud.remote_qkey)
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
      return entry.add_bind(kPostSend, request.bind_mw.mw, request.bind_mw.rkey,
                            request.bind_mw.bind_info);
    default:
      return EINVAL;
  }
}

int add_payload(const Qp& qp, SendEntry& entry, const ibv_send_wr& request) {
  if (!entry.wants_payload()) {
    return 0;
  }
  if (has_too_many_elements(request, qp.max_send_sge)) [[unlikely]] {
    return refuse_elements(kPostSend, request, qp.max_send_sge);
  }
  const std::span<const ibv_sge> elements(request.sg_list, request.num_sge);
  return request.send_flags & IBV_SEND_INLINE
             ? entry.add_inline(kPostSend, elements, qp.max_inline_data)
             : entry.add_elements(kPostSend, elements);
}

// As on a ConnectX, a one-sided operation that the transport lacks is posted, and the device fails
// it in its turn. For that it needs only the control segment.
[[gnu::noinline, gnu::cold]] int write_unfit_send(Qp& qp, const ibv_send_wr& request,
                                                  uint32_t opcode) {
  if (qp.send.is_full()) {
    return qp.refuse_full(kPostSend, qp.send);
  }
  ndv_encode_control(reinterpret_cast<ndv_wqe_ctrl_seg*>(qp.send.next_entry()),
                     ndv_send_operation_of(opcode).opcode, qp.send.on_odd_pass(),
                     request.send_flags, 1);
  qp.send.push(request.wr_id);
  return 0;
}

int write_send(Qp& qp, const ibv_send_wr& request) {
  SendEntry entry;
  if (const int error = qp.check_state(kPostSend, IBV_QPS_RTS)) {
    return error;
  }
  const uint32_t opcode = raw_value(request.opcode);
  if (opcode < NDV_WR_OPCODES && !(qp.operations >> opcode & 1) &&
      kOneSidedOperations >> opcode & 1) [[unlikely]] {
    return write_unfit_send(qp, request, opcode);
  }
  if (const int error = qp.begin_send(kPostSend, opcode, request.send_flags, entry)) {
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

int write_receive(Qp& qp, const ibv_recv_wr& request, bool follows) {
  if (const int error = qp.check_state(kPostRecv, IBV_QPS_INIT)) {
    return error;
  }
  const uint32_t segments = qp.receive.entry_size() / NDV_WQE_UNIT;
  if (has_too_many_elements(request, qp.max_recv_sge)) [[unlikely]] {
    return refuse_elements(kPostRecv, request, qp.max_recv_sge);
  }
  if (qp.receive.is_full()) [[unlikely]] {
    return qp.refuse_full(kPostRecv, qp.receive);
  }
  ndv_encode_scatter_list(reinterpret_cast<ndv_wqe_data_seg*>(qp.receive.next_entry()), segments,
                          as_elements(request.sg_list), request.num_sge);
  if (const ndv_strict_calls* strict = qp.doorbell().strict()) [[unlikely]] {
    strict->posting_receive(strict->self, address_of(&qp.verbs()), qp.receive.head(), request.wr_id,
                            follows);
  }
  qp.receive.push(request.wr_id);
  return 0;
}

[[gnu::noinline]] int post_sends(Qp& qp, ibv_send_wr* request, ibv_send_wr** refused) {
  if (const int error = qp.doorbell().planned_error(kPostSend)) [[unlikely]] {
    qp.send_lock.unlock();
    *refused = request;
    return failure(error);
  }
  const uint32_t first = qp.send.head();
  const int error = write_requests(request, refused,
                                   [&](const ibv_send_wr& next) { return write_send(qp, next); });
  qp.finish_sends(first);
  return error;
}

// What write_send() comes to for one request of one element that is plainly in order.
template <ibv_wr_opcode kOpcode>
int post_plain_send(Qp& qp, const ibv_send_wr& request, uint32_t length) {
  constexpr uint8_t kUnits = kOpcode == IBV_WR_SEND ? 2 : 3;
  auto* control = reinterpret_cast<ndv_wqe_ctrl_seg*>(qp.send.next_entry());
  const bool odd_pass = qp.send.on_odd_pass();
  qp.send.push(request.wr_id);
  ndv_encode_control(control, ndv_send_operation_of(kOpcode).opcode, odd_pass,
                     request.send_flags & ~IBV_SEND_FENCE, kUnits);
  if constexpr (kOpcode != IBV_WR_SEND) {
    ndv_encode_remote(reinterpret_cast<ndv_wqe_raddr_seg*>(control + 1),
                      request.wr.rdma.remote_addr, request.wr.rdma.rkey);
  }
  const ibv_sge& element = *request.sg_list;
  ndv_encode_element(reinterpret_cast<ndv_wqe_data_seg*>(control + kUnits - 1), element.addr,
                     length, element.lkey);
  qp.publish_sends();
  qp.ring_doorbell();
  return 0;
}

template <class Request>
bool is_one_of_one_element(const Request* request) {
  return request && !request->next && request->num_sge == 1;
}

[[gnu::noinline, gnu::cold]] int ring_for_flush(const Qp& qp, int error) {
  if (!qp.doorbell().device_removed()) {
    qp.ring_doorbell();
  }
  return error;
}

int finish_receives(Qp& qp, int error) {
  // The device may be asking for a doorbell: it stores its wish and then reads the count. Either it
  // sees these entries, or we see its wish.
  ndv_recv_record& record = *qp.receive_record.get();
  store_ordered(record.posted, htobe32(qp.receive.head()));
  qp.receive_lock.unlock();
  return load_ordered(record.wants_doorbell) ? ring_for_flush(qp, error) : error;
}

[[gnu::noinline]] int post_receives(Qp& qp, ibv_recv_wr* request, ibv_recv_wr** refused) {
  if (const int error = qp.doorbell().planned_error(kPostRecv)) [[unlikely]] {
    qp.receive_lock.unlock();
    *refused = request;
    return failure(error);
  }
  if (qp.shared_receives) {
    qp.receive_lock.unlock();
    *refused = request;
    return refuse(kPostRecv, EINVAL, "QP %#x takes its receives from an SRQ", qp.verbs().qp_num);
  }
  return finish_receives(qp, write_requests(request, refused, [&](const ibv_recv_wr& next) {
                           return write_receive(qp, next, &next != request);
                         }));
}

template <auto kLock, auto kPost, class Request>
[[gnu::noinline, gnu::cold]] int wait_and_post(Qp& qp, Request* request, Request** refused) {
  (qp.*kLock).lock();
  return kPost(qp, request, refused);
}

}  // namespace

// These two call nothing until they are done with their arguments, and so save no register.

[[gnu::flatten]] int post_send(ibv_qp* qp, ibv_send_wr* request, ibv_send_wr** refused) {
  constexpr unsigned kRareFlags = IBV_SEND_FENCE | IBV_SEND_INLINE | IBV_SEND_IP_CSUM;
  Qp& pair = Qp::from(qp);
  if (!pair.send_lock.try_lock()) [[unlikely]] {
    return wait_and_post<&Qp::send_lock, post_sends>(pair, request, refused);
  }
  if (is_one_of_one_element(request) && !(request->send_flags & kRareFlags) &&
      pair.operations == kReliableOperations && pair.takes_posts(IBV_QPS_RTS) &&
      pair.send.takes_plain_post()) [[likely]] {
    const uint32_t length = request->sg_list->length;
    const uint32_t opcode = raw_value(request->opcode);
    if (length - 1 < NDV_MAX_SEG_LENGTH) [[likely]] {
      if (opcode == IBV_WR_SEND) {
        return post_plain_send<IBV_WR_SEND>(pair, *request, length);
      }
      if (opcode == IBV_WR_RDMA_WRITE) {
        return post_plain_send<IBV_WR_RDMA_WRITE>(pair, *request, length);
      }
      if (opcode == IBV_WR_RDMA_READ) {
        return post_plain_send<IBV_WR_RDMA_READ>(pair, *request, length);
      }
    }
  }
  return post_sends(pair, request, refused);
}

[[gnu::flatten]] int post_recv(ibv_qp* qp, ibv_recv_wr* request, ibv_recv_wr** refused) {
  Qp& pair = Qp::from(qp);
  if (!pair.receive_lock.try_lock()) [[unlikely]] {
    return wait_and_post<&Qp::receive_lock, post_receives>(pair, request, refused);
  }
  if (!is_one_of_one_element(request) || pair.shared_receives || !pair.takes_posts(IBV_QPS_INIT) ||
      request->sg_list->length == 0 || !pair.receive.takes_plain_post()) [[unlikely]] {
    return post_receives(pair, request, refused);
  }
  auto* list = reinterpret_cast<ndv_wqe_data_seg*>(pair.receive.next_entry());
  pair.receive.push(request->wr_id);
  const ibv_sge& element = *request->sg_list;
  ndv_encode_element(list, element.addr, element.length, element.lkey);
  if (pair.receive.entry_size() > sizeof(ndv_wqe_data_seg)) {
    ndv_encode_end_of_list(list + 1);
  }
  return finish_receives(pair, 0);
}

}  // namespace ndv::provider

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "tests/engine/endpoint.hpp"

namespace ndv::sim {
namespace {

constexpr std::uint32_t kRemoteAccess =
    NDV_ACCESS_REMOTE_WRITE | NDV_ACCESS_REMOTE_READ | NDV_ACCESS_REMOTE_ATOMIC;

template <typename T>
ndv_mapping describe(ndv_mapping_kind kind, ndv_mapping_access access, T& object) {
  return {kind, {access}, {reinterpret_cast<std::uintptr_t>(&object)}, sizeof(object), 0};
}

}  // namespace

Endpoint::Endpoint(Node& owner, ndv_qp_type type, std::uint32_t size, std::uint32_t recv_elements)
    : node(owner), memory(size), rings(std::make_unique<Rings>()), type_(type) {
  try {
    const u32 access = NDV_ACCESS_LOCAL_WRITE | kRemoteAccess;
    const ndv_mr_attr region{node.pd, {memory.data(), nullptr, false}, 0, size, access, nullptr};
    must(ndv_mr_create(&region, &mr_));
    create_queues(recv_elements);
  } catch (...) {
    destroy();
    throw;
  }
}

void Endpoint::create_queues(std::uint32_t recv_elements) {
  for (ndv_cqe& entry : rings->cq) {
    entry.owner_sr_opcode = NDV_CQE_OWNER;
  }
  ndv_cq_attr cq{&node, 4 * kDepth, false};
  const ndv_cq_request cq_request{
      sizeof(ndv_cqe),
      0,
      {describe(NDV_MAPPING_MEMORY, NDV_MAPPING_WRITE, rings->cq),
       describe(NDV_MAPPING_COALESCED, NDV_MAPPING_READ, rings->cq_record),
       describe(NDV_MAPPING_COALESCED, NDV_MAPPING_WRITE, rings->arm_sequence)}};
  ndv_cq_response cq_response;
  must(ndv_cq_create(node.context, &cq, &cq_request, &cq_response, &cq_));

  ndv_qp_init init{
      &node, type_, cq_, cq_, nullptr, {kDepth, kDepth / recv_elements, 1, recv_elements, 0}, true};
  const ndv_qp_request qp_request{
      {describe(NDV_MAPPING_MEMORY, NDV_MAPPING_READ, rings->qp),
       describe(NDV_MAPPING_COALESCED, NDV_MAPPING_READ, rings->send_record),
       describe(NDV_MAPPING_COALESCED, NDV_MAPPING_MODIFY, rings->recv_record)}};
  ndv_qp_response qp_response;
  ndv_qp_geometry_for(type_, &init.caps, 0, &geometry_);
  must(ndv_qp_create(node.pd, &init, &qp_request, &qp_response, &qp_));
  doorbell_bit = qp_response.doorbell_bit;
}

void Endpoint::destroy() {
  if (qp_ != nullptr) {
    ndv_qp_destroy(qp_);
  }
  if (cq_ != nullptr) {
    ndv_cq_destroy(cq_);
  }
  if (mr_ != nullptr) {
    ndv_mr_destroy(mr_);
  }
}

Endpoint::~Endpoint() {
  destroy();
}

void Endpoint::connect(const Endpoint& peer, const Settings& settings) {
  const bool reliable = type_ == NDV_QPT_RC;
  ndv_qp_attr attr{};
  attr.path = node.path_to(peer.node);
  attr.port = 1;
  attr.access = kRemoteAccess | NDV_ACCESS_FLUSH_GLOBAL | NDV_ACCESS_FLUSH_PERSISTENT;
  attr.dest_qpn = peer.qpn();
  attr.rq_psn = attr.sq_psn = settings.psn;
  attr.path_mtu = settings.path_mtu;
  attr.timeout = settings.timeout;
  attr.retry_cnt = settings.retry_cnt;
  attr.rnr_retry = settings.rnr_retry;
  attr.min_rnr_timer = settings.min_rnr_timer;
  attr.max_rd_atomic = attr.max_dest_rd_atomic = NDV_MAX_RD_ATOMIC;
  const auto enter = [&](ndv_qp_state state, std::uint32_t mask, std::uint32_t reliable_mask) {
    attr.state = state;
    must(ndv_qp_modify(qp_, &attr, NDV_QP_STATE | mask | (reliable ? reliable_mask : 0)));
  };
  enter(NDV_QPS_INIT, NDV_QP_PKEY_INDEX | NDV_QP_PORT | NDV_QP_ACCESS, 0);
  enter(NDV_QPS_RTR, NDV_QP_PATH | NDV_QP_PATH_MTU | NDV_QP_DEST_QPN | NDV_QP_RQ_PSN,
        NDV_QP_MAX_DEST_RD_ATOMIC | NDV_QP_MIN_RNR_TIMER);
  enter(NDV_QPS_RTS, NDV_QP_SQ_PSN,
        NDV_QP_TIMEOUT | NDV_QP_RETRY_CNT | NDV_QP_RNR_RETRY | NDV_QP_MAX_RD_ATOMIC);
  rkey_ = peer.key();
}

void Endpoint::enter(ndv_qp_state state) {
  ndv_qp_attr attr{};
  attr.state = state;
  must(ndv_qp_modify(qp_, &attr, NDV_QP_STATE));
}

void Endpoint::change_path(const Endpoint& peer) {
  ndv_qp_attr attr{};
  attr.state = NDV_QPS_SQD;
  attr.path = node.path_to(peer.node);
  enter(NDV_QPS_SQD);
  must(ndv_qp_modify(qp_, &attr, NDV_QP_STATE | NDV_QP_PATH));
  enter(NDV_QPS_RTS);
}

void Endpoint::enqueue(const Request& request) {
  ndv_send_writer entry = ndv_send_begin(&rings->qp[ndv_ring_offset(geometry_.send, sent_)],
                                         1U << geometry_.send.shift, request.opcode, 0, 0);
  entry.control->imm = htobe32(request.imm);
  if (request.opcode == NDV_WQE_FAST_REG) {
    const ndv_grant grant{request.key, kRemoteAccess, request.remote, request.length};
    ndv_send_add_fast_reg(&entry, &grant);
  } else {
    if (request.opcode != NDV_WQE_SEND && request.opcode != NDV_WQE_SEND_IMM) {
      ndv_send_add_remote(&entry, request.remote, request.key != 0 ? request.key : rkey_);
    }
    if (request.opcode == NDV_WQE_COMPARE_SWAP || request.opcode == NDV_WQE_FETCH_ADD ||
        request.opcode == NDV_WQE_ATOMIC_WRITE) {
      ndv_send_add_atomic(&entry, request.operand, request.compare);
    }
    if (request.opcode == NDV_WQE_FLUSH) {
      ndv_send_add_flush(&entry, request.imm, request.length);
    } else {
      const ndv_element element{request.local, request.length,
                                request.lkey != 0 ? request.lkey : key()};
      ndv_send_add_elements(&entry, &element, 1);
    }
  }
  rings->send_record.posted = htobe32(++sent_);
}

void Endpoint::post(const Request& request) {
  enqueue(request);
  must(ndv_doorbell(node.context, qpn()));
}

void Endpoint::post_recv(std::uint32_t offset, std::uint32_t length) {
  const ndv_element element{offset, length, key()};
  post_recv({&element, 1});
}

void Endpoint::post_recv(std::span<const ndv_element> elements) {
  const std::uint32_t at =
      ndv_ring_bytes(geometry_.send) + ndv_ring_offset(geometry_.recv, received_);
  ndv_encode_scatter_list(reinterpret_cast<ndv_wqe_data_seg*>(&rings->qp[at]),
                          geometry_.caps.max_recv_sge, elements.data(), elements.size());
  rings->recv_record.posted = htobe32(++received_);
}

std::optional<Completion> Endpoint::poll() {
  const ndv_cqe& entry = rings->cq[polled_ % rings->cq.size()];
  if (((entry.owner_sr_opcode & NDV_CQE_OWNER) != 0) != ((polled_ & rings->cq.size()) != 0)) {
    return std::nullopt;
  }
  rings->cq_record.consumed = htobe32(++polled_ & NDV_CQ_COUNT_MASK);
  return Completion{(entry.owner_sr_opcode & NDV_CQE_IS_SEND) != 0,
                    static_cast<std::uint8_t>(entry.owner_sr_opcode & NDV_CQE_OPCODE_MASK),
                    entry.syndrome,
                    be16toh(entry.wqe_index),
                    be32toh(entry.byte_cnt),
                    be32toh(entry.imm_inval)};
}

std::vector<Completion> Endpoint::drain() {
  std::vector<Completion> completions;
  while (const auto completion = poll()) {
    completions.push_back(*completion);
  }
  return completions;
}

std::uint32_t Endpoint::state() const {
  ndv_qp_attr attr;
  ndv_qp_init init;
  ndv_qp_query(qp_, &attr, &init);
  return attr.state;
}

Bytes Endpoint::slice(std::uint32_t offset, std::uint32_t length) const {
  return {memory.begin() + offset, memory.begin() + offset + length};
}

void Endpoint::fill(std::uint32_t offset, std::uint32_t length, std::uint32_t seed) {
  std::uint8_t* bytes = memory.data() + offset;
  for (std::uint32_t i = 0; i < length; i++) {
    seed = seed * 1664525U + 1013904223U;
    bytes[i] = static_cast<std::uint8_t>(seed >> 24);
  }
}

Connection::Connection(const Settings& settings, ndv_qp_type type, Node::Family family)
    : here(network, family), there(network, family), requester(here, type), responder(there, type) {
  requester.connect(responder, settings);
  responder.connect(requester, settings);
}

}  // namespace ndv::sim

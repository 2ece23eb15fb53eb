// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "tests/fuzz/rings.hpp"

namespace ndv::fuzz {
namespace {

using sim::must;

constexpr ndv_qp_caps kCaps{kDepth, kDepth, kSegments, kSegments, 0};
constexpr std::uint32_t kFirstPsn = 0xfffffc;

void store_entry(std::span<std::uint8_t> slot, const sim::Bytes& entry) {
  std::copy_n(entry.begin(), std::min(entry.size(), slot.size()), slot.begin());
}

}  // namespace

Cq::Cq(sim::Node& node) {
  for (ndv_cqe& entry : std::span(&ring.as<ndv_cqe>(), kEntries)) {
    entry.owner_sr_opcode = NDV_CQE_OWNER;
  }
  ndv_cq_attr attr{&node, kEntries, true};
  const ndv_cq_request request{sizeof(ndv_cqe),
                               0,
                               {ring.mapping(NDV_MAPPING_MEMORY, NDV_MAPPING_WRITE),
                                record.mapping(NDV_MAPPING_COALESCED, NDV_MAPPING_READ),
                                arm_sequence.mapping(NDV_MAPPING_COALESCED, NDV_MAPPING_WRITE)}};
  ndv_cq_response response;
  must(ndv_cq_create(node.context, &attr, &request, &response, &cq));
}

unsigned Cq::drain() {
  unsigned successes = 0;
  for (;; ++polled) {
    const ndv_cqe& entry = (&ring.as<ndv_cqe>())[polled % kEntries];
    if (((entry.owner_sr_opcode & NDV_CQE_OWNER) != 0) != ((polled & kEntries) != 0)) {
      record.as<ndv_cq_record>().consumed = htobe32(polled & NDV_CQ_COUNT_MASK);
      return successes;
    }
    successes += entry.syndrome == NDV_SUCCESS ? 1 : 0;
  }
}

Srq::Srq(sim::Node& node) {
  ndv_srq_attr attr{kDepth - 1, kSegments, 0};
  const ndv_srq_request request{{ring.mapping(NDV_MAPPING_MEMORY, NDV_MAPPING_READ),
                                 record.mapping(NDV_MAPPING_COALESCED, NDV_MAPPING_READ)}};
  ndv_srq_response response;
  must(ndv_srq_create(node.pd, &node, &attr, &request, &response, &srq));
}

void Srq::post(const sim::Bytes& segments) {
  const auto slot = ring.bytes().subspan(posted++ % kDepth * kEntrySize, kEntrySize);
  reinterpret_cast<ndv_wqe_srq_next_seg*>(slot.data())->next_wqe_index = htobe16(posted % kDepth);
  store_entry(slot.subspan(NDV_WQE_UNIT), segments);
  record.as<ndv_producer_record>().posted = htobe32(posted);
}

Qp::Qp(sim::Node& owner, ndv_pd* pd, ndv_qp_type qp_type, Cq& cq, Srq* shared)
    : node(owner),
      type(qp_type),
      srq(shared),
      ring(ndv_qp_geometry_for(type, &kCaps, srq != nullptr ? 1 : 0, &geometry)) {
  ndv_qp_init init{&node, type, cq.cq, cq.cq, srq != nullptr ? srq->srq : nullptr, kCaps, false};
  ndv_qp_request request{{ring.mapping(NDV_MAPPING_MEMORY, NDV_MAPPING_READ),
                          send_record.mapping(NDV_MAPPING_COALESCED, NDV_MAPPING_READ)}};
  if (srq == nullptr) {
    request.mappings[NDV_QP_RECV_RECORD] =
        recv_record.mapping(NDV_MAPPING_COALESCED, NDV_MAPPING_MODIFY);
  }
  ndv_qp_response response;
  must(ndv_qp_create(pd, &init, &request, &response, &qp));
}

void Qp::connect(const Qp& peer, std::uint8_t path_mtu, std::uint8_t retries) {
  ndv_qp_attr attr{};
  attr.path = node.path_to(peer.node);
  attr.port = attr.min_rnr_timer = 1;
  attr.access = kRemoteAccess | NDV_ACCESS_FLUSH_GLOBAL;
  attr.qkey = kQkey;
  attr.dest_qpn = peer.number();
  attr.rq_psn = attr.sq_psn = kFirstPsn;
  attr.path_mtu = path_mtu;
  attr.timeout = 10;
  attr.retry_cnt = attr.rnr_retry = retries;
  attr.max_rd_atomic = attr.max_dest_rd_atomic = 2;
  const auto enter = [&](ndv_qp_state state, u32 all, u32 connected, u32 reliable) {
    attr.state = state;
    must(ndv_qp_modify(qp, &attr,
                       NDV_QP_STATE | all | (type != NDV_QPT_UD ? connected : 0) |
                           (type == NDV_QPT_RC ? reliable : 0)));
  };
  enter(NDV_QPS_RESET, 0, 0, 0);
  sent = received = 0;
  send_record.as<ndv_producer_record>() = {};
  recv_record.as<ndv_recv_record>().posted = 0;
  enter(NDV_QPS_INIT, NDV_QP_PKEY_INDEX | NDV_QP_PORT | (type == NDV_QPT_UD ? NDV_QP_QKEY : 0),
        NDV_QP_ACCESS, 0);
  enter(NDV_QPS_RTR, 0, NDV_QP_PATH | NDV_QP_PATH_MTU | NDV_QP_DEST_QPN | NDV_QP_RQ_PSN,
        NDV_QP_MAX_DEST_RD_ATOMIC | NDV_QP_MIN_RNR_TIMER);
  enter(NDV_QPS_RTS, NDV_QP_SQ_PSN, 0,
        NDV_QP_TIMEOUT | NDV_QP_RETRY_CNT | NDV_QP_RNR_RETRY | NDV_QP_MAX_RD_ATOMIC);
}

void Qp::post_send(const sim::Bytes& entry) {
  const std::uint32_t at = ndv_ring_offset(geometry.send, sent);
  store_entry(ring.bytes().subspan(at, 1U << geometry.send.shift), entry);
  send_record.as<ndv_producer_record>().posted = htobe32(++sent);
}

void Qp::post_recv(const sim::Bytes& segments) {
  if (srq != nullptr) {
    return srq->post(segments);
  }
  const std::uint32_t at = ndv_ring_bytes(geometry.send) + ndv_ring_offset(geometry.recv, received);
  store_entry(ring.bytes().subspan(at, 1U << geometry.recv.shift), segments);
  recv_record.as<ndv_recv_record>().posted = htobe32(++received);
}

}  // namespace ndv::fuzz

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "tests/fuzz/party.hpp"

namespace ndv::fuzz {
namespace {

using sim::must;

constexpr std::size_t kLongestEntry = 128;
constexpr std::uint32_t kOpenSize = 20000;
constexpr std::uint32_t kClosedSize = 1000;
constexpr std::uint32_t kAllAccess =
    NDV_ACCESS_LOCAL_WRITE | NDV_ACCESS_BIND | NDV_ACCESS_FLUSH_GLOBAL | kRemoteAccess;
constexpr std::uint8_t kGroup[NDV_GID_SIZE] = {0xff, 0x0e, 1};

constexpr ndv_wqe_opcode kOpcodes[] = {
    NDV_WQE_SEND,  NDV_WQE_SEND_IMM,     NDV_WQE_SEND_INVAL,   NDV_WQE_WRITE, NDV_WQE_WRITE_IMM,
    NDV_WQE_READ,  NDV_WQE_FETCH_ADD,    NDV_WQE_COMPARE_SWAP, NDV_WQE_BIND,  NDV_WQE_LOCAL_INVAL,
    NDV_WQE_FLUSH, NDV_WQE_ATOMIC_WRITE, NDV_WQE_FAST_REG};

template <typename Segment>
void append(sim::Bytes& entry, Segment segment) {
  entry.reserve(kLongestEntry);
  entry.resize(entry.size() + sizeof(segment));
  std::memcpy(&entry[entry.size() - sizeof(segment)], &segment, sizeof(segment));
}

// Often at an edge: of an atomic, a packet or a region.
std::uint32_t some_size(Input& input) {
  constexpr std::uint32_t kSizes[] = {8,   0,    1,           64,        256,
                                      700, 4096, kClosedSize, kOpenSize, kOpenSize - 8};
  return input.rarely() ? input.below(kOpenSize + 16) : input.among(kSizes);
}

}  // namespace

Region::Region(ndv_pd* pd, std::size_t size, std::uint32_t rights) : memory(size), access(rights) {
  const ndv_mr_attr attr{
      pd, {memory.data(), nullptr, (access & NDV_ACCESS_ON_DEMAND) != 0}, 0, size, access, nullptr};
  must(ndv_mr_create(&attr, &mr));
}

Party::Party(sim::Network& network, sim::Node& host)
    : node(host),
      network_(network),
      open_(node.pd, kOpenSize, kAllAccess),
      read_only_(node.pd, kClosedSize,
                 NDV_ACCESS_REMOTE_READ | NDV_ACCESS_BIND | NDV_ACCESS_ON_DEMAND),
      foreign_(other_.pd, kClosedSize, kAllAccess),
      qps_{Qp(node, node.pd, NDV_QPT_RC, cq_), Qp(node, node.pd, NDV_QPT_RC, cq_, &srq_),
           Qp(node, node.pd, NDV_QPT_UC, cq_), Qp(node, node.pd, NDV_QPT_UD, cq_)} {
  std::memset(open_.memory.data(), 0x3c, kOpenSize);
  for (std::uint32_t i = 0; i < windows_.size(); ++i) {
    must(ndv_mw_create(node.pd, i + 1, &windows_[i]));
    window_keys_[i] = ndv_mw_key(windows_[i]);
  }
  must(ndv_qp_attach_group(qps_.back().qp, kGroup));
}

Party::~Party() {
  expect(read_only_.memory.is_zero(), "a read-only region is not written");
  expect(foreign_.memory.is_zero(), "a region of another PD is not written");
  must(ndv_qp_detach_group(qps_.back().qp, kGroup));
  std::ranges::for_each(windows_, ndv_mw_destroy);
  std::ranges::for_each(handles_, ndv_ah_destroy);
}

void Party::meet(Party& peer, std::uint8_t path_mtu) {
  peer_ = &peer;
  for (std::size_t i = 0; i < qps_.size(); ++i) {
    qps_[i].connect(peer.qps_[i], path_mtu);
  }
  ndv_path path = node.path_to(peer.node);
  must(ndv_ah_create(node.pd, &path, true, &handles_[0]));
  std::ranges::copy(kGroup, path.dgid);
  must(ndv_ah_create(node.pd, &path, true, &handles_[1]));
}

void Party::publish(shm::ExportTable& exports, std::uint8_t mtu_shift) const {
  for (const Region* region : {&open_, &read_only_, &foreign_}) {
    const ndv_memory memory{region->memory.data(), nullptr, false};
    exports.export_region({ndv_mr_key(region->mr), region == &foreign_ ? 2U : 1U, region->access, 0,
                           region->memory.bytes().size(), &memory});
  }
  for (std::size_t i = 0; qps_[i].type == NDV_QPT_RC; ++i) {
    *exports.record_for(qps_[i].number()) = {};
    exports.export_qp(
        {qps_[i].number(), peer_->qps_[i].number(), 1, kRemoteAccess, mtu_shift, node.link});
  }
}

ndv_frame_header Party::some_write(Input& input) const {
  const std::size_t index = input.below(qps_.size());
  ndv_frame_header write{};
  write.op = NDV_FRAME_WRITE;
  write.src_qpn = qps_[index].number();
  write.dest_qpn = peer_->qps_[index].number();
  write.key = be32toh(peer_->some_key(input));
  write.address = some_size(input);
  write.length = write.total = some_size(input);
  return write;
}

std::uint32_t Party::some_key(Input& input) const {
  const std::uint32_t keys[] = {ndv_mr_key(read_only_.mr), ndv_mr_key(foreign_.mr), window_keys_[0],
                                window_keys_[1], NDV_DMA_KEY};
  return htobe32(input.below(4) == 3 ? input.among(keys) : ndv_mr_key(open_.mr));
}

ndv_wqe_data_seg Party::some_segment(Input& input) const {
  return {htobe32(some_size(input)), some_key(input), htobe64(input.flag() ? some_size(input) : 0)};
}

ndv_wqe_bind_seg Party::some_bind(Input& input) {
  const std::uint32_t which = input.below(windows_.size());
  std::uint32_t& key = window_keys_[which];
  key = (key & ~0xffU) | ((key + 1) & 0xffU);
  const std::uint32_t type = which == 1 ? NDV_WQE_BIND_TYPE_2 : 0;
  return {htobe32(~input.below(8) << 29),
          htobe32(type | (input.rarely() ? NDV_WQE_BIND_ZERO_BASED : 0)),
          htobe32(key),
          some_key(input),
          htobe64(some_size(input)),
          htobe64(some_size(input))};
}

void Party::append_payload(Input& input, sim::Bytes& entry) const {
  if (input.rarely()) {
    const std::uint32_t size = input.below(64);
    append(entry, ndv_wqe_inline_seg{htobe32(NDV_WQE_INLINE | size)});
    entry.resize((entry.size() + size + NDV_WQE_UNIT - 1) / NDV_WQE_UNIT * NDV_WQE_UNIT, 0x77);
    return;
  }
  for (std::uint32_t left = (1 + input.below(4)) % (kSegments + 1); left != 0; --left) {
    append(entry, some_segment(input));
  }
}

sim::Bytes Party::some_send(Input& input, const Qp& qp) {
  const ndv_wqe_opcode opcode = input.among(kOpcodes);
  const bool atomic = opcode == NDV_WQE_FETCH_ADD || opcode == NDV_WQE_COMPARE_SWAP ||
                      opcode == NDV_WQE_ATOMIC_WRITE;
  const bool is_send =
      opcode == NDV_WQE_SEND || opcode == NDV_WQE_SEND_IMM || opcode == NDV_WQE_SEND_INVAL;
  sim::Bytes entry;
  append(entry, ndv_wqe_ctrl_seg{htobe32(opcode),
                                 {},
                                 0,
                                 htobe32(input.any() & (NDV_WQE_SOLICITED | NDV_WQE_SIGNALLED)),
                                 htobe32(peer_->window_keys_[1])});
  if (opcode == NDV_WQE_BIND || opcode == NDV_WQE_FAST_REG) {
    append(entry, some_bind(input));
  } else if (opcode == NDV_WQE_LOCAL_INVAL) {
    append(entry, ndv_wqe_inval_seg{0, some_key(input), {}});
  } else {
    if (!is_send) {
      append(entry, ndv_wqe_raddr_seg{htobe64(some_size(input)), peer_->some_key(input), 0});
    } else if (qp.type == NDV_QPT_UD) {
      const bool to_group = input.rarely();
      const std::uint32_t qpn = to_group ? NDV_MULTICAST_QPN : peer_->qps_.back().number();
      const std::uint32_t handle = ndv_ah_number(handles_[to_group ? 1 : 0]);
      append(entry, ndv_wqe_datagram_seg{htobe32(handle), {}, htobe32(qpn), htobe32(kQkey), {}});
    }
    if (atomic) {
      append(entry, ndv_wqe_atomic_seg{1, 0});
    }
    if (opcode == NDV_WQE_FLUSH) {
      append(entry, ndv_wqe_flush_seg{htobe32(input.below(64)), htobe32(some_size(input)), {}});
    } else if (opcode != NDV_WQE_ATOMIC_WRITE) {
      append_payload(input, entry);
    }
  }
  entry[offsetof(ndv_wqe_ctrl_seg, fence_size)] =
      entry.size() / NDV_WQE_UNIT | (input.rarely() ? NDV_WQE_FENCE : 0);
  return entry;
}

void Party::post_recv(Input& input, Qp& qp) const {
  sim::Bytes segments;
  if (input.flag()) {
    append(segments, some_segment(input));
  }
  append(segments, input.rarely()
                       ? some_segment(input)
                       : ndv_wqe_data_seg{htobe32(kOpenSize), htobe32(ndv_mr_key(open_.mr)), 0});
  append(segments, ndv_wqe_data_seg{0, htobe32(NDV_END_OF_LIST_KEY), 0});
  qp.post_recv(segments);
}

void Party::change_state(Input& input, std::size_t index) {
  ndv_qp_attr attr{};
  attr.state = input.below(NDV_QPS_ERR + 1);
  attr.sqd_notify = true;
  if (attr.state == NDV_QPS_RESET) {
    const std::uint8_t path_mtu = 1 + input.below(5);
    return qps_[index].connect(peer_->qps_[index], path_mtu, input.below(8));
  }
  ndv_qp_modify(qps_[index].qp, &attr,
                NDV_QP_STATE | (attr.state == NDV_QPS_SQD ? NDV_QP_SQD_NOTIFY : 0));
}

void Party::act(Input& input) {
  const std::size_t index = input.below(qps_.size());
  Qp& qp = qps_[index];
  switch (input.below(8)) {
    case 0:
    case 1:
      qp.post_send(some_send(input, qp));
      return must(ndv_doorbell(node.context, qp.number()));
    case 2:
      return qp.post_send(some_send(input, qp));
    case 3:
      return post_recv(input, qp);
    case 4:
      cq_.drain();
      cq_.record.as<ndv_cq_record>().arm = htobe32(input.any() << 24U);
      return;
    case 5:
      return change_state(input, index);
    case 6:
      return must(ndv_doorbell(node.context, qp.number()));
    default:
      for (std::uint32_t steps = 1 + input.below(16); steps != 0 && network_.step(); --steps) {
      }
  }
}

void Party::scribble(Input& input) {
  Qp& qp = input.among(qps_);
  const std::span<std::uint8_t> shared[] = {
      qp.ring.bytes().subspan(ndv_ring_offset(qp.geometry.send, qp.sent - 1),
                              1U << qp.geometry.send.shift),
      qp.ring.bytes(),
      qp.send_record.bytes(),
      qp.recv_record.bytes(),
      srq_.ring.bytes(),
      srq_.record.bytes(),
      cq_.record.bytes(),
      cq_.arm_sequence.bytes(),
      bytes_of(*node.uar)};
  input.overwrite(input.among(shared));
  if (input.rarely()) {
    ndv_context_wake(node.context);
    ndv_context_sleep(node.context);
  }
}

void Party::resume_qps() {
  for (const Qp& qp : qps_) {
    ndv_qp_work(node.device, qp.number());
  }
}

bool Party::bystander_works() {
  const Region region(other_.pd, 2, kAllAccess);
  Cq cq(node);
  Qp qp(node, other_.pd, NDV_QPT_RC, cq);
  qp.connect(qp);
  region.memory.data()[0] = 1;
  const std::uint32_t key = htobe32(ndv_mr_key(region.mr));
  sim::Bytes entry;
  append(entry, ndv_wqe_ctrl_seg{htobe32(NDV_WQE_WRITE), {}, 3, htobe32(NDV_WQE_SIGNALLED), 0});
  append(entry, ndv_wqe_raddr_seg{htobe64(1), key, 0});
  append(entry, ndv_wqe_data_seg{htobe32(1), key, 0});
  qp.post_send(entry);
  must(ndv_doorbell(node.context, qp.number()));
  return cq.drain() == 1 && region.memory.data()[1] == 1;
}

}  // namespace ndv::fuzz

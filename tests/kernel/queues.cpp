// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "tests/kernel/queues.hpp"

#include <arpa/inet.h>
#include <endian.h>

#include <algorithm>

namespace ndv::test {
namespace {

template <typename Struct>
Struct* mapped(Command& command, std::size_t slot) {
  return reinterpret_cast<Struct*>(command.mappings()[slot].address);
}

}  // namespace

WriteEntry write_entry(std::uint64_t from, Region source, std::uint64_t to, Region target,
                       std::uint32_t length) {
  return {{htobe32(NDV_WQE_WRITE),
           {},
           sizeof(WriteEntry) / NDV_WQE_UNIT,
           htobe32(NDV_WQE_SIGNALLED),
           0},
          {htobe64(to), htobe32(target.key), 0},
          {htobe32(length), htobe32(source.key), htobe64(from)}};
}

RawCq::RawCq(Session& session) {
  Command command = session.command_for(Object::cq);
  ring_ = {mapped<ndv_cqe>(command, NDV_CQ_RING), Session::kQueueDepth};
  record_ = mapped<ndv_cq_record>(command, NDV_CQ_RECORD);
  for (ndv_cqe& slot : ring_) {
    slot.owner_sr_opcode = NDV_CQE_OWNER;
  }
  handle_ = command.succeed().core_response.as<ib_uverbs_create_cq_resp>().cq_handle;
}

bool RawCq::empty() const {
  const std::uint8_t owner =
      __atomic_load_n(&ring_[consumed_ % ring_.size()].owner_sr_opcode, __ATOMIC_ACQUIRE);
  return ((owner & NDV_CQE_OWNER) != 0) != ((consumed_ & ring_.size()) != 0);
}

ndv_cqe RawCq::next() {
  if (!eventually([&] { return !empty(); })) {
    fabric::fail(ETIMEDOUT, "a completion");
  }
  const ndv_cqe cqe = ring_[consumed_++ % ring_.size()];
  __atomic_store_n(&record_->consumed, htobe32(consumed_ & NDV_CQ_COUNT_MASK), __ATOMIC_RELEASE);
  return cqe;
}

RawQp::RawQp(Session& session, const RawCq& cq) : session_(session) {
  Command command = session.qp_command(cq.handle()).succeed();
  ndv_qp_geometry_for(NDV_QPT_RC, &Session::kCaps, 0, &geometry_);
  ring_ = mapped<std::uint8_t>(command, NDV_QP_RING);
  record_ = mapped<ndv_producer_record>(command, NDV_QP_SEND_RECORD);
  handle_ = command.core_response.as<ib_uverbs_create_qp_resp>().qp_handle;
  number_ = command.core_response.as<ib_uverbs_create_qp_resp>().qpn;
  connect_to_itself();
}

void RawQp::connect_to_itself() {
  const std::string gid =
      first_line("/sys/class/infiniband/" + session_.device() + "/ports/1/gids/0");
  ib_uverbs_modify_qp core{};
  if (inet_pton(AF_INET6, gid.c_str(), core.dest.dgid) != 1) {
    fabric::fail(EINVAL, "GID '" + gid + "'");
  }
  core.qp_handle = handle_;
  core.port_num = 1;
  core.qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
  core.path_mtu = IBV_MTU_1024;
  core.dest_qp_num = number_;
  core.dest.is_global = 1;
  core.dest.hop_limit = 1;
  core.dest.port_num = 1;
  const auto enter = [&](ibv_qp_state state, std::uint32_t mask) {
    core.qp_state = state;
    core.attr_mask = IBV_QP_STATE | mask;
    session_.core_command(IB_USER_VERBS_CMD_MODIFY_QP, core).succeed();
  };
  enter(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  enter(IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                         IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
  enter(IBV_QPS_RTS, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                         IBV_QP_MAX_QP_RD_ATOMIC);
}

ibv_qp_state RawQp::state() const {
  ib_uverbs_query_qp core{};
  core.qp_handle = handle_;
  core.attr_mask = IBV_QP_STATE;
  Command query = session_.core_command<ib_uverbs_query_qp_resp>(IB_USER_VERBS_CMD_QUERY_QP, core);
  return static_cast<ibv_qp_state>(
      query.succeed().core_response.as<ib_uverbs_query_qp_resp>().qp_state);
}

void RawQp::post(WriteEntry entry) {
  if ((posted_ & geometry_.send.entries) != 0) {
    entry.ctrl.owner_opcode ^= htobe32(NDV_WQE_OWNER);
  }
  std::memcpy(ring_ + ndv_ring_offset(geometry_.send, posted_), &entry, sizeof(entry));
  set_record(++posted_);
}

void RawQp::set_record(std::uint32_t posted) {
  __atomic_store_n(&record_->posted, htobe32(posted), __ATOMIC_RELEASE);
}

Transfer::Transfer(Session& session, std::size_t length)
    : source(length),
      target(length),
      source_region(session.add_region(source, kWritable)),
      target_region(session.add_region(target, kWritable)) {
  constexpr std::size_t kPrime = 251;
  std::uint8_t* bytes = source.bytes().data();
  for (std::size_t i = 0; i < length; i++) {
    bytes[i] = 1 + i % kPrime;
  }
}

WriteEntry Transfer::entry() const {
  return write_entry(source.address(), source_region, target.address(), target_region,
                     source.bytes().size());
}

bool Transfer::arrived() const {
  return std::memcmp(source.bytes().data(), target.bytes().data(), source.bytes().size()) == 0;
}

bool Transfer::untouched() const {
  return std::ranges::all_of(target.bytes(), [](std::uint8_t byte) { return byte == 0; });
}

}  // namespace ndv::test

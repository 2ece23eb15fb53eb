// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "nd/requests.hpp"

namespace ndv::nd {
inline namespace v0 {
namespace {

using detail::check;
using detail::QueuePairState;

unsigned send_flags(Flags flags) {
  const auto has = [flags](Flags flag) {
    return (static_cast<uint32_t>(flags) & static_cast<uint32_t>(flag)) != 0;
  };
  return (has(Flags::kSilent) ? 0 : IBV_SEND_SIGNALED) | (has(Flags::kFence) ? IBV_SEND_FENCE : 0) |
         (has(Flags::kSolicit) ? IBV_SEND_SOLICITED : 0) |
         (has(Flags::kInline) ? IBV_SEND_INLINE : 0);
}

void post(const QueuePairState& pair, ibv_send_wr& request, ibv_wr_opcode opcode, Flags flags,
          const char* what) {
  request.opcode = opcode;
  request.send_flags = send_flags(flags);
  ibv_send_wr* refused = nullptr;
  check(ibv_post_send(pair.qp.get(), &request, &refused), what);
}

ibv_send_wr remote_request(uint64_t id, std::span<const Buffer> buffers,
                           const RemoteBuffer& remote) {
  uint64_t total = 0;
  for (const Buffer& buffer : buffers) {
    total += buffer.length;
  }
  // The peer would refuse it too, at the cost of the connection.
  if (total > remote.length) [[unlikely]] {
    detail::fail(ERANGE, "the transfer ends past the remote buffer");
  }
  auto request = detail::work_request<ibv_send_wr>(id, buffers);
  request.wr.rdma = {remote.address, remote.key};
  return request;
}

// Receives can be posted from this state on. The connection manager sets the real values later.
void initialise(const QueuePairState& pair) {
  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_INIT;
  attributes.port_num = pair.adapter->port;
  check(ibv_modify_qp(pair.qp.get(), &attributes,
                      IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS),
        "cannot initialise the queue pair");
}

}  // namespace

QueuePair Adapter::create_queue_pair(const QueuePairOptions& options) const {
  const auto& adapter = state_of(*this);
  auto pair = std::make_shared<QueuePairState>(adapter);
  pair->send_completions = child_of(*adapter, options.send_completions);
  pair->receive_completions = options.receive_completions
                                  ? child_of(*adapter, options.receive_completions)
                                  : pair->send_completions;

  ibv_qp_init_attr attributes{};
  attributes.qp_type = IBV_QPT_RC;
  attributes.send_cq = pair->send_completions->cq.get();
  attributes.recv_cq = pair->receive_completions->cq.get();
  attributes.cap = {options.send_depth, options.receive_depth, options.send_buffers,
                    options.receive_buffers, options.inline_size};
  if (options.shared_receives) {
    pair->shared_receives = child_of(*adapter, options.shared_receives);
    attributes.srq = pair->shared_receives->srq.get();
    attributes.cap.max_recv_wr = attributes.cap.max_recv_sge = 0;
  }
  pair->qp.reset(
      detail::created(ibv_create_qp(adapter->pd.get(), &attributes), "cannot create a queue pair"));
  initialise(*pair);
  return detail::Handles::wrap<QueuePair>(std::move(pair));
}

void QueuePair::receive(uint64_t id, std::span<const Buffer> buffers) const {
  const QueuePairState& pair = *state_of(*this);
  if (pair.shared_receives) [[unlikely]] {
    detail::fail(EINVAL, "the queue pair takes its receives from a shared queue");
  }
  auto request = detail::work_request<ibv_recv_wr>(id, buffers);
  ibv_recv_wr* refused = nullptr;
  check(ibv_post_recv(pair.qp.get(), &request, &refused), "cannot post a receive");
}

void QueuePair::send(uint64_t id, std::span<const Buffer> buffers, Flags flags) const {
  auto request = detail::work_request<ibv_send_wr>(id, buffers);
  post(*state_of(*this), request, IBV_WR_SEND, flags, "cannot post a send");
}

void QueuePair::read(uint64_t id, std::span<const Buffer> buffers, const RemoteBuffer& source,
                     Flags flags) const {
  auto request = remote_request(id, buffers, source);
  post(*state_of(*this), request, IBV_WR_RDMA_READ, flags, "cannot post a read");
}

void QueuePair::write(uint64_t id, std::span<const Buffer> buffers, const RemoteBuffer& target,
                      Flags flags) const {
  auto request = remote_request(id, buffers, target);
  post(*state_of(*this), request, IBV_WR_RDMA_WRITE, flags, "cannot post a write");
}

RemoteBuffer QueuePair::bind(uint64_t id, const MemoryWindow& window, const MemoryRegion& region,
                             size_t offset, size_t length, Access access, Flags flags) const {
  const auto& pair = state_of(*this);
  detail::WindowState& bound = *child_of(*pair->adapter, window);
  const auto& target = child_of(*pair->adapter, region);
  target->check_range(offset, length);
  ibv_mr* mr = target->mr;
  if (mr == nullptr) {
    detail::fail(EINVAL, "the region has been deregistered");
  }
  std::erase_if(bound.regions, [](const auto& earlier) { return earlier->mr == nullptr; });
  bound.regions.insert(target);
  bound.queue_pairs.insert(pair);

  const RemoteBuffer remote{region.remote().address + offset, length, ibv_inc_rkey(bound.mw->rkey)};
  auto request = detail::work_request<ibv_send_wr>(id, {});
  request.bind_mw = {
      bound.mw.get(), remote.key, {mr, remote.address, length, static_cast<unsigned>(access)}};
  post(*pair, request, IBV_WR_BIND_MW, flags, "cannot post a bind");
  // For this type of window, verbs leave it to the caller to record the key.
  bound.mw->rkey = remote.key;
  return remote;
}

void QueuePair::invalidate(uint64_t id, const MemoryWindow& window, Flags flags) const {
  const QueuePairState& pair = *state_of(*this);
  auto request = detail::work_request<ibv_send_wr>(id, {});
  request.invalidate_rkey = child_of(*pair.adapter, window)->mw->rkey;
  post(pair, request, IBV_WR_LOCAL_INV, flags, "cannot post an invalidation");
}

int QueuePairState::flush() const {
  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_ERR;
  return ibv_modify_qp(qp.get(), &attributes, IBV_QP_STATE);
}

void QueuePair::flush() const {
  check(state_of(*this)->flush(), "cannot flush the queue pair");
}

uint32_t QueuePair::number() const {
  return native()->qp_num;
}

ibv_qp* QueuePair::native() const {
  return state_of(*this)->qp.get();
}

}  // namespace v0
}  // namespace ndv::nd

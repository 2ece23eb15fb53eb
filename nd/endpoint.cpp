// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "nd/endpoint.hpp"

#include <algorithm>

namespace ndv::nd {
inline namespace v0 {
namespace detail {
namespace {

constexpr uint8_t kMostRetries = 7;  // for a receiver that is not ready, this means no limit

int error_of_event(const CmEvent& event) {
  switch (event.type) {
    case RDMA_CM_EVENT_REJECTED:
      return ECONNREFUSED;
    case RDMA_CM_EVENT_ADDR_ERROR:
    case RDMA_CM_EVENT_ROUTE_ERROR:
    case RDMA_CM_EVENT_UNREACHABLE:
      return event.status == -ETIMEDOUT ? ETIMEDOUT : EHOSTUNREACH;
    default:
      return event.status < 0 ? -event.status : ECONNABORTED;
  }
}

// Linux reports nothing about a request before it is accepted. That the caller has given up shows
// only when the connection manager finds the next step invalid.
int error_of_step(int result) {
  const int error = error_of(result);
  return error == EINVAL ? ECONNABORTED : error;
}

}  // namespace

Endpoint::Endpoint(AdapterState& adapter, CmEvent request)
    : adapter_(adapter),
      stage_(Stage::kRequested),
      id_(request.id),
      read_limits_(request.read_limits),
      peer_data_(std::move(request.private_data)) {
  id_->context = static_cast<CmHandler*>(this);
}

int Endpoint::take(QueuePairState& pair, const ConnectOptions& options, size_t most_data) {
  if (options.private_data.size() > most_data) {
    return EMSGSIZE;
  }
  if (pair.has_connector) {
    return EISCONN;
  }
  own_data_.assign(options.private_data.begin(), options.private_data.end());
  pair.has_connector = true;
  pair_ = &pair;
  return 0;
}

int Endpoint::connect(QueuePairState& pair, const Address& peer, const ConnectOptions& options) {
  if (stage_ != Stage::kNew) {
    return EALREADY;
  }
  if (const int error = take(pair, options, adapter_.limits.caller_data)) {
    return error;
  }
  read_limits_ = options.read_limits;
  lower_read_limits(adapter_.limits.read_limits);
  stage_ = Stage::kConnecting;
  id_ = adapter_.pump.create_id(*this);
  if (!id_ || rdma_resolve_addr(id(), const_cast<sockaddr*>(adapter_.address.native()),
                                const_cast<sockaddr*>(peer.native()), kResolveMilliseconds) != 0) {
    close(last_error());
  }
  return 0;
}

int Endpoint::accept(QueuePairState& pair, const ConnectOptions& options) {
  if (stage_ != Stage::kRequested) {
    return is_closed() ? ECONNABORTED : EINVAL;
  }
  if (const int error = take(pair, options, adapter_.limits.callee_data)) {
    return error;
  }
  lower_read_limits(options.read_limits);
  lower_read_limits(adapter_.limits.read_limits);
  stage_ = Stage::kAccepting;
  int error = start_queue_pair();
  if (error == 0) {
    rdma_conn_param answer = parameters();
    error = error_of_step(rdma_accept(id(), &answer));
  }
  if (error != 0) {
    rdma_reject(id(), nullptr, 0);
    close(error);
  }
  return 0;
}

int Endpoint::reject(std::span<const std::byte> data) {
  if (data.size() > adapter_.limits.reject_data) {
    return EMSGSIZE;
  }
  if (stage_ != Stage::kRequested) {
    return is_closed() ? 0 : EINVAL;
  }
  const int error = error_of_step(rdma_reject(id(), data.data(), data.size()));
  close(ECONNREFUSED);
  return error == ECONNABORTED ? 0 : error;
}

int Endpoint::disconnect() {
  if (stage_ == Stage::kConnected) {
    stage_ = Stage::kDisconnecting;
    pair_->flush();
    if (rdma_disconnect(id()) != 0) {
      close(0);  // the peer was first
    }
  }
  return stage_ == Stage::kDisconnecting || is_closed() ? 0 : ENOTCONN;
}

void Endpoint::abandon() {
  if (stage_ == Stage::kRequested) {
    reject({});
  }
  disconnect();
  close(ECANCELED);
  id_.reset();
}

void Endpoint::handle(CmEvent event) {
  if (is_closed()) {
    return;
  }
  if (stage_ == Stage::kConnecting && !event.private_data.empty()) {
    peer_data_ = std::move(event.private_data);
  }
  if (const int error = advance(event)) {
    close(error);
  }
}

int Endpoint::advance(const CmEvent& event) {
  switch (event.type) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
      return error_of(rdma_resolve_route(id(), kResolveMilliseconds));
    case RDMA_CM_EVENT_ROUTE_RESOLVED: {
      rdma_conn_param request = parameters();
      return error_of(rdma_connect(id(), &request));
    }
    case RDMA_CM_EVENT_CONNECT_RESPONSE:
      lower_read_limits(event.read_limits);
      return confirm();
    case RDMA_CM_EVENT_ESTABLISHED:
      established();
      return 0;
    case RDMA_CM_EVENT_DISCONNECTED:
      rdma_disconnect(id());  // answers the peer's request
      return ECONNRESET;
    case RDMA_CM_EVENT_ADDR_CHANGE:
    case RDMA_CM_EVENT_TIMEWAIT_EXIT:
      return 0;
    default:
      return stage_ == Stage::kAccepting ? ECONNABORTED : error_of_event(event);
  }
}

int Endpoint::confirm() {
  if (const int error = start_queue_pair()) {
    rdma_reject(id(), nullptr, 0);
    return error;
  }
  if (rdma_establish(id()) != 0) {
    return last_error();
  }
  established();
  return 0;
}

void Endpoint::lower_read_limits(ReadLimits most) {
  read_limits_ = {std::min(read_limits_.inbound, most.inbound),
                  std::min(read_limits_.outbound, most.outbound)};
}

rdma_conn_param Endpoint::parameters() const {
  rdma_conn_param parameters{};
  parameters.private_data = own_data_.data();
  parameters.private_data_len = own_data_.size();
  parameters.responder_resources = read_limits_.inbound;
  parameters.initiator_depth = read_limits_.outbound;
  parameters.retry_count = parameters.rnr_retry_count = kMostRetries;
  parameters.srq = pair_->shared_receives ? 1 : 0;
  parameters.qp_num = pair_->qp->qp_num;
  return parameters;
}

int Endpoint::start_queue_pair() {
  pair_started_ = true;
  for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
    ibv_qp_attr attributes{};
    attributes.qp_state = state;
    int mask = 0;
    if (const int error = error_of_step(rdma_init_qp_attr(id(), &attributes, &mask))) {
      return error;
    }
    attributes.max_dest_rd_atomic = read_limits_.inbound;
    attributes.max_rd_atomic = read_limits_.outbound;
    if (const int error = error_of(ibv_modify_qp(pair_->qp.get(), &attributes, mask))) {
      return error;
    }
  }
  return 0;
}

void Endpoint::established() {
  pair_started_ = true;
  stage_ = Stage::kConnected;
  adapter_.scheduler.finish_all(connected_, 0);
}

// A queue pair that never left its first state is fit for another attempt.
void Endpoint::close(int error) {
  if (QueuePairState* pair = std::exchange(pair_, nullptr)) {
    if (pair_started_) {
      pair->flush();
    } else {
      pair->has_connector = false;
    }
  }
  stage_ = Stage::kClosed;
  adapter_.scheduler.finish_all(connected_, error);
  adapter_.scheduler.finish_all(closed_, 0);
}

}  // namespace detail
}  // namespace v0
}  // namespace ndv::nd

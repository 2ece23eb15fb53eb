// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <poll.h>

#include <algorithm>
#include <climits>

#include "nd/objects.hpp"

namespace ndv::nd {
inline namespace v0 {
namespace detail {
namespace {

// What InfiniBand's REQ, REP and REJ messages leave for the application. Other transports have
// more room.
constexpr uint32_t kCallerData = 56;
constexpr uint32_t kCalleeData = 196;
constexpr uint32_t kRejectData = 148;

// No verb reports this limit. A device only refuses a queue pair that asks for more.
uint32_t find_inline_size(ibv_pd* pd) {
  const Owned<ibv_cq, ibv_destroy_cq> cq(created(ibv_create_cq(pd->context, 2, nullptr, nullptr, 0),
                                                 "cannot create a completion queue"));
  uint32_t accepted = 0;
  uint32_t refused = 4097;
  while (refused - accepted > 1) {
    const uint32_t size = (accepted + refused) / 2;
    ibv_qp_init_attr attributes{};
    attributes.send_cq = attributes.recv_cq = cq.get();
    attributes.cap = {1, 1, 1, 1, size};
    attributes.qp_type = IBV_QPT_RC;
    const Owned<ibv_qp, ibv_destroy_qp> qp(ibv_create_qp(pd, &attributes));
    (qp ? accepted : refused) = size;
  }
  return accepted;
}

Limits query_limits(ibv_pd* pd, uint8_t port_number) {
  ibv_device_attr device{};
  ibv_port_attr port{};
  check(ibv_query_device(pd->context, &device), "cannot query the device");
  check(ibv_query_port(pd->context, port_number, &port), "cannot query the port");
  const bool has_windows = (device.device_cap_flags &
                            (IBV_DEVICE_MEM_WINDOW_TYPE_2A | IBV_DEVICE_MEM_WINDOW_TYPE_2B)) != 0;
  // The connection manager carries a read limit in one byte, and gives 255 a meaning of its own.
  const auto reads = [](int most) { return std::min<uint32_t>(most, RDMA_MAX_RESP_RES - 1); };

  Limits limits;
  limits.send_buffers = limits.receive_buffers = device.max_sge;
  limits.read_buffers = device.max_sge_rd;
  limits.send_depth = limits.receive_depth = device.max_qp_wr;
  limits.shared_receive_depth = device.max_srq > 0 ? device.max_srq_wr : 0;
  limits.completion_queue_size = device.max_cqe;
  limits.transfer_size = port.max_msg_sz;
  limits.inline_size = find_inline_size(pd);
  limits.read_limits = {reads(device.max_qp_rd_atom), reads(device.max_qp_init_rd_atom)};
  limits.caller_data = kCallerData;
  limits.callee_data = kCalleeData;
  limits.reject_data = kRejectData;
  limits.registration_size = device.max_mr_size;
  limits.window_size = has_windows ? device.max_mr_size : 0;
  return limits;
}

}  // namespace

AdapterState::AdapterState(Context opened, uint8_t port, const Address& address)
    : context(std::move(opened)),
      port(port),
      address(address),
      pd(created(ibv_alloc_pd(context.get()), "cannot allocate a protection domain")),
      limits(query_limits(pd.get(), port)),
      pump(scheduler, context.get()) {}

}  // namespace detail

std::string Adapter::name() const {
  return ibv_get_device_name(native()->device);
}

Address Adapter::address() const {
  return state_of(*this)->address;
}

const Limits& Adapter::limits() const {
  return state_of(*this)->limits;
}

int Adapter::descriptor() const {
  return state_of(*this)->scheduler.descriptor();
}

size_t Adapter::dispatch(std::chrono::milliseconds limit) const {
  // A coroutine may destroy this handle.
  const auto adapter = state_of(*this);  // NOLINT(performance-unnecessary-copy-initialization)
  if (limit.count() > 0) {
    pollfd finished{adapter->scheduler.descriptor(), POLLIN, 0};
    ::poll(&finished, 1, static_cast<int>(std::min<int64_t>(limit.count(), INT_MAX)));
  }
  return adapter->scheduler.resume_coroutines();
}

ibv_context* Adapter::native() const {
  return state_of(*this)->context.get();
}

ibv_pd* Adapter::native_protection_domain() const {
  return state_of(*this)->pd.get();
}

}  // namespace v0
}  // namespace ndv::nd

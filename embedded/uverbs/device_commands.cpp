// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <algorithm>

#include "abi/identity.h"
#include "embedded/host/planned_failures.hpp"
#include "embedded/host/user_memory.hpp"
#include "embedded/uverbs/handlers.hpp"
#include "embedded/uverbs/lowered_limits.hpp"

namespace ndv::uverbs {
namespace {

constexpr u8 kAckDelay = 15;  // 4.096 us * 2^15: the responder may have to be scheduled first

ib_uverbs_query_device_resp device_attributes(const Context& context) {
  const fabric::DeviceLimits& limits = device_limits();
  ib_uverbs_query_device_resp device{};
  device.node_guid =
      htobe64(fabric::node_guid(context.device_index(), context.device().shape().node_number));
  device.sys_image_guid = device.node_guid;
  device.fw_ver = NDV_FW_VERSION;
  device.vendor_id = NDV_VENDOR_ID;
  device.vendor_part_id = NDV_VENDOR_PART_ID;
  device.device_cap_flags = NDV_DEVICE_CAPS;
  device.atomic_cap = limits.atomic_cap;
  device.local_ca_ack_delay = kAckDelay;
  device.phys_port_cnt = context.device().shape().ports;
  device.page_size_cap = ~u64{host::page_size() - 1};
  device.max_pkeys = 1;
  device.max_pd = NDV_MAX_PD;
  device.max_mr = NDV_MAX_MR;
  device.max_mr_size = limits.max_mr_size;
  device.max_mw = NDV_MAX_MW;
  device.max_ah = NDV_MAX_AH;
  device.max_cq = NDV_MAX_CQ;
  device.max_cqe = limits.max_cqe;
  device.max_qp = limits.max_qp;
  device.max_qp_wr = limits.max_qp_wr;
  device.max_sge = limits.max_sge;
  device.max_sge_rd = limits.max_sge;
  device.max_qp_rd_atom = limits.max_qp_rd_atom;
  device.max_qp_init_rd_atom = limits.max_qp_rd_atom;
  device.max_res_rd_atom = limits.max_qp_rd_atom * limits.max_qp;
  device.max_srq = NDV_MAX_SRQ;
  device.max_srq_wr = NDV_MAX_SRQ_WR;
  device.max_srq_sge = NDV_MAX_SGE;
  device.max_mcast_grp = NDV_MAX_MCAST_GROUPS;
  device.max_mcast_qp_attach = NDV_MAX_MCAST_QPS;
  device.max_total_mcast_qp_attach = NDV_MAX_MCAST_GROUPS * NDV_MAX_MCAST_QPS;
  return device;
}

}  // namespace

void get_context(const Command& command) {
  const OpenDevice& opened = command.opened();
  require(!command.has_context() || opened.inherited, EINVAL, "the file has a context already");
  const auto driver_request = command.driver_request<ndv_context_request>();
  command.driver_response<ndv_context_response>();

  command.attributes().write(UVERBS_ATTR_GET_CONTEXT_NUM_COMP_VECTORS, u32{kCompletionVectors});
  if (!opened.inherited) {
    require_unplanned(host::planned_error("ibv_open_device"));
    const auto events = std::make_shared<EventQueue>(EventQueue::Kind::kAsynchronous);
    command.set_context(std::make_unique<Context>(opened.share(), opened.index,
                                                  ContextOrigin{driver_request, events}));
  }
  command.respond_as_driver(command.context().response());
}

// The events of an inherited context come on the descriptor that the child has inherited.
void open_async_events(const Command& command) {
  const int fd =
      command.opened().inherited ? -1 : EventQueue::open(command.context().async_events());
  command.attributes().return_descriptor(UVERBS_ATTR_ASYNC_EVENT_ALLOC_FD_HANDLE, fd);
}

void query_device(const Command& command) {
  command.response<ib_uverbs_query_device_resp>();
  command.request<ib_uverbs_query_device>();
  command.respond(device_attributes(command.context()));
}

void query_device_ex(const Command& command) {
  using Response = ib_uverbs_ex_query_device_resp;
  auto response = command.response<Response>(offsetof(Response, odp_caps));
  const auto request = command.request<ib_uverbs_ex_query_device>();
  const Context& context = command.context();
  require(request.comp_mask == 0 && request.reserved == 0, EINVAL, "a reserved field is set");

  response.base = device_attributes(context);
  response.device_cap_flags_ex = NDV_DEVICE_CAPS | NDV_CAPS_FLUSH | NDV_CAP_ATOMIC_WRITE;
  response.odp_caps.general_caps = NDV_ODP_GENERAL_CAPS;
  response.odp_caps.per_transport_caps = {NDV_ODP_RC_CAPS, 0, NDV_ODP_UD_CAPS};
  response.timestamp_mask = UINT64_MAX;
  response.hca_core_clock = NDV_CLOCK_KHZ;
  response.response_length =
      std::min(command.attributes().output(UVERBS_ATTR_CORE_OUT).size(), sizeof(response));
  command.respond(response);
}

void ring_doorbell(const Command& command) {
  const Context& context = command.context();
  const u32 qpn = command.attributes().number(NDV_ATTR_DOORBELL_QPN, UINT32_MAX);
  require_success(ndv_doorbell(context.engine(), qpn));
}

}  // namespace ndv::uverbs

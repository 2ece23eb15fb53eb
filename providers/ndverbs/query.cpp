// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Queries of the device, its port and its clock.
#include <bit>
#include <cstdio>
#include <cstring>
#include <ctime>

#include "providers/ndverbs/command.hpp"

namespace ndv::provider {
namespace {

void copy_identity(const ib_uverbs_query_device_resp& from, ibv_device_attr& to) {
  const auto firmware = [&](int shift) { return static_cast<uint16_t>(from.fw_ver >> shift); };
  std::snprintf(to.fw_ver, sizeof(to.fw_ver), "%d.%d.%d", firmware(32), firmware(16), firmware(0));
  to.node_guid = from.node_guid;
  to.sys_image_guid = from.sys_image_guid;
  to.max_mr_size = from.max_mr_size;
  to.page_size_cap = from.page_size_cap;
  to.vendor_id = from.vendor_id;
  to.vendor_part_id = from.vendor_part_id;
  to.hw_ver = from.hw_ver;
  to.device_cap_flags = from.device_cap_flags;
  to.max_pkeys = from.max_pkeys;
  to.local_ca_ack_delay = from.local_ca_ack_delay;
  to.phys_port_cnt = from.phys_port_cnt;
  to.atomic_cap = static_cast<ibv_atomic_cap>(from.atomic_cap);
}

void copy_limits(const ib_uverbs_query_device_resp& from, ibv_device_attr& to) {
  to.max_qp = static_cast<int>(from.max_qp);
  to.max_qp_wr = static_cast<int>(from.max_qp_wr);
  to.max_sge = static_cast<int>(from.max_sge);
  to.max_sge_rd = static_cast<int>(from.max_sge_rd);
  to.max_cq = static_cast<int>(from.max_cq);
  to.max_cqe = static_cast<int>(from.max_cqe);
  to.max_mr = static_cast<int>(from.max_mr);
  to.max_pd = static_cast<int>(from.max_pd);
  to.max_qp_rd_atom = static_cast<int>(from.max_qp_rd_atom);
  to.max_res_rd_atom = static_cast<int>(from.max_res_rd_atom);
  to.max_qp_init_rd_atom = static_cast<int>(from.max_qp_init_rd_atom);
  to.max_mw = static_cast<int>(from.max_mw);
  to.max_mcast_grp = static_cast<int>(from.max_mcast_grp);
  to.max_mcast_qp_attach = static_cast<int>(from.max_mcast_qp_attach);
  to.max_total_mcast_qp_attach = static_cast<int>(from.max_total_mcast_qp_attach);
  to.max_ah = static_cast<int>(from.max_ah);
  to.max_srq = static_cast<int>(from.max_srq);
  to.max_srq_wr = static_cast<int>(from.max_srq_wr);
  to.max_srq_sge = static_cast<int>(from.max_srq_sge);
}

}  // namespace

int query_device_ex(ibv_context* context, const ibv_query_device_ex_input* input,
                    ibv_device_attr_ex* attr, size_t attr_size) {
  if ((input && input->comp_mask) || attr_size < sizeof(ibv_device_attr)) {
    return failure(refuse("ibv_query_device_ex", EINVAL,
                          "comp_mask is not 0, or attr_size %zu is too small", attr_size));
  }
  ib_uverbs_ex_query_device_resp response{};
  if (const int error =
          execute(context, IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_EX_CMD_QUERY_DEVICE,
                  ib_uverbs_ex_query_device{}, response)) {
    return error;
  }
  ibv_device_attr_ex known{};
  copy_identity(response.base, known.orig_attr);
  copy_limits(response.base, known.orig_attr);
  const auto& paging = response.odp_caps.per_transport_caps;
  known.odp_caps = {response.odp_caps.general_caps,
                    {paging.rc_odp_caps, paging.uc_odp_caps, paging.ud_odp_caps}};
  known.completion_timestamp_mask = response.timestamp_mask;
  known.hca_core_clock = response.hca_core_clock;
  known.device_cap_flags_ex = response.device_cap_flags_ex;
  known.phys_port_cnt_ex = response.base.phys_port_cnt;
  // The caller's structure may be older or newer than ours.
  std::memset(attr, 0, attr_size);
  std::memcpy(attr, &known, std::min(attr_size, sizeof(known)));
  return 0;
}

int query_port(ibv_context* context, uint8_t port, ibv_port_attr* attr) {
  ib_uverbs_query_port request{};
  request.port_num = port;
  ib_uverbs_query_port_resp response{};
  if (const int error = execute(context, IB_USER_VERBS_CMD_QUERY_PORT, request, response)) {
    return error;
  }
  attr->state = static_cast<ibv_port_state>(response.state);
  attr->max_mtu = static_cast<ibv_mtu>(response.max_mtu);
  attr->active_mtu = static_cast<ibv_mtu>(response.active_mtu);
  attr->gid_tbl_len = static_cast<int>(response.gid_tbl_len);
  attr->port_cap_flags = response.port_cap_flags;
  attr->max_msg_sz = response.max_msg_sz;
  attr->bad_pkey_cntr = response.bad_pkey_cntr;
  attr->qkey_viol_cntr = response.qkey_viol_cntr;
  attr->pkey_tbl_len = response.pkey_tbl_len;
  attr->lid = response.lid;
  attr->sm_lid = response.sm_lid;
  attr->lmc = response.lmc;
  attr->max_vl_num = response.max_vl_num;
  attr->sm_sl = response.sm_sl;
  attr->subnet_timeout = response.subnet_timeout;
  attr->init_type_reply = response.init_type_reply;
  attr->active_width = response.active_width;
  attr->active_speed = response.active_speed;
  attr->phys_state = response.phys_state;
  attr->link_layer = response.link_layer;
  attr->flags = response.flags;
  return 0;
}

// In units of 100 Mb/s. Each bit of a port's width and of its speed stands for one value.
int query_port_speed(ibv_context* context, uint32_t port, uint64_t* speed) {
  constexpr uint8_t kLanes[] = {1, 4, 8, 12, 2, 0, 0, 0, 0};
  constexpr uint16_t kLaneSpeeds[] = {25, 50, 100, 100, 140, 250, 500, 1000, 0};
  ibv_port_attr attr{};
  if (port > UINT8_MAX) {
    return failure(refuse("ibv_query_port_speed", EINVAL, "the device has no port %u", port));
  }
  if (const int error = query_port(context, port, &attr)) {
    return error;
  }
  const uint64_t lanes =
      attr.state == IBV_PORT_ACTIVE ? kLanes[std::countr_zero(attr.active_width)] : 0;
  *speed = lanes * kLaneSpeeds[std::countr_zero(attr.active_speed)];
  return 0;
}

int query_rt_values(ibv_context* /*context*/, ibv_values_ex* values) {
  if (values->comp_mask & ~IBV_VALUES_MASK_RAW_CLOCK) {
    return failure(refuse("ibv_query_rt_values_ex", EINVAL, "comp_mask %#x is not supported",
                          values->comp_mask));
  }
  if (values->comp_mask) {
    timespec& clock = values->raw_clock;
    clock_gettime(CLOCK_MONOTONIC, &clock);
    // Adapters put the whole count of ticks in tv_nsec, and their users read no other field.
    if constexpr (sizeof(clock.tv_nsec) >= sizeof(uint64_t)) {
      clock = {0, clock.tv_sec * 1'000'000'000 + clock.tv_nsec};
    }
  }
  return 0;
}

}  // namespace ndv::provider

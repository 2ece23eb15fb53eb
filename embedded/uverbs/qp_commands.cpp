// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <linux/capability.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cstring>

#include "embedded/uverbs/handlers.hpp"
#include "embedded/uverbs/lowered_limits.hpp"

namespace ndv::uverbs {
namespace {

constexpr u32 kStandardAttributes = (NDV_QP_DEST_QPN << 1) - 1;
constexpr u32 kControlledQkey = 1U << 31;

void require_user_qp_type(u8 type) {
  switch (type) {
    case IB_UVERBS_QPT_RC:
    case IB_UVERBS_QPT_UC:
    case IB_UVERBS_QPT_UD:
      return;
    case IB_UVERBS_QPT_RAW_PACKET:
    case IB_UVERBS_QPT_XRC_INI:
    case IB_UVERBS_QPT_XRC_TGT:
    case IB_UVERBS_QPT_DRIVER:
      refuse(EOPNOTSUPP, "qp_type %u is not supported", type);
    default:
      refuse(EINVAL, "qp_type %u is unknown", type);
  }
}

bool has_net_raw_capability() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3]{};
  return ::syscall(SYS_capget, &header, sets) == 0 &&
         (sets[CAP_TO_INDEX(CAP_NET_RAW)].effective & CAP_TO_MASK(CAP_NET_RAW)) != 0;
}

ndv_qp_attr requested_attributes(const ib_uverbs_modify_qp& request) {
  ndv_qp_attr attr{};
  attr.state = request.qp_state;
  attr.cur_state = request.cur_qp_state;
  attr.access = request.qp_access_flags;
  attr.qkey = request.qkey;
  attr.dest_qpn = request.dest_qp_num;
  attr.rq_psn = request.rq_psn;
  attr.sq_psn = request.sq_psn;
  attr.path_mtu = request.path_mtu;
  attr.path_mig_state = request.path_mig_state;
  attr.pkey_index = request.pkey_index;
  attr.port = request.port_num;
  attr.timeout = request.timeout;
  attr.retry_cnt = request.retry_cnt;
  attr.rnr_retry = request.rnr_retry;
  attr.min_rnr_timer = request.min_rnr_timer;
  attr.max_rd_atomic = request.max_rd_atomic;
  attr.max_dest_rd_atomic = request.max_dest_rd_atomic;
  attr.sqd_notify = request.en_sqd_async_notify != 0;
  return attr;
}

ndv_qp_attr attributes_of(const Qp& qp) {
  ndv_qp_attr attr{};
  ndv_qp_init init{};
  ndv_qp_query(qp.qp, &attr, &init);
  return attr;
}

// A path that comes later than RTR, and without a port, moves the QP to its own.
void match_ports(const Qp& qp, u8 port_of_path, ndv_qp_attr& attr, u32& mask) {
  if ((mask & NDV_QP_STATE) != 0 && attr.state == NDV_QPS_RTR) {
    const ndv_qp_attr current = attributes_of(qp);
    if (port_of_path != current.port) {
      refuse(EINVAL, "ah_attr.port_num %u is not the QP's port, %u", port_of_path, current.port);
    }
  } else if ((mask & NDV_QP_PORT) != 0) {
    if (port_of_path != attr.port) {
      refuse(EINVAL, "ah_attr.port_num %u is not port_num, %u", port_of_path, attr.port);
    }
  } else {
    mask |= NDV_QP_PORT;
    attr.port = port_of_path;
  }
}

ib_uverbs_qp_dest reported_path(const ndv_qp_attr& attr) {
  ib_uverbs_qp_dest vector{};
  std::memcpy(vector.dgid, attr.path.dgid, sizeof(vector.dgid));
  vector.flow_label = attr.path.flow_label;
  vector.sgid_index = attr.path.sgid_index;
  vector.hop_limit = attr.path.hop_limit;
  vector.traffic_class = attr.path.traffic_class;
  vector.sl = attr.path.sl;
  vector.static_rate = attr.path.static_rate;
  vector.dlid = attr.path.dlid;
  vector.src_path_bits = attr.path.src_path_bits;
  vector.is_global = attr.path.lacks_grh != 0 ? 0 : 1;
  vector.port_num = attr.port;
  return vector;
}

void check_caps(const ndv_qp_init& init) {
  const fabric::DeviceLimits& limits = device_limits();
  require_within("max_send_wr", init.caps.max_send_wr, limits.max_qp_wr);
  require_within("max_send_sge", init.caps.max_send_sge, limits.max_sge);
  require_within("max_inline_data", init.caps.max_inline_data, limits.max_inline_data);
  if (init.srq == nullptr) {
    require_within("max_recv_wr", init.caps.max_recv_wr, limits.max_qp_wr);
    require_within("max_recv_sge", init.caps.max_recv_sge, limits.max_sge);
  }
}

// The provider keeps to these, though its rings may hold more.
template <typename Response>
void report_caps(Response& response, const ndv_qp_caps& caps) {
  const fabric::DeviceLimits& limits = device_limits();
  response.max_send_wr = std::min<u64>(caps.max_send_wr, limits.max_qp_wr);
  response.max_recv_wr = std::min<u64>(caps.max_recv_wr, limits.max_qp_wr);
  response.max_send_sge = std::min<u64>(caps.max_send_sge, limits.max_sge);
  response.max_recv_sge = std::min<u64>(caps.max_recv_sge, limits.max_sge);
  response.max_inline_data = std::min<u64>(caps.max_inline_data, limits.max_inline_data);
}

// A value that no device takes is left to the engine, which names all that is wrong in its order.
void keep_to_lowered_limits(ndv_qp_attr& attr, u32 mask) {
  const fabric::DeviceLimits& limits = device_limits();
  const auto check = [&](u32 bit, const char* name, u64 value, u64 limit, u64 usual) {
    if ((mask & bit) != 0 && value <= usual) {
      require_within(name, value, limit);
    }
  };
  const fabric::DeviceLimits usual;
  check(NDV_QP_MAX_RD_ATOMIC, "max_rd_atomic", attr.max_rd_atomic, limits.max_qp_rd_atom,
        usual.max_qp_rd_atom);
  check(NDV_QP_MAX_DEST_RD_ATOMIC, "max_dest_rd_atomic", attr.max_dest_rd_atomic,
        limits.max_qp_rd_atom, usual.max_qp_rd_atom);
  check(NDV_QP_PATH_MTU, "path_mtu", u64{128} << std::min(attr.path_mtu, 8U), limits.active_mtu,
        usual.active_mtu);
  if (limits.atomic_cap == 0) {
    attr.access &= ~u32{NDV_ACCESS_REMOTE_ATOMIC};
  }
}

// To uverbs the LID is part of a group's name, while a RoCE device ignores it.
template <typename Request>
std::pair<fabric::Gid, u16> group_in(const Request& request) {
  return {std::to_array(request.gid), request.mlid};
}

}  // namespace

void create_qp(const Command& command) {
  auto response = command.response<ib_uverbs_create_qp_resp>();
  const auto request = command.request<ib_uverbs_create_qp>();
  require_user_qp_type(request.qp_type);
  HandleTable& objects = command.objects();
  Device& device = command.context().device();
  auto object = std::make_unique<Qp>(command.context().async_events(), request.user_handle,
                                     device.observer());
  object->device = command.context().device_index();
  const Cq& send_cq = objects.get<Cq>(request.send_cq_handle);
  const Cq& recv_cq = objects.get<Cq>(request.recv_cq_handle);
  const Srq* srq = request.is_srq != 0 ? &objects.get<Srq>(request.srq_handle) : nullptr;
  ndv_qp_init init{
      .owner = object->as_owner(),
      .type = request.qp_type,
      .send_cq = send_cq.cq,
      .recv_cq = recv_cq.cq,
      .srq = srq != nullptr ? srq->srq : nullptr,
      .caps = {request.max_send_wr, request.max_recv_wr, request.max_send_sge, request.max_recv_sge,
               request.max_inline_data},
      .signal_all = request.sq_sig_all != 0,
  };
  const Pd& pd = objects.get<Pd>(request.pd_handle);
  object->domain = pd.pd;
  const auto driver_request = command.driver_request<ndv_qp_request>();
  auto driver_response = command.driver_response<ndv_qp_response>();

  check_caps(init);
  object->counted = device.count_qp();
  ndv_qp*& qp = object->qp;
  response.qp_handle = objects.add(std::move(object), [&] {
    return ndv_qp_create(pd.pd, &init, &driver_request, &driver_response, &qp);
  });
  response.qpn = ndv_qp_number(qp);
  if (host::Observer* observer = device.observer()) {
    observer->qp_created({response.qpn, srq != nullptr ? srq->user_handle : request.user_handle,
                          send_cq.user_handle, recv_cq.user_handle});
  }
  report_caps(response, init.caps);
  command.respond(response);
  command.respond_as_driver(driver_response);
}

void modify_qp(const Command& command) {
  const auto request = command.request<ib_uverbs_modify_qp>();
  u32 mask = request.attr_mask;
  if ((mask & ~kStandardAttributes) != 0) {
    refuse(EOPNOTSUPP, "attr_mask has the unknown bits %#x", mask & ~kStandardAttributes);
  }
  const Qp& qp = command.objects().get<Qp>(request.qp_handle);
  if ((mask & NDV_QP_QKEY) != 0 && (request.qkey & kControlledQkey) != 0 &&
      !has_net_raw_capability()) {
    refuse(EPERM, "qkey %#x is a controlled one, and needs CAP_NET_RAW", request.qkey);
  }

  ndv_qp_attr attr = requested_attributes(request);
  keep_to_lowered_limits(attr, mask);
  if ((mask & NDV_QP_PATH) != 0) {
    match_ports(qp, request.dest.port_num, attr, mask);
    attr.path = resolve_path(command.context(), request.dest);
  }
  if ((mask & NDV_QP_ALT_PATH) != 0) {
    command.context().port(request.alt_port_num);
    resolve_path(command.context(), request.alt_dest);
  }
  Device& device = command.context().device();
  const bool connects = (mask & NDV_QP_PATH) != 0 && (mask & NDV_QP_DEST_QPN) != 0;
  const bool peer_exists = !connects || device.prepare_path(attr.path, attr.dest_qpn);
  // A request that has been acknowledged must be neither flushed nor waited for.
  if ((mask & NDV_QP_STATE) != 0 && (attr.state == NDV_QPS_ERR || attr.state == NDV_QPS_SQD)) {
    device.collect();
  }
  // Before the change too, since the peer's first request may come at once.
  const auto tell = [&](u32 known) {
    if (qp.observer != nullptr) {
      qp.observer->qp_modified(ndv_qp_number(qp.qp), attr, known, peer_exists);
    }
  };
  if (connects && attributes_of(qp).state == NDV_QPS_INIT) {
    tell(mask & ~NDV_QP_STATE);
  }
  require_success(ndv_qp_modify(qp.qp, &attr, mask));
  if ((mask & NDV_QP_STATE) != 0 && attr.state == NDV_QPS_RESET) {
    device.qp_was_reset(ndv_qp_number(qp.qp));
  }
  tell(mask);
}

void query_qp(const Command& command) {
  auto response = command.response<ib_uverbs_query_qp_resp>();
  const auto request = command.request<ib_uverbs_query_qp>();
  ndv_qp_attr attr{};
  ndv_qp_init init{};
  ndv_qp_query(command.objects().get<Qp>(request.qp_handle).qp, &attr, &init);

  response.dest = reported_path(attr);
  report_caps(response, init.caps);
  response.sq_sig_all = init.signal_all;
  response.qp_state = attr.state;
  response.cur_qp_state = attr.cur_state;
  response.qp_access_flags = attr.access;
  response.qkey = attr.qkey;
  response.dest_qp_num = attr.dest_qpn;
  response.rq_psn = attr.rq_psn;
  response.sq_psn = attr.sq_psn;
  response.path_mtu = attr.path_mtu;
  response.path_mig_state = attr.path_mig_state;
  response.pkey_index = attr.pkey_index;
  response.port_num = attr.port;
  response.timeout = attr.timeout;
  response.retry_cnt = attr.retry_cnt;
  response.rnr_retry = attr.rnr_retry;
  response.min_rnr_timer = attr.min_rnr_timer;
  response.max_rd_atomic = attr.max_rd_atomic;
  response.max_dest_rd_atomic = attr.max_dest_rd_atomic;
  response.sq_draining = attr.sq_draining;
  command.respond(response);
}

void destroy_qp(const Command& command) {
  auto response = command.response<ib_uverbs_destroy_qp_resp>();
  const u32 handle = command.request<ib_uverbs_destroy_qp>().qp_handle;
  require(command.objects().get<Qp>(handle).groups.empty(), EBUSY,
          "the QP is attached to a multicast group");
  response.events_reported = command.objects().destroy<Qp>(handle)->events.withdraw();
  command.respond(response);
}

void attach_mcast(const Command& command) {
  const auto request = command.request<ib_uverbs_attach_mcast>();
  Qp& qp = command.objects().get<Qp>(request.qp_handle);
  const auto [group, is_new] = qp.groups.insert(group_in(request));
  if (!is_new) {
    return;
  }
  const int result = ndv_qp_attach_group(qp.qp, request.gid);
  if (result != 0) {
    qp.groups.erase(group);
  }
  require_success(result);
}

void detach_mcast(const Command& command) {
  const auto request = command.request<ib_uverbs_detach_mcast>();
  Qp& qp = command.objects().get<Qp>(request.qp_handle);
  const auto group = qp.groups.find(group_in(request));
  require(group != qp.groups.end(), EINVAL, "the QP is not in that group");
  require_success(ndv_qp_detach_group(qp.qp, request.gid));
  qp.groups.erase(group);
}

}  // namespace ndv::uverbs

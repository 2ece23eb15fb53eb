// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/uverbs/methods.hpp"

#include <rdma/ib_user_ioctl_verbs.h>

#include <algorithm>

#include "embedded/host/call.hpp"
#include "embedded/host/planned_failures.hpp"
#include "embedded/host/user_memory.hpp"
#include "embedded/uverbs/handlers.hpp"

namespace ndv::uverbs {
namespace {

struct WriteCommand {
  u32 id;
  Handler handler;
  const char* verb;
};

constexpr WriteCommand kWriteCommands[] = {
    {IB_USER_VERBS_CMD_QUERY_DEVICE, query_device, "ibv_query_device"},
    {IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_EX_CMD_QUERY_DEVICE, query_device_ex,
     "ibv_query_device_ex"},
    {IB_USER_VERBS_CMD_QUERY_PORT, query_port, "ibv_query_port"},
    {IB_USER_VERBS_CMD_ALLOC_PD, alloc_pd, "ibv_alloc_pd"},
    {IB_USER_VERBS_CMD_DEALLOC_PD, dealloc_pd, "ibv_dealloc_pd"},
    {IB_USER_VERBS_CMD_CREATE_AH, create_ah, "ibv_create_ah"},
    {IB_USER_VERBS_CMD_DESTROY_AH, destroy_ah, "ibv_destroy_ah"},
    {IB_USER_VERBS_CMD_REG_MR, reg_mr, "ibv_reg_mr"},
    {IB_USER_VERBS_CMD_REREG_MR, rereg_mr, "ibv_rereg_mr"},
    {IB_USER_VERBS_CMD_DEREG_MR, dereg_mr, "ibv_dereg_mr"},
    {IB_USER_VERBS_CMD_ALLOC_MW, alloc_mw, "ibv_alloc_mw"},
    {IB_USER_VERBS_CMD_DEALLOC_MW, dealloc_mw, "ibv_dealloc_mw"},
    {IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL, create_comp_channel, "ibv_create_comp_channel"},
    {IB_USER_VERBS_CMD_CREATE_CQ, create_cq, "ibv_create_cq"},
    {IB_USER_VERBS_CMD_RESIZE_CQ, resize_cq, "ibv_resize_cq"},
    {IB_USER_VERBS_CMD_DESTROY_CQ, destroy_cq, "ibv_destroy_cq"},
    {IB_USER_VERBS_CMD_CREATE_QP, create_qp, "ibv_create_qp"},
    {IB_USER_VERBS_CMD_QUERY_QP, query_qp, "ibv_query_qp"},
    {IB_USER_VERBS_CMD_MODIFY_QP, modify_qp, "ibv_modify_qp"},
    {IB_USER_VERBS_CMD_DESTROY_QP, destroy_qp, "ibv_destroy_qp"},
    {IB_USER_VERBS_CMD_ATTACH_MCAST, attach_mcast, "ibv_attach_mcast"},
    {IB_USER_VERBS_CMD_DETACH_MCAST, detach_mcast, "ibv_detach_mcast"},
    {IB_USER_VERBS_CMD_CREATE_SRQ, create_srq, "ibv_create_srq"},
    {IB_USER_VERBS_CMD_MODIFY_SRQ, modify_srq, "ibv_modify_srq"},
    {IB_USER_VERBS_CMD_QUERY_SRQ, query_srq, "ibv_query_srq"},
    {IB_USER_VERBS_CMD_DESTROY_SRQ, destroy_srq, "ibv_destroy_srq"},
};

// libibverbs probes for this method with a command that has no room for its response. Any error
// but EPROTONOSUPPORT or ENOTTY keeps it from ever sending commands by write().
void invoke_write(const Command& command) {
  const u64 id = command.attributes().number(UVERBS_ATTR_WRITE_CMD, UINT32_MAX);
  require((id & ~u64{IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_CMD_COMMAND_MASK}) == 0,
          EINVAL, "the command has unknown flags");
  const auto* found = std::find_if(std::begin(kWriteCommands), std::end(kWriteCommands),
                                   [id](const WriteCommand& c) { return c.id == id; });
  if (found == std::end(kWriteCommands)) {
    refuse(EOPNOTSUPP, "the device lacks command %#llx", id);
  }
  host::Call::name([&] { return found->verb; });
  if (id == IB_USER_VERBS_CMD_QUERY_DEVICE &&
      command.attributes().output(UVERBS_ATTR_CORE_OUT).empty()) {
    throw QuietRefusal(ENOSPC, "there is no room for the response");
  }
  require_unplanned(host::planned_error(found->verb));
  found->handler(command);
}

using enum AttributeSpec::Presence;

constexpr AttributeSpec word(u16 id) {
  return {id, kMandatory, sizeof(u64), sizeof(u64)};
}

constexpr AttributeSpec kInvokeWrite[] = {
    word(UVERBS_ATTR_WRITE_CMD),       {UVERBS_ATTR_CORE_IN, kOptional, sizeof(u32)},
    {UVERBS_ATTR_CORE_OUT, kOptional}, {UVERBS_ATTR_UHW_IN, kOptional},
    {UVERBS_ATTR_UHW_OUT, kOptional},
};

constexpr AttributeSpec kGetContext[] = {
    {UVERBS_ATTR_GET_CONTEXT_NUM_COMP_VECTORS, kOptional, sizeof(u32), sizeof(u32)},
    {UVERBS_ATTR_UHW_IN, kOptional},
    {UVERBS_ATTR_UHW_OUT, kOptional},
};

constexpr AttributeSpec kAsyncEvents[] = {
    {UVERBS_ATTR_ASYNC_EVENT_ALLOC_FD_HANDLE, kMandatory, 0, 0},
};

constexpr AttributeSpec kQueryPort[] = {
    word(UVERBS_ATTR_QUERY_PORT_PORT_NUM),
    {UVERBS_ATTR_QUERY_PORT_RESP, kMandatory, sizeof(ib_uverbs_query_port_resp) + sizeof(u64)},
};

constexpr AttributeSpec kQueryGidEntry[] = {
    word(UVERBS_ATTR_QUERY_GID_ENTRY_PORT),
    word(UVERBS_ATTR_QUERY_GID_ENTRY_GID_INDEX),
    {UVERBS_ATTR_QUERY_GID_ENTRY_FLAGS, kMandatory, sizeof(u32), sizeof(u64)},
    {UVERBS_ATTR_QUERY_GID_ENTRY_RESP_ENTRY, kMandatory, sizeof(ib_uverbs_gid_entry)},
};

constexpr AttributeSpec kQueryGidTable[] = {
    word(UVERBS_ATTR_QUERY_GID_TABLE_ENTRY_SIZE),
    {UVERBS_ATTR_QUERY_GID_TABLE_FLAGS, kOptional, sizeof(u32), sizeof(u64)},
    {UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES, kMandatory},
    word(UVERBS_ATTR_QUERY_GID_TABLE_RESP_NUM_ENTRIES),
};

constexpr AttributeSpec kAdviseMr[] = {
    {UVERBS_ATTR_ADVISE_MR_PD_HANDLE, kMandatory, 0, 0},
    word(UVERBS_ATTR_ADVISE_MR_ADVICE),
    {UVERBS_ATTR_ADVISE_MR_FLAGS, kMandatory, sizeof(u32), sizeof(u64)},
    {UVERBS_ATTR_ADVISE_MR_SGE_LIST, kMandatory, sizeof(ib_uverbs_sge)},
};

constexpr AttributeSpec kDoorbell[] = {
    {NDV_ATTR_DOORBELL_QPN, kMandatory, sizeof(u32), sizeof(u32)},
};

struct Method {
  u16 object;
  u16 id;
  std::span<const AttributeSpec> attributes;
  Handler handler;
  const char* verb;
};

constexpr Method kMethods[] = {
    {UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INVOKE_WRITE, kInvokeWrite, invoke_write, "ioctl"},
    {UVERBS_OBJECT_DEVICE, UVERBS_METHOD_GET_CONTEXT, kGetContext, get_context, "ibv_open_device"},
    {UVERBS_OBJECT_ASYNC_EVENT, UVERBS_METHOD_ASYNC_EVENT_ALLOC, kAsyncEvents, open_async_events,
     "ibv_open_device"},
    {UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_PORT, kQueryPort, query_port_method,
     "ibv_query_port"},
    {UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_GID_ENTRY, kQueryGidEntry, query_gid_entry,
     "ibv_query_gid"},
    {UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_GID_TABLE, kQueryGidTable, query_gid_table,
     "ibv_query_gid_table"},
    {UVERBS_OBJECT_MR, UVERBS_METHOD_ADVISE_MR, kAdviseMr, advise_mr, "ibv_advise_mr"},
    {NDV_OBJECT_DOORBELL, NDV_METHOD_DOORBELL_RING, kDoorbell, ring_doorbell, "ibv_post_send"},
};

}  // namespace

void call_method(ib_uverbs_ioctl_hdr& header, OpenDevice& opened) {
  require(header.length <= host::page_size() &&
              header.length == sizeof(header) + header.num_attrs * sizeof(ib_uverbs_attr),
          EINVAL, "the length is not that of the attributes");
  require(header.reserved1 == 0 && header.reserved2 == 0, EPROTONOSUPPORT,
          "a reserved field is set");
  require(header.driver_id == RDMA_DRIVER_UNKNOWN, EINVAL, "the call is for another driver");
  const auto* method = std::find_if(std::begin(kMethods), std::end(kMethods), [&](const Method& m) {
    return m.object == header.object_id && m.id == header.method_id;
  });
  if (method == std::end(kMethods)) {
    refuse(EPROTONOSUPPORT, "the device lacks method %u of object %u", header.method_id,
           header.object_id);
  }
  host::Call::name([&] { return method->verb; });

  const Attributes attributes({&header.attrs[0], header.num_attrs}, method->attributes);
  method->handler(Command(attributes, opened));
}

}  // namespace ndv::uverbs

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The port, its GIDs, and the address vectors that refer to them.
#include <rdma/ib_user_ioctl_verbs.h>

#include <cstring>

#include "embedded/uverbs/handlers.hpp"
#include "embedded/uverbs/sysfs/identity.hpp"

namespace ndv::uverbs {
namespace {

constexpr u8 kMtu4096 = 5;
constexpr u8 kLinkLayerEthernet = 2;
constexpr u8 kOneVirtualLane = 1;

void require_port(u64 port) {
  require(port == sysfs::kPort, EINVAL, "no such port");
}

ib_uverbs_query_port_resp port_attributes(const Context& context, u64 number) {
  require_port(number);
  ib_uverbs_query_port_resp port{};
  port.state = sysfs::kPortActive;
  port.phys_state = sysfs::kPortLinkUp;
  port.link_layer = kLinkLayerEthernet;
  port.port_cap_flags = sysfs::kPortCapabilities;
  port.flags = IB_UVERBS_QPF_GRH_REQUIRED;
  port.max_mtu = kMtu4096;
  port.active_mtu = kMtu4096;
  port.active_width = sysfs::kPortWidth;
  port.active_speed = sysfs::kPortSpeed;
  port.max_vl_num = kOneVirtualLane;
  port.max_msg_sz = NDV_MAX_MESSAGE;
  port.gid_tbl_len = context.host().gids().slots();
  port.pkey_tbl_len = 1;
  port.qkey_viol_cntr =
      ndv_device_counter(context.host().device().engine(), NDV_COUNT_QKEY_VIOLATIONS);
  return port;
}

ib_uverbs_gid_entry gid_entry(const Context& context, u64 index) {
  const sysfs::GidTable& table = context.host().gids();
  require(index < table.slots(), EINVAL, "the GID index is outside the table");
  require(index < table.entries().size(), ENODATA, "the GID slot is empty");
  const sysfs::GidEntry& found = table.entries()[index];

  ib_uverbs_gid_entry entry{};
  std::memcpy(entry.gid, found.gid.data(), sizeof(entry.gid));
  entry.gid_index = index;
  entry.port_num = sysfs::kPort;
  entry.gid_type = IB_UVERBS_GID_TYPE_ROCE_V2;
  entry.netdev_ifindex = found.ifindex;
  return entry;
}

ib_uverbs_qp_dest as_qp_dest(const ib_uverbs_ah_attr& attr) {
  ib_uverbs_qp_dest vector{};
  std::memcpy(vector.dgid, attr.grh.dgid, sizeof(vector.dgid));
  vector.flow_label = attr.grh.flow_label;
  vector.sgid_index = attr.grh.sgid_index;
  vector.hop_limit = attr.grh.hop_limit;
  vector.traffic_class = attr.grh.traffic_class;
  vector.dlid = attr.dlid;
  vector.sl = attr.sl;
  vector.src_path_bits = attr.src_path_bits;
  vector.static_rate = attr.static_rate;
  vector.is_global = attr.is_global;
  vector.port_num = attr.port_num;
  return vector;
}

}  // namespace

void query_port(const Command& command) {
  command.response<ib_uverbs_query_port_resp>();
  const auto request = command.request<ib_uverbs_query_port>();
  command.respond(port_attributes(command.context(), request.port_num));
}

void query_port_method(const Command& command) {
  const Attributes& attributes = command.attributes();
  ib_uverbs_query_port_resp_ex response{};
  response.legacy_resp = port_attributes(
      command.context(), attributes.number(UVERBS_ATTR_QUERY_PORT_PORT_NUM, UINT8_MAX));
  attributes.write(UVERBS_ATTR_QUERY_PORT_RESP, response);
}

void query_gid_entry(const Command& command) {
  const Attributes& attributes = command.attributes();
  attributes.number(UVERBS_ATTR_QUERY_GID_ENTRY_FLAGS, 0);
  require_port(attributes.number(UVERBS_ATTR_QUERY_GID_ENTRY_PORT, UINT32_MAX));
  const u64 index = attributes.number(UVERBS_ATTR_QUERY_GID_ENTRY_GID_INDEX, UINT32_MAX);
  attributes.write(UVERBS_ATTR_QUERY_GID_ENTRY_RESP_ENTRY, gid_entry(command.context(), index));
}

void query_gid_table(const Command& command) {
  const Attributes& attributes = command.attributes();
  attributes.number(UVERBS_ATTR_QUERY_GID_TABLE_FLAGS, 0);
  const u64 entry_size = attributes.number(UVERBS_ATTR_QUERY_GID_TABLE_ENTRY_SIZE, UINT16_MAX);
  const auto entries = attributes.output(UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES);
  const u64 count = command.context().host().gids().entries().size();
  require(entry_size != 0 && entries.size() % entry_size == 0, EINVAL, "the entry size is wrong");
  require(entries.size() / entry_size >= count, EINVAL, "there is no room for every GID");

  for (u64 index = 0; index < count; ++index) {
    const ib_uverbs_gid_entry entry = gid_entry(command.context(), index);
    Attributes::copy_padded(entries.subspan(index * entry_size, entry_size),
                            std::as_bytes(std::span(&entry, 1)));
  }
  attributes.mark_written(UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES);
  attributes.write(UVERBS_ATTR_QUERY_GID_TABLE_RESP_NUM_ENTRIES, count);
}

ndv_path resolve_path(const Context& context, const ib_uverbs_qp_dest& vector) {
  require_port(vector.port_num);
  require(vector.is_global != 0, EINVAL, "a RoCE port needs a GRH");
  ndv_path path{};
  std::memcpy(path.sgid, gid_entry(context, vector.sgid_index).gid, sizeof(path.sgid));
  std::memcpy(path.dgid, vector.dgid, sizeof(path.dgid));
  path.flow_label = vector.flow_label;
  path.sgid_index = vector.sgid_index;
  path.hop_limit = vector.hop_limit;
  path.traffic_class = vector.traffic_class;
  path.sl = vector.sl;
  path.static_rate = vector.static_rate;
  // The kernel keeps neither a LID nor path bits for a RoCE port.
  return path;
}

void create_ah(const Command& command) {
  auto response = command.response<ib_uverbs_create_ah_resp>();
  const auto request = command.request<ib_uverbs_create_ah>();
  require_port(request.attr.port_num);
  const Pd& pd = command.objects().get<Pd>(request.pd_handle);
  const ndv_path path = resolve_path(command.context(), as_qp_dest(request.attr));
  auto driver_response = command.driver_response<ndv_ah_response>();

  auto object = std::make_unique<Ah>();
  ndv_ah*& ah = object->ah;
  response.ah_handle = command.objects().add(
      std::move(object), [&] { return ndv_ah_create(pd.pd, &path, true, &ah); });
  driver_response.number = ndv_ah_number(ah);
  command.respond(response);
  command.respond_as_driver(driver_response);
}

void destroy_ah(const Command& command) {
  command.objects().destroy<Ah>(command.request<ib_uverbs_destroy_ah>().ah_handle);
}

}  // namespace ndv::uverbs

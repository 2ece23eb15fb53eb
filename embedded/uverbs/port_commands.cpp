// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The port, its GIDs, and the address vectors that refer to them.
#include <arpa/inet.h>
#include <netinet/ip.h>
#include <rdma/ib_user_ioctl_verbs.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "embedded/host/support.hpp"
#include "embedded/udp/route.hpp"
#include "embedded/uverbs/handlers.hpp"
#include "engine/roce/grh.h"
#include "fabric/port_facts.hpp"

namespace ndv::uverbs {
namespace {

constexpr u8 kLinkLayerInfiniband = 1;
constexpr u8 kLinkLayerEthernet = 2;
constexpr u8 kOneVirtualLane = 1;

constexpr u8 mtu_code(unsigned bytes) {
  return std::countr_zero(bytes / 128);
}

ib_uverbs_query_port_resp port_attributes(const Context& context, u64 number) {
  const fabric::PortId id = context.port(number);
  const Device& device = context.device();
  const auto gids = device.gids();
  const fabric::PortState& state = device.is_up(id) ? fabric::kPortActive : fabric::kPortDown;
  ib_uverbs_query_port_resp port{};
  port.state = state.logical;
  port.phys_state = state.physical;
  if (device.shape().infiniband) {
    port.link_layer = kLinkLayerInfiniband;
    port.lid = id.lid();
  } else {
    port.link_layer = kLinkLayerEthernet;
    port.flags = IB_UVERBS_QPF_GRH_REQUIRED;
  }
  port.port_cap_flags = fabric::port_capabilities(device.shape());
  port.max_mtu = mtu_code(4096);
  port.active_mtu = mtu_code(device.active_mtu());
  port.active_width = fabric::kPortWidth;
  port.active_speed = fabric::kPortSpeed;
  port.max_vl_num = kOneVirtualLane;
  port.max_msg_sz = NDV_MAX_MESSAGE;
  port.gid_tbl_len = gids->slots();
  port.pkey_tbl_len = 1;
  port.qkey_viol_cntr = device.counter(NDV_COUNT_QKEY_VIOLATIONS);
  port.bad_pkey_cntr = device.counter(NDV_COUNT_PKEY_VIOLATIONS);
  return port;
}

ib_uverbs_gid_entry as_uverbs_entry(const fabric::GidEntry& found, fabric::PortId port, u64 index) {
  ib_uverbs_gid_entry entry{};
  std::memcpy(entry.gid, found.gid.data(), sizeof(entry.gid));
  entry.gid_index = index;
  entry.port_num = port.number;
  entry.gid_type = found.ifindex != 0 ? IB_UVERBS_GID_TYPE_ROCE_V2 : IB_UVERBS_GID_TYPE_IB;
  entry.netdev_ifindex = found.ifindex;
  return entry;
}

ib_uverbs_gid_entry gid_entry(const Context& context, fabric::PortId port, u64 index) {
  const auto table = context.device().gids();
  if (index >= table->slots()) {
    refuse(EINVAL, "GID index %llu is over the limit of %zu", index, table->slots() - 1);
  }
  const auto found = table->at(port, index);
  if (!found) {
    refuse(ENODATA, "GID index %llu is an empty slot", index);
  }
  return as_uverbs_entry(*found, port, index);
}

std::vector<ib_uverbs_gid_entry> gid_entries(const Context& context) {
  const auto table = context.device().gids();
  std::vector<ib_uverbs_gid_entry> entries;
  for (unsigned number = 1; number <= context.device().shape().ports; ++number) {
    for (u64 index = 0; index < table->slots(); ++index) {
      if (const auto found = table->at(context.port(number), index)) {
        entries.push_back(as_uverbs_entry(*found, context.port(number), index));
      }
    }
  }
  return entries;
}

// A LID that no port has gives a GID that none has either.
void address_by_lid(const ib_uverbs_qp_dest& vector, fabric::PortId port, ndv_path& path) {
  path.slid = port.lid();
  path.dlid = vector.dlid;
  path.src_path_bits = vector.src_path_bits;
  if (vector.is_global == 0) {
    const auto destination = fabric::PortId::with_lid(vector.dlid);
    path.lacks_grh = 1;
    std::ranges::copy(destination ? destination->gid() : fabric::Gid{}, path.dgid);
  }
}

std::array<char, INET6_ADDRSTRLEN> text_of_gid(const u8* gid) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  ::inet_ntop(AF_INET6, gid, text.data(), text.size());
  return text;
}

bool is_in_reach(const Device& device, const fabric::Gid& gid) {
  const auto port = fabric::PortId::with_gid(gid);
  return (port && device.knows(*port)) || device.gids()->is_local(gid) ||
         (device.shape().netdev.empty() && device.is_in_fabric(gid));
}

// Linux looks up the route to a unicast destination, and then waits for its neighbour to answer. A
// port without addresses has only its own GID to reach the loopback addresses from.
void follow_route(Device& device, int ifindex, ndv_path& path) {
  const fabric::Gid destination = host::gid_at(path.dgid);
  if (ndv_gid_is_ipv4(path.sgid) != ndv_gid_is_ipv4(path.dgid) &&
      !device.gids()->addresses().empty()) {
    if (host::Observer* observer = device.observer()) {
      observer->families_differ(ndv_gid_is_ipv4(path.sgid));
    }
    refuse(EINVAL, "sgid_index %u has %s, which is of another IP version than dgid %s",
           path.sgid_index, text_of_gid(path.sgid).data(), text_of_gid(path.dgid).data());
  }
  require(destination != fabric::Gid{}, ENETUNREACH, "dgid is zero");
  if (is_in_reach(device, destination)) {
    path.hop_limit = IPDEFTTL;
    return;
  }
  if (device.shape().netdev.empty()) {
    refuse(ETIMEDOUT, "nobody in the fabric has dgid %s, and there is no netdev",
           text_of_gid(path.dgid).data());
  }
  path.hop_limit = udp::hop_limit_of_route(path, ifindex);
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
  const fabric::PortId port =
      command.context().port(attributes.number(UVERBS_ATTR_QUERY_GID_ENTRY_PORT, UINT32_MAX));
  const u64 index = attributes.number(UVERBS_ATTR_QUERY_GID_ENTRY_GID_INDEX, UINT32_MAX);
  // Programs find the GIDs by asking for every slot.
  const auto table = command.context().device().gids();
  if (index < table->slots() && !table->at(port, index)) {
    throw QuietRefusal(ENODATA, "the GID slot is empty");
  }
  attributes.write(UVERBS_ATTR_QUERY_GID_ENTRY_RESP_ENTRY,
                   gid_entry(command.context(), port, index));
}

void query_gid_table(const Command& command) {
  const Attributes& attributes = command.attributes();
  attributes.number(UVERBS_ATTR_QUERY_GID_TABLE_FLAGS, 0);
  const u64 entry_size = attributes.number(UVERBS_ATTR_QUERY_GID_TABLE_ENTRY_SIZE, UINT16_MAX);
  const auto entries = attributes.output(UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES);
  const std::vector<ib_uverbs_gid_entry> found = gid_entries(command.context());
  const u64 count = found.size();
  require(entry_size != 0 && entries.size() % entry_size == 0, EINVAL, "the entry size is wrong");
  require(entries.size() / entry_size >= count, EINVAL, "there is no room for every GID");

  for (u64 index = 0; index < count; ++index) {
    Attributes::copy_padded(entries.subspan(index * entry_size, entry_size),
                            std::as_bytes(std::span(&found[index], 1)));
  }
  attributes.mark_written(UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES);
  attributes.write(UVERBS_ATTR_QUERY_GID_TABLE_RESP_NUM_ENTRIES, count);
}

ndv_path resolve_path(const Context& context, const ib_uverbs_qp_dest& vector) {
  const fabric::PortId port = context.port(vector.port_num);
  const bool infiniband = context.device().shape().infiniband;
  require(vector.is_global != 0 || infiniband, EINVAL,
          "is_global is 0, and a RoCE port needs a GRH");
  const u8 index = vector.is_global != 0 ? vector.sgid_index : 0;
  ndv_path path{};
  const ib_uverbs_gid_entry source = gid_entry(context, port, index);
  std::memcpy(path.sgid, source.gid, sizeof(path.sgid));
  std::memcpy(path.dgid, vector.dgid, sizeof(path.dgid));
  path.flow_label = vector.flow_label;
  path.sgid_index = index;
  path.hop_limit = vector.hop_limit;
  path.traffic_class = vector.traffic_class;
  path.sl = vector.sl;
  path.static_rate = vector.static_rate;
  // The kernel keeps neither a LID nor path bits for a RoCE port.
  if (infiniband) {
    address_by_lid(vector, port, path);
  } else if (!ndv_gid_is_multicast(path.dgid)) {
    follow_route(context.device(), static_cast<int>(source.netdev_ifindex), path);
  }
  return path;
}

void create_ah(const Command& command) {
  auto response = command.response<ib_uverbs_create_ah_resp>();
  const auto request = command.request<ib_uverbs_create_ah>();
  command.context().port(request.attr.port_num);
  const Pd& pd = command.objects().get<Pd>(request.pd_handle);
  const ndv_path path = resolve_path(command.context(), as_qp_dest(request.attr));
  auto driver_response = command.driver_response<ndv_ah_response>();

  auto object = std::make_unique<Ah>();
  object->domain = pd.pd;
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

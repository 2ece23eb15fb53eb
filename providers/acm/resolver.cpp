// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "providers/acm/resolver.hpp"

#include <endian.h>

#include <algorithm>
#include <bit>
#include <cstring>

namespace ndv::acm {
namespace {

using fabric::PortId;

constexpr uint8_t kExactly = UMAD_SA_SELECTOR_EXACTLY << UMAD_SA_SELECTOR_SHIFT;
// 4.096 us * 2^16, about a quarter of a second: a peer is a process, and may have to wait for a
// CPU.
constexpr uint8_t kPacketLifetime = 16;
constexpr size_t kMostEntries = ACM_MSG_DATA_LENGTH / ACM_MSG_EP_LENGTH;

// acm_msg declares its entries as an array of length zero, which C++ may not index.
acm_ep_addr_data entry_of(const acm_msg& message, size_t index) {
  acm_ep_addr_data entry{};
  if (index < kMostEntries) {
    std::memcpy(&entry, message.data + index * sizeof(entry), sizeof(entry));
  }
  return entry;
}

void append(acm_msg& message, const acm_ep_addr_data& entry) {
  std::memcpy(message.data + message.hdr.length - ACM_MSG_HDR_LENGTH, &entry, sizeof(entry));
  message.hdr.length += sizeof(entry);
}

acm_msg reply_to(const acm_msg& request, uint8_t status) {
  acm_msg reply{};
  reply.hdr = {request.hdr.version,
               static_cast<uint8_t>(request.hdr.opcode | ACM_OP_ACK),
               status,
               {},
               ACM_MSG_HDR_LENGTH,
               request.hdr.tid};
  return reply;
}

void count(Endpoint& endpoint, int counter) {
  ++endpoint.counters.at(counter);
  acm_increment_counter(counter);
}

// If the path has both a GID and a LID, they have to name the same port.
std::optional<PortId> destination_of(const ibv_path_record& path) {
  const auto gid = std::bit_cast<fabric::Gid>(path.dgid);
  const auto by_lid = PortId::with_lid(be16toh(path.dlid));
  if (gid == fabric::Gid{}) {
    return by_lid;
  }
  const auto by_gid = PortId::with_gid(gid);
  return path.dlid == 0 || by_gid == by_lid ? by_gid : std::nullopt;
}

std::optional<PortId> look_up(Endpoint& source, const Key& key) {
  if (const auto port = source.subnet().find_own(key)) {
    count(source, ACM_CNTR_ADDR_CACHE);
    return port;
  }
  count(source, ACM_CNTR_ADDR_QUERY);
  return source.subnet().find_listed(key);
}

// The ports of a fabric are all alike, so the source's MTU and rate are the path's.
ibv_path_record path_between(const Endpoint& source, PortId destination) {
  const ibv_port_attr& port = source.port.attributes;
  ibv_path_record path{};
  path.sgid = std::bit_cast<ibv_gid>(source.port.id.gid());
  path.dgid = std::bit_cast<ibv_gid>(destination.gid());
  path.slid = htobe16(port.lid);
  path.dlid = htobe16(destination.lid());
  path.reversible_numpath = IBV_PATH_RECORD_REVERSIBLE;
  path.pkey = htobe16(source.pkey);
  path.mtu = kExactly | port.active_mtu;
  path.rate = kExactly | acm_get_rate(port.active_width, port.active_speed);
  path.packetlifetime = kExactly | kPacketLifetime;
  return path;
}

acm_msg answer(Endpoint& source, const acm_msg& request, std::optional<PortId> destination,
               __be64 service_id) {
  if (!destination || !source.subnet().is_active(*destination)) {
    return refuse(source, request, ACM_STATUS_ENODATA);
  }
  acm_ep_addr_data entry{};
  entry.flags = IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_PRIMARY | IBV_PATH_FLAG_BIDIRECTIONAL;
  entry.type = ACM_EP_INFO_PATH;
  entry.info.path = path_between(source, *destination);
  entry.info.path.service_id = service_id;
  acm_msg reply = reply_to(request, ACM_STATUS_SUCCESS);
  append(reply, entry);
  return reply;
}

acm_msg complete_path(Endpoint& source, const acm_msg& request) {
  const ibv_path_record partial = entry_of(request, 0).info.path;
  return answer(source, request, destination_of(partial), partial.service_id);
}

}  // namespace

// ibacm keeps its own totals of requests and failures, so those are counted only for the endpoint.
acm_msg resolve(Endpoint& source, const acm_msg& request) {
  ++source.counters[ACM_CNTR_RESOLVE];
  if (entry_of(request, 0).type == ACM_EP_INFO_PATH) {
    count(source, ACM_CNTR_ROUTE_CACHE);
    return complete_path(source, request);
  }
  const acm_ep_addr_data destination = entry_of(request, request.hdr.dst_index);
  const auto key = key_of(destination.type, destination.info);
  if (!key) {
    return refuse(source, request, ACM_STATUS_EDESTTYPE);
  }
  acm_msg reply = answer(source, request, look_up(source, *key), 0);
  // A client that gave no source learns the one that ibacm chose.
  if (reply.hdr.status == ACM_STATUS_SUCCESS && request.hdr.src_out != 0) {
    append(reply, entry_of(request, request.hdr.src_index));
  }
  return reply;
}

acm_msg query(Endpoint& source, const acm_msg& request) {
  count(source, ACM_CNTR_ROUTE_QUERY);
  return complete_path(source, request);
}

acm_msg refuse(Endpoint& source, const acm_msg& request, uint8_t status) {
  ++source.counters[status == ACM_STATUS_ENODATA ? ACM_CNTR_NODATA : ACM_CNTR_ERROR];
  return reply_to(request, status);
}

}  // namespace ndv::acm

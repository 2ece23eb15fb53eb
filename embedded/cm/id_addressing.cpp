// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// An id's options, addresses, route and multicast groups.
#include <net/if.h>
#include <rdma/ib_user_ioctl_verbs.h>

#include <algorithm>
#include <cstring>

#include "embedded/cm/id.hpp"
#include "embedded/cm/manager.hpp"
#include "embedded/cm/query.hpp"
#include "embedded/host/device_index.hpp"
#include "embedded/udp/udp.hpp"
#include "embedded/uverbs/refusal.hpp"
#include "engine/roce/roce.h"

namespace ndv::cm {
namespace {

using uverbs::require;

constexpr uint8_t kDefaultAckTimeout = 17;  // about half a second
constexpr uint8_t kMaxAckTimeout = 31;
constexpr uint16_t kFirstMulticastLid = 0xc000;
constexpr uint8_t kExactly = 2;  // the selector of a path record's field
constexpr uint8_t kWithoutSelector = 0x3f;

template <typename Value>
Value option_value(Bytes bytes) {
  Value value;
  require(bytes.size() == sizeof(value), EINVAL, "the option has another size");
  std::memcpy(&value, bytes.data(), sizeof(value));
  return value;
}

ibv_path_record primary_path(Bytes records) {
  require(records.size() % sizeof(ibv_path_data) == 0, EINVAL, "a path record is cut short");
  for (; !records.empty(); records = records.subspan(sizeof(ibv_path_data))) {
    const auto data = option_value<ibv_path_data>(records.first(sizeof(ibv_path_data)));
    if (data.flags == kPrimaryPath) {
      return data.path;
    }
  }
  throw uverbs::Refusal(EINVAL, "no record is of a primary path for both directions");
}

Address address_of_gid(const Gid& gid) {
  return {.family = static_cast<sa_family_t>(ndv_gid_is_ipv4(gid.data()) ? AF_INET : AF_INET6),
          .gid = gid};
}

sockaddr_in6 cut_to_ipv6_size(const Address& address) {
  sockaddr_storage whole{};
  sockaddr_in6 start;
  address.store(&whole);
  std::memcpy(&start, &whole, sizeof(start));
  return start;
}

// Connecting a UDP socket looks up the route, and sends nothing. Returns an errno value.
int find_route_source(const std::string& netdev, const Address& destination, Gid& source) {
  const udp::Netdev device{netdev, static_cast<int>(::if_nametoindex(netdev.c_str()))};
  if (device.index == 0) {
    return ENODEV;
  }
  const fabric::Descriptor socket = udp::open_udp(destination.family, device);
  if (!socket) {
    return EAFNOSUPPORT;
  }
  udp::SocketAddress address(destination.gid.data(), NDV_ROCE_PORT, device.index);
  socklen_t size = address.size();
  if (::connect(socket.get(), &address.any, size) != 0 ||
      ::getsockname(socket.get(), &address.any, &size) != 0) {
    return errno;
  }
  udp::store_gid(address, source.data());
  return 0;
}

}  // namespace

void Id::set_option(uint32_t name, Bytes value) {
  switch (name) {
    case RDMA_OPTION_ID_TOS:
      traffic_class_ = option_value<uint8_t>(value);
      return;
    case RDMA_OPTION_ID_REUSEADDR: {
      const bool reusable = option_value<int>(value) != 0;
      require(state_ == State::kIdle || (reusable && state_ != State::kListening), EINVAL,
              "it is too late for this option");
      Binding changed = binding_;
      changed.reusable = reusable;
      if (is_bound_) {
        manager_.ports().bind(number_, changed);
      }
      binding_ = changed;
      return;
    }
    case RDMA_OPTION_ID_AFONLY: {
      const bool family_only = option_value<int>(value) != 0;
      require(state_ <= State::kBound, EINVAL, "it is too late for this option");
      Binding changed = binding_;
      changed.family_only = family_only;
      if (is_bound_) {
        manager_.ports().bind(number_, changed);
      }
      binding_ = changed;
      family_only_ = family_only;
      return;
    }
    case RDMA_OPTION_ID_ACK_TIMEOUT:
      require(qp_type_ == IB_UVERBS_QPT_RC, EINVAL, "only RC has a timeout");
      ack_timeout_ = option_value<uint8_t>(value);
      return;
    default:
      throw uverbs::Refusal(ENOSYS, "no such option");
  }
}

void Id::check_ip_address(const Address& address) const {
  require(!address.is_link_local() || address.scope != 0, EINVAL,
          "a link-local address needs a scope");
  const auto named = manager_.rails().named_by(address);
  require(named ? manager_.rails().is_own(*named)
                : address.is_wildcard() || manager_.device().gids()->is_local(address.gid),
          EADDRNOTAVAIL, "the address is not local");
}

// Whether an IP address is in every port's table of GIDs.
bool Id::is_shown_as_gid(const Gid& gid) const {
  const auto gids = manager_.device().gids();
  return gids->index_of(gid).value_or(gids->slots()) < gids->slots();
}

// Programs such as libfabric offer their peers every address that binds to a device.
std::optional<fabric::PortId> Id::port_with(const Address& address) const {
  const auto named = manager_.rails().named_by(address);
  if (!named && (address.is_wildcard() || address.is_loopback())) {
    return std::nullopt;
  }
  const auto port = named ? named : manager_.rails().best();
  require(port && manager_.device().is_plugged(port->device), ENODEV, "the device is unplugged");
  return port;
}

// A port's own address is reached on its rail, unless the id is bound to another.
std::optional<fabric::PortId> Id::port_towards_destination() const {
  const Rails& rails = manager_.rails();
  const auto named = has_device_ ? port_ : rails.named_by(destination_);
  return named ? rails.counterpart(*named) : rails.best();
}

fabric::PortId Id::peer_port() const {
  if (connection_ != nullptr && connection_->route().peer_port) {
    return *connection_->route().peer_port;
  }
  return manager_.rails().named_by(destination_).value_or(port_);
}

// As in Linux, the service id names the port space, and an id of RDMA_PS_IB may have any of three.
void Id::complete_gid_address(Binding& binding) const {
  constexpr uint16_t kSpaces[] = {RDMA_PS_IB, RDMA_PS_TCP, RDMA_PS_UDP};
  Address& address = binding.address;
  address.gid = address.is_loopback() ? Gid{} : address.gid;
  const auto named = manager_.rails().named_by(address);
  require(named ? manager_.rails().is_own(*named)
                : address.is_wildcard() || is_shown_as_gid(address.gid),
          ENODEV, "no port of this node has the GID");
  const auto* space = std::ranges::find_if(kSpaces, [&](uint16_t candidate) {
    return (binding.port_space == RDMA_PS_IB || binding.port_space == candidate) &&
           ((address.service ^ service_id(candidate, 0)) & address.service_mask) == 0;
  });
  require(space != std::end(kSpaces), EPROTONOSUPPORT, "the service id is of another port space");
  binding.port_space = *space;
  address.port &= address.service_mask;
  address.service = service_id(*space, 0);
  address.service_mask = UINT64_MAX;
}

void Id::bind(const Address& address) {
  require(address.family != AF_UNSPEC, EAFNOSUPPORT, "the address is not of IPv4, IPv6 or AF_IB");
  require(state_ == State::kIdle, EINVAL, "the id is bound already");
  Binding binding = binding_;
  binding.address = address;
  binding.family_only = family_only_.value_or(address.family == AF_INET);
  if (address.family == AF_IB) {
    complete_gid_address(binding);
  } else {
    check_ip_address(address);
  }
  const auto port = port_with(binding.address);
  manager_.ports().bind(number_, binding);
  binding_ = binding;
  is_bound_ = true;
  has_device_ = port.has_value();
  port_ = port.value_or(port_);
  source_ = binding.address;
  state_ = State::kBound;
}

// Returns an errno value.
int Id::choose_source() {
  const uverbs::Device& device = manager_.device();
  const auto gids = device.gids();
  Gid chosen{};
  const auto port = port_towards_destination();
  if (!port || !device.is_plugged(port->device)) {
    return ENODEV;
  }
  if (!device.is_up(*port)) {
    return ENETDOWN;
  }
  port_ = *port;
  if (destination_.family == AF_IB) {
    return choose_gids();
  }
  if (manager_.rails().named_by(destination_)) {
    chosen = Rails::address_of(port_, destination_.family);
  } else if (gids->index_of(destination_.gid)) {
    chosen = destination_.gid;
  } else if (destination_.is_loopback()) {
    chosen = Address::loopback(destination_.family).gid;
  } else if (manager_.is_on_wire(destination_) && !destination_.is_multicast()) {
    if (const int error = find_route_source(device.shape().netdev, destination_, chosen)) {
      return error;
    }
  } else if (destination_.is_multicast() || device.is_in_fabric(destination_.gid)) {
    const std::vector<fabric::GidEntry> entries = gids->addresses();
    const auto first = std::ranges::find(entries, destination_.family, [](const auto& entry) {
      return address_of_gid(entry.gid).family;
    });
    if (first == entries.end()) {
      return EADDRNOTAVAIL;
    }
    chosen = first->gid;
  } else {
    return EHOSTUNREACH;
  }
  if (source_.is_wildcard()) {
    source_.gid = chosen;
    source_.scope = source_.is_link_local() ? destination_.scope : 0;
  }
  return 0;
}

// AF_IB reaches no further than the fabric.
int Id::choose_gids() {
  if (destination_.is_loopback()) {
    destination_.gid =
        source_.is_wildcard() ? manager_.device().gids()->at(port_, 0).value().gid : source_.gid;
  }
  const bool is_named = manager_.rails().named_by(destination_).has_value();
  if (!is_named && !is_shown_as_gid(destination_.gid)) {
    return EHOSTUNREACH;
  }
  if (source_.is_wildcard()) {
    source_.gid = is_named ? port_.gid() : destination_.gid;
  }
  source_.pkey = kDefaultPkey;
  return 0;
}

void Id::resolve_address(const Address& source, Address destination) {
  require(destination.family != AF_UNSPEC, EINVAL, "the destination is not of IPv4, IPv6 or AF_IB");
  if (state_ == State::kIdle) {
    bind(source.family != AF_UNSPEC ? source : Address::wildcard(destination.family));
  }
  require(state_ == State::kBound, EINVAL, "the id cannot resolve an address in this state");
  require(source_.family == destination.family, EINVAL, "the addresses are of different families");
  if (destination.is_wildcard()) {
    destination.gid = (source_.is_wildcard() ? Address::loopback(destination.family) : source_).gid;
  }
  destination_ = destination;
  if (const int error = choose_source()) {
    destination_ = {};
    notify(EventType::kAddressError, -error, nullptr);
    return;
  }
  // A wildcard has become one address, and the port is free on the others.
  binding_.address = source_;
  manager_.ports().bind(number_, binding_);
  has_device_ = true;
  state_ = State::kAddressResolved;
  notify(EventType::kAddressResolved, 0, nullptr);
}

void Id::resolve_route() {
  require(state_ == State::kAddressResolved, EINVAL, "the address is not resolved");
  state_ = State::kRouteResolved;
  notify(EventType::kRouteResolved, 0, nullptr);
}

// A record cannot lead to another port than the addresses do. When ibacm's does, librdmacm takes
// the refusal as a sign to resolve the route.
void Id::set_path(Bytes records) {
  require(state_ == State::kAddressResolved, EINVAL, "the address is not resolved");
  const ibv_path_record record = primary_path(records);
  const ib_user_path_rec own = route().ib_route[0];
  require(std::ranges::equal(record.sgid.raw, own.sgid) &&
              std::ranges::equal(record.dgid.raw, own.dgid),
          EINVAL, "the path is not between the id's addresses");
  const auto mtu = static_cast<uint8_t>(record.mtu & kWithoutSelector);
  require(mtu != 0 && mtu <= manager_.max_mtu(), EINVAL, "the port does not have the path's MTU");
  const auto ack_timeout = static_cast<uint8_t>((record.packetlifetime & kWithoutSelector) + 1);
  given_path_ = {be32toh(record.flowlabel_hoplimit) >> 8 & kFlowLabelMask, record.tclass, kHopLimit,
                 mtu, std::min(ack_timeout, kMaxAckTimeout)};
  resolve_route();
}

Path Id::path() const {
  if (connection_ != nullptr && !is_datagram()) {
    return connection_->terms().path;
  }
  Path way = given_path_.value_or(Path{destination_.flow_label, traffic_class_, kHopLimit,
                                       manager_.max_mtu(), kDefaultAckTimeout});
  way.ack_timeout = ack_timeout_.value_or(way.ack_timeout);
  return way;
}

ib_uverbs_ah_attr Id::address_vector(const Gid& destination) const {
  const uverbs::Device& device = manager_.device();
  const Path way = path();
  ib_uverbs_ah_attr vector{};
  std::ranges::copy(destination, vector.grh.dgid);
  vector.grh.flow_label = way.flow_label;
  vector.grh.hop_limit = way.hop_limit;
  vector.grh.traffic_class = way.traffic_class;
  vector.is_global = 1;
  vector.port_num = port_.number;
  if (!device.shape().infiniband) {
    const auto gids = device.gids();
    const Gid& source = connection_ != nullptr ? connection_->route().local : source_.gid;
    // The table lists neither all of 127.0.0.0/8 nor the port's own GID, which has index 0.
    const Gid fallback = source != port_.gid() && source_.family != AF_IB && source == source_.gid
                             ? Address::loopback(source_.family).gid
                             : source;
    vector.grh.sgid_index = gids->index_of(source).value_or(gids->index_of(fallback).value_or(0));
  } else if (ndv_gid_is_multicast(destination.data())) {
    vector.dlid = kFirstMulticastLid;
  } else {
    vector.dlid = peer_port().lid();
    vector.is_global = 0;
  }
  return vector;
}

rdma_ucm_query_route_resp Id::route() const {
  // librdmacm would take a response without a device for a request that it can hand on.
  require(state_ != State::kRemoved, ENXIO, "the id's device has been removed");
  rdma_ucm_query_route_resp response{};
  response.src_addr = cut_to_ipv6_size(source_);
  response.dst_addr = cut_to_ipv6_size(destination_);
  response.ibdev_index = host::DeviceIndex::of(port_.device);
  if (!has_device_) {
    return response;
  }
  response.node_guid = htobe64(fabric::node_guid(port_.device, port_.node));
  response.port_num = port_.number;

  const bool infiniband = manager_.device().shape().infiniband;
  ib_user_path_rec& record = response.ib_route[0];
  std::ranges::copy(infiniband ? port_.gid() : source_.gid, record.sgid);
  std::ranges::copy(infiniband ? peer_port().gid() : destination_.gid, record.dgid);
  record.pkey = htobe16(kDefaultPkey);
  if (state_ >= State::kRouteResolved) {
    const Path way = path();
    response.num_paths = 1;
    record.slid = htobe16(infiniband ? port_.lid() : 0);
    record.dlid = htobe16(infiniband ? peer_port().lid() : 0);
    record.flow_label = htobe32(way.flow_label);
    record.hop_limit = way.hop_limit;
    record.traffic_class = way.traffic_class;
    record.reversible = 1;
    record.numb_path = 1;
    record.mtu_selector = record.packet_life_time_selector = kExactly;
    record.mtu = way.mtu;
    record.packet_life_time = std::max<uint8_t>(way.ack_timeout, 1) - 1;
  }
  return response;
}

// librdmacm attaches the QP, and the device then joins the group on the network.
uint32_t Id::join(const Address& group, uint64_t user) {
  require(state_ == State::kBound || state_ == State::kAddressResolved, EINVAL,
          "the id cannot join a group in this state");
  require(has_device_ && is_datagram(), EINVAL, "multicast needs a UD id with a device");
  require(group.family != AF_UNSPEC && group.is_multicast(), EINVAL, "the address is no group's");
  const uint32_t number = manager_.new_number();
  Event event = event_of(EventType::kMulticastJoin);
  event.group_count = &groups_[number];
  event.response.uid = user;
  event.response.id = number;
  event.response.param.ud.qp_num = NDV_MULTICAST_QPN;
  event.response.param.ud.qkey = qkey_;
  event.response.param.ud.ah_attr = address_vector(group.gid);
  channel_->post(event);
  return number;
}

uint32_t Id::leave(uint32_t group) {
  const uint32_t* count = &groups_.at(group);
  channel_->withdraw([count](const Event& event) { return event.group_count == count; });
  return groups_.extract(group).mapped();
}

}  // namespace ndv::cm

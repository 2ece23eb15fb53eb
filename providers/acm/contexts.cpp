// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "providers/acm/contexts.hpp"

#include <netinet/in.h>

#include <algorithm>
#include <cctype>
#include <cstring>

namespace ndv::acm {
namespace {

unsigned index_of(const acm_device& device) {
  fabric::Gid gid{0xfe, 0x80};
  std::memcpy(&gid[gid.size() - sizeof(device.dev_guid)], &device.dev_guid,
              sizeof(device.dev_guid));
  if (const auto first_port = fabric::PortId::with_gid(gid)) {
    return first_port->device;
  }
  fabric::fail(ENODEV, std::string(ibv_get_device_name(device.verbs->device)) +
                           " is not an embedded ndverbs device");
}

}  // namespace

std::optional<Key> key_of(uint16_t type, const acm_ep_info& info) {
  switch (type) {
    case ACM_EP_INFO_NAME: {
      // ibacm ignores the case of a name, and one that fills the field has no terminator.
      Key name(std::begin(info.name), std::ranges::find(info.name, 0));
      std::ranges::transform(name, name.begin(), [](uint8_t each) { return std::tolower(each); });
      return name;
    }
    case ACM_EP_INFO_ADDRESS_IP: {
      const uint8_t* ip = info.addr;
      return Key{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, ip[0], ip[1], ip[2], ip[3]};
    }
    case ACM_EP_INFO_ADDRESS_IP6:
      return Key(info.addr, info.addr + sizeof(in6_addr));
    default:
      return std::nullopt;
  }
}

std::shared_ptr<Subnet> Subnet::join() {
  static std::weak_ptr<Subnet> current;
  auto subnet = current.lock();
  if (!subnet) {
    current = subnet = std::make_shared<Subnet>();
  }
  return subnet;
}

void Subnet::add(const Key& key, fabric::PortId port) {
  book_.list(key, port);
  own_.emplace(key, port);
}

// Endpoints of one port may share an address, which the book then holds once.
void Subnet::remove(const Key& key, fabric::PortId port) {
  const decltype(own_)::value_type entry{key, port};
  own_.erase(std::ranges::find(own_, entry));
  if (std::ranges::find(own_, entry) == own_.end()) {
    book_.unlist(key, port);
  }
}

std::optional<fabric::PortId> Subnet::find_own(const Key& key) const {
  const auto entry = own_.find(key);
  return entry != own_.end() ? std::optional(entry->second) : std::nullopt;
}

bool Subnet::is_active(fabric::PortId port) const {
  return shape_.has(port) && (roster_.conditions().down_ports[port.node] & port.bit()) == 0;
}

Device::Device(const acm_device& device) : verbs(device.verbs), index(index_of(device)) {}

Port::Port(const acm_port& port, Device& device)
    : device(device), id(device.subnet->shape().port(device.index, port.port_num)) {
  refresh();
}

void Port::refresh() {
  if (const int error = ibv_query_port(device.verbs, id.number, &attributes)) {
    fabric::fail(error, "cannot query the port");
  }
}

Address::Address(const acm_address& address, Endpoint& endpoint)
    : endpoint_(endpoint), key_(key_of(address.type, address.info)) {
  if (key_) {
    endpoint_.subnet().add(*key_, endpoint_.port.id);
  }
}

Address::~Address() {
  if (key_) {
    endpoint_.subnet().remove(*key_, endpoint_.port.id);
  }
}

}  // namespace ndv::acm

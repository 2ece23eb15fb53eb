// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The four contexts that ibacm opens, each inside the one before, and closes in the reverse order.
// A port's are closed when it goes down, and opened anew when it comes up.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "fabric/address_book.hpp"
#include "fabric/nodes.hpp"
#include "fabric/roster.hpp"
#include "providers/acm/ibacm.hpp"

namespace ndv::acm {

// A name or an IP address, as the fabric's address book has it.
using Key = std::vector<uint8_t>;

// Nothing if `type` is neither a name nor an IP address.
std::optional<Key> key_of(uint16_t type, const acm_ep_info& info);

// What stands in for the subnet manager. The open devices share one.
class Subnet {
 public:
  static std::shared_ptr<Subnet> join();

  const fabric::Shape& shape() const { return shape_; }
  void add(const Key& key, fabric::PortId port);
  void remove(const Key& key, fabric::PortId port);

  // Among the addresses that this ibacm was given.
  std::optional<fabric::PortId> find_own(const Key& key) const;
  // Among those that anybody else on the fabric lists.
  std::optional<fabric::PortId> find_listed(const Key& key) const { return book_.find(key); }
  bool is_active(fabric::PortId port) const;

 private:
  const fabric::Directory directory_{fabric::default_path()};
  const fabric::Shape shape_ = place_on_node(fabric::Shape::from_environment(), directory_);
  const fabric::Roster roster_{directory_};
  fabric::AddressBook book_{directory_};
  std::multimap<Key, fabric::PortId> own_;
};

struct Device {
  // Throws unless it is an embedded ndverbs device.
  explicit Device(const acm_device& device);

  ibv_context* const verbs;
  const unsigned index;
  const std::shared_ptr<Subnet> subnet = Subnet::join();
};

struct Port {
  Port(const acm_port& port, Device& device);

  void refresh();

  Device& device;
  const fabric::PortId id;
  ibv_port_attr attributes{};
};

struct Endpoint {
  Endpoint(const acm_endpoint& endpoint, Port& port) : port(port), pkey(endpoint.pkey) {}

  Subnet& subnet() const { return *port.device.subnet; }

  Port& port;
  const uint16_t pkey;
  std::array<uint64_t, ACM_MAX_COUNTER> counters{};
};

// Listed on the fabric for as long as it lives. It copies what it needs, because ibacm moves an
// acm_address when its endpoint gets another.
class Address {
 public:
  Address(const acm_address& address, Endpoint& endpoint);
  Address(const Address&) = delete;
  Address& operator=(const Address&) = delete;
  ~Address();

  Endpoint& endpoint() const { return endpoint_; }

 private:
  Endpoint& endpoint_;
  const std::optional<Key> key_;
};

}  // namespace ndv::acm

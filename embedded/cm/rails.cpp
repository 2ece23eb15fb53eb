// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/cm/rails.hpp"

namespace ndv::cm {
namespace {

constexpr uint8_t kRailNetwork = 78;

}  // namespace

std::optional<fabric::PortId> Rails::named_by(const Address& address) const {
  const fabric::Shape& shape = device_.shape();
  if (address.family == AF_INET) {
    const fabric::PortId port = shape.port(address.ip()[2], address.ip()[3]);
    const bool is_rail = shape.devices * shape.ports > 1 && shape.has(port) &&
                         address_of(port, AF_INET) == address.gid;
    return is_rail ? std::optional(port) : std::nullopt;
  }
  // On a netdev, IPv6 addresses are the network's, and GID 0 is one of them if there are any.
  const auto port = fabric::PortId::with_gid(address.gid);
  const bool is_in_use =
      port && device_.knows(*port) &&
      (shape.netdev.empty() ||
       (address.family == AF_IB && device_.gids()->at(*port, 0).value().gid == address.gid));
  return is_in_use ? port : std::nullopt;
}

Gid Rails::address_of(fabric::PortId port, sa_family_t family) {
  const std::array<uint8_t, 4> ip{IN_LOOPBACKNET, kRailNetwork, static_cast<uint8_t>(port.device),
                                  static_cast<uint8_t>(port.number)};
  return family == AF_INET ? Address::from_ip(AF_INET, ip.data()).gid : port.gid();
}

bool Rails::works(fabric::PortId port) const {
  return device_.shape().has(port) && device_.is_plugged(port.device) && device_.is_up(port);
}

std::optional<fabric::PortId> Rails::first_working() const {
  const fabric::Shape& shape = device_.shape();
  for (unsigned device = 0; device < shape.devices; ++device) {
    for (unsigned number = 1; number <= shape.ports; ++number) {
      if (works(shape.port(device, number))) {
        return shape.port(device, number);
      }
    }
  }
  return std::nullopt;
}

std::optional<fabric::PortId> Rails::best() const {
  std::optional<fabric::PortId> port = first_working();
  for (unsigned device = 0; !port && device < device_.shape().devices; ++device) {
    if (device_.is_plugged(device)) {
      port = device_.shape().port(device, 1);
    }
  }
  return port;
}

}  // namespace ndv::cm

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Which port an address leads to.
//
// Every port has all of the machine's IP addresses, so those leave the choice open. Each port also
// has addresses of its own: its GID 0, and where there are several ports, 127.78.DEVICE.PORT.
#pragma once

#include <optional>

#include "embedded/cm/address.hpp"
#include "embedded/uverbs/device.hpp"

namespace ndv::cm {

class Rails {
 public:
  explicit Rails(const uverbs::Device& device) : device_(device) {}

  // The port, on whichever node, whose own address this is.
  std::optional<fabric::PortId> named_by(const Address& address) const;
  // The GID of the own address that `port` has in the family.
  static Gid address_of(fabric::PortId port, sa_family_t family);

  bool is_own(fabric::PortId port) const { return port.node == device_.shape().node_number; }
  // The one of this node with the same device and number.
  fabric::PortId counterpart(fabric::PortId port) const {
    return device_.shape().port(port.device, port.number);
  }
  // These are about this node's ports.
  bool works(fabric::PortId port) const;
  std::optional<fabric::PortId> first_working() const;
  // The same, or else the first that is plugged in.
  std::optional<fabric::PortId> best() const;

 private:
  const uverbs::Device& device_;
};

}  // namespace ndv::cm

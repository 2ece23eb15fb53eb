// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// This process's share of port 4791 on one netdev, for both IP versions. For one thread at a time.
#pragma once

#include <array>
#include <map>
#include <span>

#include "embedded/udp/udp.hpp"

namespace ndv::udp {

// One packet, or several that the kernel has joined. All but the last are `segment` bytes long.
struct Datagram {
  ndv_path path;  // as the sender saw it
  u16 source_port;
  u32 segment;
  std::span<const u8> bytes;
};

class Receiver {
 public:
  // `fabric_has_port` says whether another of the fabric's processes may have the port already.
  // Throws std::system_error if anybody else has it.
  Receiver(Netdev netdev, const std::function<bool()>& fabric_has_port);

  int fd() const { return socket_.get(); }
  // False if nothing waits. The bytes last until the next call.
  bool receive(Datagram& datagram);

  // These two need only exclude each other.
  void join(const fabric::Gid& group);
  void leave(const fabric::Gid& group) noexcept { groups_.erase(group); }

 private:
  fabric::Descriptor try_bind(bool shared) const;

  const Netdev netdev_;
  fabric::Descriptor socket_;
  // A socket may be in only a few groups, but hears those that any other has joined.
  std::map<fabric::Gid, fabric::Descriptor> groups_;
  std::array<u8, 65536> buffer_;
};

}  // namespace ndv::udp

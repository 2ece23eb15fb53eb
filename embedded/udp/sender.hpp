// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Sends frames as RoCEv2 packets from unprivileged sockets. Any thread may call.
//
// The CRC covers the IPv4 id, which the kernel chooses. On a socket that is not connected and may
// not fragment, it is 0 for a single packet, and counts up through a batch.
#pragma once

#include <array>

#include "embedded/udp/udp.hpp"
#include "engine/roce/roce.h"

namespace ndv::udp {

class Sender {
 public:
  Sender(Netdev netdev, ndv_device* device);

  // The packet may be held back until flush().
  // False if a page of the payload is missing.
  bool add(const ndv_frame& frame) noexcept;
  void flush() noexcept;

 private:
  static constexpr u32 kBatchBytes = 65000;
  static constexpr u32 kBatchPackets = 64;

  struct Outlet {
    fabric::Descriptor socket;
    u16 port = 0;
  };

  Outlet open(int family) const;
  const Outlet& outlet() const { return ndv_gid_is_ipv4(path_.dgid) ? v4_ : v6_; }
  bool joins_batch(const ndv_path& path, u32 size) const;
  void send_batch();
  void send_singly();
  bool send(u8* packets, u32 size, u16 segment) const;

  const Netdev netdev_;
  ndv_device* const device_;
  const Outlet v4_;
  const Outlet v6_;

  host::Lock lock_;
  bool can_batch_ = true;
  // Packets on one path, all of one size but for the last, which may be shorter.
  ndv_path path_{};
  u32 packets_ = 0;
  u32 segment_ = 0;
  u32 used_ = 0;
  std::array<u8, kBatchBytes> batch_;
};

}  // namespace ndv::udp

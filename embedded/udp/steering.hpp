// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Has the kernel deliver each packet to the process that it is for, so that one that is stopped or
// dead holds up no other.
//
// The fabric's sockets on port 4791 form a group, whose BPF program answers each packet with the
// position of a socket. The kernel tells nobody these positions, and changes them when a socket
// closes. So a probe is sent to each position in turn, and whoever receives it learns its own. Each
// process writes its position and its wishes into a shared file, and builds the program from all.
#pragma once

#include <linux/filter.h>

#include <mutex>
#include <set>
#include <span>
#include <vector>

#include "embedded/udp/udp.hpp"
#include "fabric/membership.hpp"

namespace ndv::udp {

// Any thread may call.
class Steering {
 public:
  // A packet has one key: what it is for.
  enum Kind : u32 { kBlock = 0, kMember = 1 << 16, kPort = 2 << 16 };

  // Makes this process known to the others that use the netdev, before it binds the port.
  Steering(fabric::Membership& membership, Netdev netdev);
  ~Steering() { membership_.leave(group_); }
  Steering(const Steering&) = delete;
  Steering& operator=(const Steering&) = delete;

  fabric::Group group() const { return group_; }
  bool has_company() const { return membership_.indices_in(group_).any(); }

  void start(int socket) { socket_ = socket; }
  void attract(u32 key, bool attract);

  void probe();
  // The position that a packet names, if it is a probe.
  static std::optional<u32> position_in(std::span<const u8> packet);
  void learn(u32 position);

 private:
  static constexpr u32 kUnknown = UINT32_MAX;

  // Keys beyond these go to any process, which passes them on.
  struct Record {
    u64 member;
    u32 position;
    u32 count;
    std::array<u32, 252> keys;

    bool operator==(const Record&) const = default;
  };

  void publish();
  std::vector<Record> read_records() const;
  std::vector<sock_filter> program_for(const std::vector<Record>& records) const;

  fabric::Membership& membership_;
  const Netdev netdev_;
  fabric::Gid group_{};
  fabric::Descriptor file_;
  int socket_ = -1;

  std::mutex mutex_;
  u32 position_ = kUnknown;
  std::multiset<u32> keys_;
};

}  // namespace ndv::udp

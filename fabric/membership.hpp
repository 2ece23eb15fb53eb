// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// One process's presence in a fabric: its socket, its QP numbers and its multicast groups.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "fabric/members_file.hpp"

namespace ndv::fabric {

using Group = std::span<const uint8_t, 16>;

// Any thread may call. Failures are std::system_error.
class Membership {
 public:
  // Takes a seat, and removes the sockets of dead members.
  explicit Membership(const Directory& directory);
  ~Membership();
  Membership(const Membership&) = delete;
  Membership& operator=(const Membership&) = delete;

  const Member& self() const { return self_; }
  const Directory& directory() const { return directory_; }
  // For frames.
  int listener() const { return listener_.get(); }
  Descriptor listen(Service service) const;
  // Reaches whoever has the member's seat now.
  Descriptor connect(const Member& member) const;

  // Blocks are handed out in rotation, so a dead process's numbers are the last to return. The
  // first and the last block hold special numbers, and are left out.
  uint32_t claim_block();
  bool owns(uint32_t block) const { return owned_[block].load(std::memory_order_relaxed); }
  std::optional<Member> other_owner(uint32_t block) const;

  void join(Group group);
  void leave(Group group) noexcept;
  // Groups are told apart by a hash, so a receiver must still check that it has joined.
  std::vector<Member> others_in(Group group) const;

 private:
  void take_seat();
  void sweep_sockets();
  void remove_sockets(uint32_t seat) const;

  Directory directory_;
  MembersFile file_;
  Descriptor listener_;
  Member self_{};
  std::mutex claiming_;
  std::array<std::atomic<bool>, kBlocks> owned_{};
};

}  // namespace ndv::fabric

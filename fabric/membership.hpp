// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// One process's presence in a fabric: its socket, its QP numbers and its multicast groups.
#pragma once

#include <array>
#include <atomic>
#include <bitset>
#include <cstdint>
#include <mutex>
#include <optional>
#include <span>

#include "fabric/members_file.hpp"
#include "fabric/tenancy.hpp"

namespace ndv::fabric {

using Group = std::span<const uint8_t, 16>;

// Any thread may call. Failures are std::system_error. The calls that look up other members are
// made while posting, so they allocate only to report a failure.
class Membership {
 public:
  // Takes an index, and removes the sockets of dead members.
  explicit Membership(const Directory& directory, unsigned node = 0);
  ~Membership();
  Membership(const Membership&) = delete;
  Membership& operator=(const Membership&) = delete;

  const Member& self() const { return self_; }
  const Directory& directory() const { return directory_; }
  // For frames.
  int listener() const { return listener_.get(); }
  Descriptor listen(Service service) const;
  // Reaches whoever has the member's index now.
  Descriptor connect(const Member& member) const;

  // These are about other members. A lifeline reports a hang-up once its member has gone. It is
  // empty if that has happened already, and if it cannot be had for any other reason.
  Descriptor lifeline_of(const Member& member) const;
  bool is_present(const Member& member) const;
  // Whether `ndv fault crash` has taken it, or is about to.
  bool has_crashed(const Member& member) const {
    return file_.read<uint8_t>(place::of_boot(member.node % kMaxNodes)) != member.boot;
  }

  // Whether a member cannot take new links for now.
  void declare_shortage(bool is_short);
  bool has_shortage(const Member& member) const { return member_at(member.index).is_short != 0; }

  // Blocks are handed out in rotation, so a dead process's numbers are the last to return. The
  // first and the last block hold special numbers, and are left out.
  uint32_t claim_block();
  bool owns(uint32_t block) const { return owned_[block].load(std::memory_order_relaxed); }
  std::optional<Member> other_owner(uint32_t block) const;

  void join(Group group);
  void leave(Group group) noexcept;
  // The other members that are in the group. Groups are told apart by a hash, so a receiver must
  // still check that it has joined.
  std::bitset<kMaxMembers> indices_in(Group group) const;
  // Whoever has the index, or had it last.
  Member member_at(uint32_t index) const;

 private:
  bool claim(int64_t place) const;
  void take_index();
  Descriptor make_lifeline() const;
  Descriptor lifeline_at(uint32_t index) const;
  void sweep_sockets();
  void remove_sockets(uint32_t index) const;

  Directory directory_;
  Descriptor lifeline_;  // the last to go
  Tenancy tenancy_;
  MembersFile file_;
  Descriptor listener_;
  Member self_{};
  std::mutex claiming_;
  std::array<std::atomic<bool>, kBlocks> owned_{};
};

}  // namespace ndv::fabric

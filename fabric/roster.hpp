// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A fabric as anybody may see it, member or not: who is present, and the faults that are in force.
#pragma once

#include <vector>

#include "fabric/members_file.hpp"

namespace ndv::fabric {

// They last until the fabric's last process has left.
struct Conditions {
  uint64_t life = 0;  // differs each time that the fabric gets a first process
  uint64_t delay_nanoseconds = 0;
  uint32_t drops_per_million = 0;
  uint32_t seed = 0;
  uint32_t drop_serial = 0;        // of the command that gave those two
  uint32_t dooms_connections = 0;  // there may be an entry that doomed_connection() names
  std::array<uint32_t, kMaxNodes> down_ports{};  // PortId::bit(), by node
};

// Whoever removes this entry of the directory has its attempt to connect fail. Only a process of
// `node` tries, if that is given.
std::string doomed_connection(std::optional<unsigned> node);

class Roster {
 public:
  explicit Roster(const Directory& directory) : file_(directory) {}

  // In order.
  std::vector<uint32_t> member_indices() const;
  std::vector<Member> members() const;
  // From here on the node's present members count as crashed. Returns the boot of later ones.
  uint8_t declare_crash(unsigned node);

  Conditions conditions() const;
  // The members read them again when they are told to.
  void set_conditions(const Conditions& conditions);

 private:
  MembersFile file_;
};

}  // namespace ndv::fabric

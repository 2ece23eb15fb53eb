// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A fabric as anybody may see it, member or not: who is present, and the faults that are in force.
#pragma once

#include <vector>

#include "fabric/members_file.hpp"

namespace ndv::fabric {

// They last until the fabric's last process has left.
struct Conditions {
  uint32_t down_ports = 0;  // PortId::bit()
  uint32_t drops_per_million = 0;
  uint64_t delay_nanoseconds = 0;
  uint64_t seed = 0;

  bool has_fault() const {
    return down_ports != 0 || drops_per_million != 0 || delay_nanoseconds != 0;
  }
};

class Roster {
 public:
  explicit Roster(const Directory& directory) : file_(directory) {}

  // In order.
  std::vector<uint32_t> member_indices() const;

  Conditions conditions() const;
  // The members read them again when they are told to.
  void set_conditions(const Conditions& conditions);

 private:
  MembersFile file_;
};

}  // namespace ndv::fabric

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "fabric/roster.hpp"

namespace ndv::fabric {

std::string doomed_connection(std::optional<unsigned> node) {
  return "unreachable-" + (node ? std::to_string(*node) : "any");
}

std::vector<uint32_t> Roster::member_indices() const {
  const auto claims = file_.claims_from(place::of_member(0), sizeof(Member));
  std::vector<uint32_t> indices;
  for (uint32_t index = 0; index < kMaxMembers; ++index) {
    if (claims[index]) {
      indices.push_back(index);
    }
  }
  return indices;
}

// One that is just arriving may still have its predecessor's record.
std::vector<Member> Roster::members() const {
  std::vector<Member> members;
  for (const uint32_t index : member_indices()) {
    members.push_back(file_.read<Member>(place::of_member(index)));
    members.back().index = index;
  }
  return members;
}

uint8_t Roster::declare_crash(unsigned node) {
  const uint8_t boot = file_.read<uint8_t>(place::of_boot(node)) + 1;
  file_.write(place::of_boot(node), boot);
  return boot;
}

Conditions Roster::conditions() const {
  return file_.find_claim(place::kConditions, 1) ? file_.read<Conditions>(place::kConditions)
                                                 : Conditions{};
}

void Roster::set_conditions(const Conditions& conditions) {
  file_.write(place::kConditions, conditions);
}

}  // namespace ndv::fabric

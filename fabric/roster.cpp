// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "fabric/roster.hpp"

namespace ndv::fabric {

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

Conditions Roster::conditions() const {
  return file_.find_claim(place::kConditions, 1) ? file_.read<Conditions>(place::kConditions)
                                                 : Conditions{};
}

void Roster::set_conditions(const Conditions& conditions) {
  file_.write(place::kConditions, conditions);
}

}  // namespace ndv::fabric

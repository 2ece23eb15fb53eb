// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "fabric/roster.hpp"

namespace ndv::fabric {

std::vector<uint32_t> Roster::taken_seats() const {
  const auto claims = file_.claims_from(place::of_seat(0), sizeof(Member));
  std::vector<uint32_t> seats;
  for (uint32_t seat = 0; seat < kMaxMembers; ++seat) {
    if (claims[seat]) {
      seats.push_back(seat);
    }
  }
  return seats;
}

Conditions Roster::conditions() const {
  return file_.find_claim(place::kConditions, 1) ? file_.read<Conditions>(place::kConditions)
                                                 : Conditions{};
}

void Roster::set_conditions(const Conditions& conditions) {
  file_.write(place::kConditions, conditions);
}

}  // namespace ndv::fabric

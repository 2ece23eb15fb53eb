// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "fabric/roster.hpp"

namespace ndv::fabric {

std::vector<uint32_t> Roster::taken_seats() const {
  const int64_t first = place::of_seat(0);
  std::vector<uint32_t> seats;
  for (const int64_t claim : file_.claims_in(first, place::of_seat(kMaxMembers) - first)) {
    seats.push_back((claim - first) / sizeof(Member));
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

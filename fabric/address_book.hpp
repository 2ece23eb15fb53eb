// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The IP addresses and names that a fabric answers to, and the port behind each. An entry lasts
// for as long as somebody lists it, so none is ever stale.
#pragma once

#include <optional>
#include <span>

#include "fabric/members_file.hpp"
#include "fabric/shape.hpp"

namespace ndv::fabric {

// An IP address goes by its GID, and a name by its characters.
class AddressBook {
 public:
  using Address = std::span<const uint8_t>;

  explicit AddressBook(const Directory& directory) : file_(directory.open("addresses")) {}

  void list(Address address, PortId port) { file_.share(place::of_address(address) + port.lid()); }
  void unlist(Address address, PortId port) {
    file_.release(place::of_address(address) + port.lid());
  }

  // Among what other objects have listed, in any process.
  std::optional<PortId> find(Address address) const {
    const int64_t first = place::of_address(address);
    const auto claim = file_.find_claim(first, place::kLids);
    return claim ? PortId::with_lid(*claim - first) : std::nullopt;
  }
  // The same, for a caller that must neither allocate nor fail.
  bool has(Address address) const noexcept {
    return file_.has_claim(place::of_address(address), place::kLids);
  }

 private:
  // Apart from the members, since the kernel looks through all of a file's locks for each.
  Claims file_;
};

}  // namespace ndv::fabric

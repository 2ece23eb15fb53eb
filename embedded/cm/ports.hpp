// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The port spaces that a fabric's processes share.
//
// A binding locks the addresses that it covers, as a range of one file, and for reading if it
// allows reuse. So the kernel settles races. The binding then moves to the port's entry in the
// table, if that is free, and gives up the lock. Whoever takes a lock therefore reads the entry
// afterwards.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "embedded/cm/address.hpp"
#include "embedded/cm/port_table.hpp"
#include "fabric/members_file.hpp"

namespace ndv::cm {

bool is_port_space(uint16_t port_space);

struct Binding {
  uint16_t port_space = 0;
  Address address;
  bool family_only = true;  // otherwise a wildcard covers both IPv4 and IPv6
  bool reusable = false;
};

// Refusals are thrown as uverbs::Refusal, and other failures as std::system_error.
class Ports {
 public:
  // Any number that tells this object's bindings apart.
  using Owner = uint32_t;

  // NOLINTNEXTLINE(clang-analyzer-optin.cplusplus.UninitializedObject): PortTable sets them
  Ports(const fabric::Directory& directory, uint32_t member_index)
      : file_(directory.open("ports")), table_(file_), member_index_(member_index) {}

  // Chooses a port if the binding has none. A second call changes the terms of the first.
  void bind(Owner owner, Binding& binding);
  // A listener shares its addresses with nobody.
  void listen(Owner owner, Binding& binding);
  void release(Owner owner, const Binding& binding) noexcept;

  std::optional<Owner> own_listener(uint16_t port_space, const Address& address) const;
  std::optional<uint32_t> index_of_other_listener(uint16_t port_space,
                                                  const Address& address) const;

 private:
  struct Claim {
    Owner owner;
    Range range;
    bool reusable;
    bool listening = false;
    bool in_table = false;  // and so it has no lock

    bool excludes(const Claim& other) const {
      return range.overlaps(other.range) && !(reusable && other.reusable);
    }
  };
  using Claims = std::vector<Claim>;

  static Range range_of(const Binding& binding);
  static Range whole_port(uint16_t port_space, uint16_t port);
  static Range range_at(int64_t first);
  static Range listeners_at(const Range& range);

  void choose_port(Owner owner, Binding& binding);
  Claim& own_claim(Owner owner, const Binding& binding);
  std::optional<Range> try_claim(Owner owner, const Binding& binding);
  std::optional<Range> claim_among_others(Claim& wanted, const Claims& own) const;
  std::optional<Range> entry_against(const Claim& wanted) const;
  void unlock_unclaimed(Range range, const Claims& claims) const noexcept;
  void restore_locks(const Range& range, const Claims& claims) const noexcept;
  Range listener_mark(const Range& range) const;

  const RangeLocks file_;
  const PortTable table_;
  const uint32_t member_index_;
  // By the start of the port, and then in order. The kernel merges one file's locks, so it cannot
  // tell these apart.
  std::map<int64_t, Claims> claims_;
};

}  // namespace ndv::cm

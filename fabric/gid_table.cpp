// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "fabric/gid_table.hpp"

#include <net/if.h>
#include <netinet/in.h>

#include <algorithm>
#include <bit>

namespace ndv::fabric {
namespace {

constexpr std::size_t kMinSlots = 16;
constexpr std::size_t kSpareSlots = 8;
constexpr std::size_t kMaxSlots = 256;  // an address vector holds the index in one byte
constexpr std::size_t kIpv4Offset = sizeof(in6_addr) - sizeof(in_addr);
constexpr int kLoopbackIfindex = 1;  // in every network namespace

bool is_link_local(const Gid& gid) {
  return gid[0] == 0xfe && gid[1] == 0x80;
}

}  // namespace

std::string netdev_name(int ifindex) {
  char name[IF_NAMESIZE];
  return if_indextoname(ifindex, name) != nullptr ? name : "";
}

GidTable::GidTable(const Shape& shape, NetworkState network, const GidTable* earlier)
    : infiniband_(shape.infiniband),
      has_carrier_(network.has_carrier),
      path_mtu_(network.path_mtu) {
  std::vector<GidEntry> entries = std::move(network.addresses);
  slots_.resize(earlier != nullptr
                    ? earlier->slots_.size()
                    : std::clamp(entries.size() + kSpareSlots, kMinSlots, kMaxSlots));
  const auto first = std::ranges::find_if(entries, [&](const GidEntry& entry) {
    return entry.netdev == shape.netdev && is_link_local(entry.gid);
  });
  if (first != entries.end()) {
    slots_[0] = std::move(*first);
    entries.erase(first);
  }
  place(std::move(entries), earlier);
}

void GidTable::place(std::vector<GidEntry> entries, const GidTable* earlier) {
  for (std::size_t index = 1; earlier != nullptr && index < slots_.size(); ++index) {
    if (const auto& old = earlier->slots_[index]; old && std::erase(entries, *old) != 0) {
      slots_[index] = old;
    }
  }
  for (GidEntry& entry : entries) {
    const auto free = std::find(slots_.begin() + 1, slots_.end(), std::nullopt);
    if (free != slots_.end()) {
      *free = std::move(entry);
    }
  }
}

std::optional<GidEntry> GidTable::at(PortId port, std::size_t index) const {
  if (index != 0 || slots_[0]) {
    return index < slots() ? slots_[index] : std::nullopt;
  }
  return infiniband_ ? GidEntry{port.gid(), 0, ""}
                     : GidEntry{port.gid(), kLoopbackIfindex, netdev_name(kLoopbackIfindex)};
}

std::vector<GidEntry> GidTable::addresses() const {
  std::vector<GidEntry> entries;
  for (std::size_t index = 1; index <= slots_.size(); ++index) {
    if (const auto& entry = slots_[index % slots_.size()]) {
      entries.push_back(*entry);
    }
  }
  return entries;
}

std::optional<std::size_t> GidTable::index_of(const Gid& address) const {
  const auto found = std::ranges::find_if(
      slots_, [&](const std::optional<GidEntry>& entry) { return entry && entry->gid == address; });
  return found != slots_.end() ? std::optional(found - slots_.begin()) : std::nullopt;
}

bool GidTable::is_local(const Gid& address) const {
  const auto ip = std::bit_cast<in6_addr>(address);
  return index_of(address) || (IN6_IS_ADDR_V4MAPPED(&ip) && address[kIpv4Offset] == IN_LOOPBACKNET);
}

}  // namespace ndv::fabric

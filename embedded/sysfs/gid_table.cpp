// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/sysfs/gid_table.hpp"

#include <net/if.h>
#include <netlink/cache.h>
#include <netlink/netlink.h>
#include <netlink/route/addr.h>
#include <netlink/route/link.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <memory>
#include <tuple>

#include "engine/roce/grh.h"
#include "engine/roce/roce.h"

namespace ndv::sysfs {
namespace {

constexpr std::size_t kMinSlots = 16;
constexpr std::size_t kSpareSlots = 8;
constexpr std::size_t kMaxSlots = 256;  // an address vector holds the index in one byte
constexpr int kLoopbackIfindex = 1;     // in every network namespace

using Netlink = std::unique_ptr<nl_sock, decltype(&nl_socket_free)>;

// A sandbox may forbid netlink. A port then has its own GID alone.
Netlink open_netlink() {
  Netlink socket(nl_socket_alloc(), nl_socket_free);
  if (socket && nl_connect(socket.get(), NETLINK_ROUTE) < 0) {
    socket.reset();
  }
  return socket;
}

std::string name_of(int ifindex) {
  char name[IF_NAMESIZE];
  return if_indextoname(ifindex, name) != nullptr ? name : "";
}

std::optional<GidEntry> entry_of_address(rtnl_addr* address) {
  const nl_addr* local = rtnl_addr_get_local(address);
  const int family = rtnl_addr_get_family(address);
  const int ifindex = rtnl_addr_get_ifindex(address);
  GidEntry entry{{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff}, ifindex, name_of(ifindex)};
  if (local == nullptr || (family != AF_INET && family != AF_INET6) || entry.netdev.empty()) {
    return std::nullopt;
  }
  const std::size_t length = std::min<std::size_t>(nl_addr_get_len(local), entry.gid.size());
  std::memcpy(entry.gid.data() + entry.gid.size() - length, nl_addr_get_binary_addr(local), length);
  return entry;
}

// Within a family, from the widest scope to the narrowest.
std::vector<GidEntry> local_addresses(nl_sock* socket, const std::string& first_netdev) {
  nl_cache* filled = nullptr;
  if (socket == nullptr || rtnl_addr_alloc_cache(socket, &filled) < 0) {
    return {};
  }
  const std::unique_ptr<nl_cache, decltype(&nl_cache_free)> cache(filled, nl_cache_free);
  std::multimap<std::tuple<bool, int, int>, GidEntry> ranked;
  for (nl_object* object = nl_cache_get_first(cache.get()); object != nullptr;
       object = nl_cache_get_next(object)) {
    auto* address = reinterpret_cast<rtnl_addr*>(object);
    if (const auto entry = entry_of_address(address)) {
      ranked.emplace(std::tuple(entry->netdev != first_netdev, rtnl_addr_get_family(address),
                                rtnl_addr_get_scope(address)),
                     *entry);
    }
  }
  std::vector<GidEntry> entries;
  for (auto& [rank, entry] : ranked) {
    entries.push_back(std::move(entry));
  }
  return entries;
}

bool is_link_local(const Gid& gid) {
  return gid[0] == 0xfe && gid[1] == 0x80;
}

}  // namespace

GidTable::GidTable(const fabric::Shape& shape, const GidTable* earlier)
    : infiniband_(shape.infiniband) {
  const Netlink socket = open_netlink();
  std::vector<GidEntry> entries = local_addresses(socket.get(), shape.netdev);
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

  rtnl_link* link = nullptr;
  has_carrier_ = shape.netdev.empty();
  if (!shape.netdev.empty() && socket &&
      rtnl_link_get_kernel(socket.get(), 0, shape.netdev.c_str(), &link) == 0) {
    has_carrier_ = (rtnl_link_get_flags(link) & IFF_UP) != 0 && rtnl_link_get_carrier(link) != 0;
    path_mtu_ = std::max(ndv_roce_path_mtu(rtnl_link_get_mtu(link)), 256U);
    rtnl_link_put(link);
  }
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

std::optional<GidEntry> GidTable::at(fabric::PortId port, std::size_t index) const {
  if (index != 0 || slots_[0]) {
    return index < slots() ? slots_[index] : std::nullopt;
  }
  return infiniband_ ? GidEntry{port.gid(), 0, ""}
                     : GidEntry{port.gid(), kLoopbackIfindex, name_of(kLoopbackIfindex)};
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
  constexpr u8 kLoopbackNet = 127;
  return index_of(address) ||
         (ndv_gid_is_ipv4(address.data()) && address[NDV_GID_IPV4_OFFSET] == kLoopbackNet);
}

}  // namespace ndv::sysfs

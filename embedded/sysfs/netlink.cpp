// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/sysfs/netlink.hpp"

#include <fcntl.h>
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

#include "engine/roce/roce.h"

namespace ndv::sysfs {
namespace {

using fabric::GidEntry;
using Netlink = std::unique_ptr<nl_sock, decltype(&nl_socket_free)>;

Netlink open_netlink() {
  Netlink socket(nl_socket_alloc(), nl_socket_free);
  if (socket && nl_connect(socket.get(), NETLINK_ROUTE) < 0) {
    socket.reset();
  }
  return socket;
}

std::optional<GidEntry> entry_of_address(rtnl_addr* address) {
  const nl_addr* local = rtnl_addr_get_local(address);
  const int family = rtnl_addr_get_family(address);
  const int ifindex = rtnl_addr_get_ifindex(address);
  GidEntry entry{{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff}, ifindex, fabric::netdev_name(ifindex)};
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

}  // namespace

fabric::NetworkState read_network(const fabric::Shape& shape) {
  const Netlink socket = open_netlink();
  fabric::NetworkState state{local_addresses(socket.get(), shape.netdev), shape.netdev.empty()};
  rtnl_link* link = nullptr;
  if (!shape.netdev.empty() && socket &&
      rtnl_link_get_kernel(socket.get(), 0, shape.netdev.c_str(), &link) == 0) {
    state.has_carrier =
        (rtnl_link_get_flags(link) & IFF_UP) != 0 && rtnl_link_get_carrier(link) != 0;
    state.path_mtu = std::max(ndv_roce_path_mtu(rtnl_link_get_mtu(link)), 256U);
    rtnl_link_put(link);
  }
  return state;
}

// The messages are only a signal, so the socket alone is kept.
fabric::Descriptor subscribe_to_changes() {
  const Netlink socket = open_netlink();
  if (!socket || nl_socket_add_memberships(socket.get(), RTNLGRP_LINK, RTNLGRP_IPV4_IFADDR,
                                           RTNLGRP_IPV6_IFADDR, 0) < 0) {
    return {};
  }
  return fabric::Descriptor(::fcntl(nl_socket_get_fd(socket.get()), F_DUPFD_CLOEXEC, 0));
}

}  // namespace ndv::sysfs

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/uverbs/sysfs/gid_table.hpp"

#include <endian.h>
#include <net/if.h>
#include <netlink/cache.h>
#include <netlink/netlink.h>
#include <netlink/route/addr.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <memory>
#include <optional>
#include <utility>

#include "embedded/uverbs/sysfs/identity.hpp"

namespace ndv::sysfs {
namespace {

constexpr std::size_t kMinSlots = 16;
constexpr std::size_t kMaxSlots = 256;  // an address vector holds the index in one byte
constexpr int kLoopbackIfindex = 1;     // in every network namespace

std::optional<GidEntry> entry_for(const Gid& gid, int ifindex) {
  char name[IF_NAMESIZE];
  if (if_indextoname(ifindex, name) == nullptr) {
    return std::nullopt;
  }
  return GidEntry{gid, ifindex, name};
}

GidEntry own_entry() {
  Gid gid{0xfe, 0x80};
  const std::uint64_t guid = htobe64(kNodeGuid);
  std::memcpy(&gid[sizeof(gid) - sizeof(guid)], &guid, sizeof(guid));
  return entry_for(gid, kLoopbackIfindex).value_or(GidEntry{gid, kLoopbackIfindex, "lo"});
}

std::optional<GidEntry> entry_of_address(rtnl_addr* address) {
  const nl_addr* local = rtnl_addr_get_local(address);
  const int family = rtnl_addr_get_family(address);
  if (local == nullptr || (family != AF_INET && family != AF_INET6)) {
    return std::nullopt;
  }
  Gid gid{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
  const std::size_t length = std::min<std::size_t>(nl_addr_get_len(local), gid.size());
  std::memcpy(gid.data() + gid.size() - length, nl_addr_get_binary_addr(local), length);
  return entry_for(gid, rtnl_addr_get_ifindex(address));
}

// By family, and then from the widest scope to the narrowest.
using RankedEntries = std::multimap<std::pair<int, int>, GidEntry>;

// A sandbox may forbid netlink. The device then has its own GID alone.
RankedEntries local_addresses() {
  const std::unique_ptr<nl_sock, decltype(&nl_socket_free)> socket(nl_socket_alloc(),
                                                                   nl_socket_free);
  nl_cache* filled = nullptr;
  if (!socket || nl_connect(socket.get(), NETLINK_ROUTE) < 0 ||
      rtnl_addr_alloc_cache(socket.get(), &filled) < 0) {
    return {};
  }
  const std::unique_ptr<nl_cache, decltype(&nl_cache_free)> cache(filled, nl_cache_free);

  RankedEntries ranked;
  for (nl_object* object = nl_cache_get_first(cache.get()); object != nullptr;
       object = nl_cache_get_next(object)) {
    auto* address = reinterpret_cast<rtnl_addr*>(object);
    if (auto entry = entry_of_address(address)) {
      ranked.emplace(std::pair(rtnl_addr_get_family(address), rtnl_addr_get_scope(address)),
                     std::move(*entry));
    }
  }
  return ranked;
}

}  // namespace

GidTable::GidTable() : entries_{own_entry()} {
  for (auto& [rank, entry] : local_addresses()) {
    if (entries_.size() < kMaxSlots) {
      entries_.push_back(std::move(entry));
    }
  }
}

std::size_t GidTable::slots() const {
  return std::clamp(entries_.size() + 1, kMinSlots, kMaxSlots);
}

bool GidTable::contains(const std::uint8_t* gid) const {
  return std::any_of(entries_.begin(), entries_.end(), [gid](const GidEntry& entry) {
    return std::memcmp(entry.gid.data(), gid, entry.gid.size()) == 0;
  });
}

}  // namespace ndv::sysfs

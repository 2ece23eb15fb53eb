// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/uverbs/network.hpp"

#include <fcntl.h>
#include <linux/rtnetlink.h>
#include <netlink/netlink.h>

namespace ndv::uverbs {
namespace {

// The messages are only a signal, so the socket alone is kept.
fabric::Descriptor subscribe_to_changes() {
  const std::unique_ptr<nl_sock, decltype(&nl_socket_free)> socket(nl_socket_alloc(),
                                                                   nl_socket_free);
  if (!socket || nl_connect(socket.get(), NETLINK_ROUTE) < 0 ||
      nl_socket_add_memberships(socket.get(), RTNLGRP_LINK, RTNLGRP_IPV4_IFADDR,
                                RTNLGRP_IPV6_IFADDR, 0) < 0) {
    return {};
  }
  return fabric::Descriptor(::fcntl(nl_socket_get_fd(socket.get()), F_DUPFD_CLOEXEC, 0));
}

}  // namespace

Network::Network(const fabric::Directory& directory, const fabric::Shape& shape)
    : shape_(shape), changes_(subscribe_to_changes()), book_(directory) {
  refresh();
}

std::shared_ptr<const sysfs::GidTable> Network::gids() const {
  const std::lock_guard guard(lock_);
  return gids_;
}

bool Network::is_local(const fabric::Gid& address) const {
  const std::lock_guard guard(lock_);
  return gids_->is_local(address);
}

bool Network::is_in_fabric(const fabric::Gid& address) const noexcept {
  try {
    return book_.find(address).has_value();
  } catch (const std::exception& error) {
    host::debug(error.what());
    return false;
  }
}

bool Network::refresh() {
  while (::recv(changes_.get(), nullptr, 0, MSG_DONTWAIT | MSG_TRUNC) >= 0 || errno == ENOBUFS) {
  }
  const auto earlier = gids();
  const auto now = std::make_shared<const sysfs::GidTable>(shape_, earlier.get());
  for (const sysfs::GidEntry& entry :
       earlier ? earlier->addresses() : std::vector<sysfs::GidEntry>()) {
    if (!now->index_of(entry.gid)) {
      book_.unlist(entry.gid, {});
    }
  }
  for (const sysfs::GidEntry& entry : now->addresses()) {
    book_.list(entry.gid, {});
  }
  const std::lock_guard guard(lock_);
  gids_ = now;
  return earlier && !now->has_addresses_of(*earlier);
}

}  // namespace ndv::uverbs

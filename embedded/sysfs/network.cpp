// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/sysfs/network.hpp"

#include <sys/socket.h>

#include "embedded/sysfs/netlink.hpp"

namespace ndv::sysfs {

Network::Network(const fabric::Directory& directory, const fabric::Shape& shape)
    : shape_(shape), changes_(subscribe_to_changes()), book_(directory) {
  refresh();
}

std::shared_ptr<const fabric::GidTable> Network::gids() const {
  const std::lock_guard guard(lock_);
  return gids_;
}

bool Network::is_local(const fabric::Gid& address) const {
  const std::lock_guard guard(lock_);
  return gids_->is_local(address);
}

bool Network::is_in_fabric(const fabric::Gid& address) const noexcept {
  return book_.has(address);
}

bool Network::refresh() {
  while (::recv(changes_.get(), nullptr, 0, MSG_DONTWAIT | MSG_TRUNC) >= 0 || errno == ENOBUFS) {
  }
  const auto earlier = gids();
  const auto now =
      std::make_shared<const fabric::GidTable>(shape_, read_network(shape_), earlier.get());
  for (const fabric::GidEntry& entry :
       earlier ? earlier->addresses() : std::vector<fabric::GidEntry>()) {
    if (!now->index_of(entry.gid)) {
      book_.unlist(entry.gid, shape_.port(0, 1));
    }
  }
  for (const fabric::GidEntry& entry : now->addresses()) {
    book_.list(entry.gid, shape_.port(0, 1));
  }
  const std::lock_guard guard(lock_);
  gids_ = now;
  return earlier && !now->has_addresses_of(*earlier);
}

}  // namespace ndv::sysfs

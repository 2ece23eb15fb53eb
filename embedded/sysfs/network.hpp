// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The addresses and the netdev, kept up to date. Any thread may read them.
#pragma once

#include <memory>
#include <mutex>

#include "embedded/host/support.hpp"
#include "fabric/address_book.hpp"
#include "fabric/gid_table.hpp"

namespace ndv::sysfs {

class Network {
 public:
  Network(const fabric::Directory& directory, const fabric::Shape& shape);

  std::shared_ptr<const fabric::GidTable> gids() const;
  // The engine asks these two while posting, so neither allocates.
  bool is_local(const fabric::Gid& address) const;
  // Whether another process of the fabric has the address, which may be in another namespace.
  bool is_in_fabric(const fabric::Gid& address) const noexcept;

  // Readable when it is time for refresh(). Negative where netlink is forbidden.
  int changes() const { return changes_.get(); }
  // For one thread at a time. Returns whether any GID has changed.
  bool refresh();

 private:
  const fabric::Shape& shape_;
  const fabric::Descriptor changes_;
  fabric::AddressBook book_;
  mutable host::Lock lock_;
  std::shared_ptr<const fabric::GidTable> gids_;
};

}  // namespace ndv::sysfs

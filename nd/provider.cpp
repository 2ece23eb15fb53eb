// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <ifaddrs.h>

#include "nd/objects.hpp"

namespace ndv::nd {
inline namespace v0 {
namespace {

// Its calls block. Null on a machine that has no RDMA device.
detail::CmId create_synchronous_id() {
  rdma_cm_id* id = nullptr;
  if (rdma_create_id(nullptr, &id, nullptr, RDMA_PS_TCP) == 0) {
    return detail::CmId(id);
  }
  if (errno != ENODEV && errno != ENOENT) {
    detail::fail(detail::last_error(), "cannot reach the connection manager");
  }
  return nullptr;
}

// A loopback address binds to no device. It gets one by being resolved, but only some devices have
// a route to it. Resolving a wildcard gives another address.
bool loops_back(rdma_cm_id* id, const Address& address) {
  return rdma_resolve_addr(id, nullptr, const_cast<sockaddr*>(address.native()),
                           detail::kResolveMilliseconds) == 0 &&
         Address(rdma_get_local_addr(id)).with_port(0) == address &&
         rdma_resolve_route(id, detail::kResolveMilliseconds) == 0;
}

// An id that is attached to the device and port that own the address. Null if none does.
detail::CmId owner_of(const Address& address) {
  detail::CmId id = create_synchronous_id();
  if (!id || rdma_bind_addr(id.get(), const_cast<sockaddr*>(address.native())) != 0 ||
      (id->verbs == nullptr && !loops_back(id.get(), address))) {
    return nullptr;
  }
  return id;
}

bool is_ip(const sockaddr* address) {
  return address != nullptr && (address->sa_family == AF_INET || address->sa_family == AF_INET6);
}

}  // namespace

std::vector<Address> Provider::addresses() {
  ifaddrs* first = nullptr;
  detail::check(::getifaddrs(&first), "cannot list the network addresses");
  const detail::Owned<ifaddrs, ::freeifaddrs> owned(first);
  std::vector<Address> addresses;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (is_ip(entry->ifa_addr) && owner_of(Address(entry->ifa_addr))) {
      addresses.emplace_back(entry->ifa_addr);
    }
  }
  return addresses;
}

Address Provider::address_towards(const Address& peer) {
  const std::string what = "no RDMA device reaches the address '" + peer.host() + "'";
  const detail::CmId id = create_synchronous_id();
  if (!id) {
    detail::fail(ENODEV, what);
  }
  detail::check(rdma_resolve_addr(id.get(), nullptr, const_cast<sockaddr*>(peer.native()),
                                  detail::kResolveMilliseconds),
                what.c_str());
  return Address(rdma_get_local_addr(id.get())).with_port(0);
}

// librdmacm's context is shared by the whole process, and so are its events. An adapter must not
// take another's, and therefore opens a context of its own.
Adapter Provider::open(const Address& address) {
  const Address host = address.with_port(0);
  const detail::CmId owner = owner_of(host);
  if (!owner) {
    detail::fail(ENODEV, "no RDMA device owns the address '" + host.host() + "'");
  }
  detail::Context context(
      detail::created(ibv_open_device(owner->verbs->device), "cannot open the device"));
  return detail::Handles::wrap<Adapter>(
      std::make_shared<detail::AdapterState>(std::move(context), owner->port_num, host));
}

}  // namespace v0
}  // namespace ndv::nd

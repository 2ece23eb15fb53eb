// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What the wire's sockets have in common.
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <string>

#include "embedded/host/support.hpp"
#include "engine/roce/grh.h"
#include "fabric/posix.hpp"

namespace ndv::udp {

struct Netdev {
  std::string name;
  int index;
};

inline bool set_option(const fabric::Descriptor& socket, int level, int name, int value) {
  return ::setsockopt(socket.get(), level, name, &value, sizeof(value)) == 0;
}

// Empty if the kernel lacks the family.
inline fabric::Descriptor open_udp(int family, const Netdev& netdev) {
  const int fd = ::socket(family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  if (fd < 0 && errno == EAFNOSUPPORT) {
    return {};
  }
  fabric::Descriptor socket(fd);
  if (!socket || !set_option(socket, SOL_SOCKET, SO_BINDTOIFINDEX, netdev.index)) {
    fabric::fail(errno, "cannot open a UDP socket on " + netdev.name);
  }
  return socket;
}

union SocketAddress {
  // The wildcard.
  SocketAddress(int family, u16 port)
      : v6{static_cast<sa_family_t>(family), htons(port), 0, {}, 0} {}

  SocketAddress(const u8* gid, u16 port, int scope)
      : SocketAddress(ndv_gid_is_ipv4(gid) ? AF_INET : AF_INET6, port) {
    if (any.sa_family == AF_INET) {
      std::memcpy(&v4.sin_addr, gid + NDV_GID_IPV4_OFFSET, sizeof(v4.sin_addr));
    } else {
      std::memcpy(&v6.sin6_addr, gid, sizeof(v6.sin6_addr));
      v6.sin6_scope_id = scope;
    }
  }

  socklen_t size() const { return any.sa_family == AF_INET ? sizeof(v4) : sizeof(v6); }
  u16 port() const { return ntohs(v4.sin_port); }

  sockaddr any;
  sockaddr_in v4;
  sockaddr_in6 v6;
};

inline void store_gid(const in_addr& address, u8* gid) {
  std::memset(gid, 0, NDV_GID_SIZE);
  gid[NDV_GID_IPV4_OFFSET - 2] = gid[NDV_GID_IPV4_OFFSET - 1] = 0xff;
  std::memcpy(gid + NDV_GID_IPV4_OFFSET, &address, sizeof(address));
}

inline void store_gid(const SocketAddress& address, u8* gid) {
  if (address.any.sa_family == AF_INET) {
    store_gid(address.v4.sin_addr, gid);
  } else {
    std::memcpy(gid, &address.v6.sin6_addr, NDV_GID_SIZE);
  }
}

}  // namespace ndv::udp

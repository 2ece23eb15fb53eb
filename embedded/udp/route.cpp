// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/udp/route.hpp"

#include "embedded/udp/udp.hpp"
#include "engine/roce/roce.h"

namespace ndv::udp {

// Connecting a UDP socket looks up its route. An IPv6 source may still be tentative.
u8 hop_limit_of_route(const ndv_path& path, int ifindex) {
  const SocketAddress source(path.sgid, 0, ifindex);
  const SocketAddress destination(path.dgid, NDV_ROCE_PORT, ifindex);
  const bool ipv4 = source.any.sa_family == AF_INET;
  const fabric::Descriptor socket = open_udp(source.any.sa_family, {"the path's netdev", ifindex});
  int hops = 0;
  socklen_t size = sizeof(hops);
  if (!socket || !set_option(socket, SOL_IP, IP_FREEBIND, 1) ||
      ::bind(socket.get(), &source.any, source.size()) != 0 ||
      ::connect(socket.get(), &destination.any, destination.size()) != 0 ||
      ::getsockopt(socket.get(), ipv4 ? SOL_IP : SOL_IPV6, ipv4 ? IP_TTL : IPV6_UNICAST_HOPS, &hops,
                   &size) != 0) {
    fabric::fail(errno, "cannot find a route to the destination GID");
  }
  return static_cast<u8>(hops);
}

}  // namespace ndv::udp

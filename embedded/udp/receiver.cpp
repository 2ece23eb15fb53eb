// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/udp/receiver.hpp"

#include <netinet/udp.h>

#include <chrono>

#include "engine/roce/roce.h"

namespace ndv::udp {
namespace {

constexpr int kReceiveBuffer = 8 << 20;  // the kernel cuts it down to what it allows
constexpr int kFlowInfo = 11;            // IPV6_FLOWINFO, which libc's headers lack
// A process that has just died, or another that is making the same check, holds the port briefly.
constexpr int kBindAttempts = 25;
constexpr std::chrono::milliseconds kBindPause{4};

template <typename Value>
Value value_in(const cmsghdr* control) {
  Value value;
  std::memcpy(&value, CMSG_DATA(control), sizeof(value));
  return value;
}

void read_ipv4_control(const cmsghdr* control, ndv_path& path) {
  if (control->cmsg_type == IP_PKTINFO) {
    store_gid(value_in<in_pktinfo>(control).ipi_addr, path.dgid);
  } else if (control->cmsg_type == IP_TTL) {
    path.hop_limit = value_in<int>(control);
  } else if (control->cmsg_type == IP_TOS) {
    path.traffic_class = value_in<u8>(control);
  }
}

void read_ipv6_control(const cmsghdr* control, ndv_path& path) {
  if (control->cmsg_type == IPV6_PKTINFO) {
    const in6_addr address = value_in<in6_pktinfo>(control).ipi6_addr;
    std::memcpy(path.dgid, &address, sizeof(address));
  } else if (control->cmsg_type == IPV6_HOPLIMIT) {
    path.hop_limit = value_in<int>(control);
  } else if (control->cmsg_type == kFlowInfo) {
    const u32 class_and_flow = be32toh(value_in<u32>(control));
    path.traffic_class = class_and_flow >> 20;
    path.flow_label = class_and_flow & 0xfffff;
  }
}

// Adapters and Soft-RoCE leave the UDP checksum at zero, over IPv6 too.
bool prepare_for_ipv6(const fabric::Descriptor& socket) {
  return set_option(socket, SOL_IPV6, IPV6_V6ONLY, 0) &&
         set_option(socket, SOL_IP, IP_MULTICAST_ALL, 1) &&
         set_option(socket, SOL_IPV6, IPV6_RECVPKTINFO, 1) &&
         set_option(socket, SOL_IPV6, IPV6_RECVHOPLIMIT, 1) &&
         set_option(socket, SOL_IPV6, kFlowInfo, 1) &&
         set_option(socket, SOL_UDP, UDP_NO_CHECK6_RX, 1);
}

}  // namespace

// Any socket of the same user could share the port, so the first process binds it alone once.
Receiver::Receiver(Netdev netdev, const std::function<bool()>& fabric_has_port)
    : netdev_(std::move(netdev)) {
  for (int attempt = 0; attempt < kBindAttempts; ++attempt) {
    const bool may_share = fabric_has_port() || try_bind(false);
    socket_ = may_share ? try_bind(true) : fabric::Descriptor();
    if (socket_) {
      return;
    }
    std::this_thread::sleep_for(kBindPause);
  }
  fabric::fail(EADDRINUSE,
               "UDP port 4791 on " + netdev_.name +
                   " belongs to rdma_rxe, a kernel device, another fabric or another user");
}

fabric::Descriptor Receiver::try_bind(bool shared) const {
  fabric::Descriptor socket = open_udp(AF_INET6, netdev_);
  const int family = socket ? AF_INET6 : AF_INET;
  if (!socket) {
    socket = open_udp(AF_INET, netdev_);
  }
  if ((family == AF_INET6 && !prepare_for_ipv6(socket)) ||
      !set_option(socket, SOL_IP, IP_PKTINFO, 1) || !set_option(socket, SOL_IP, IP_RECVTTL, 1) ||
      !set_option(socket, SOL_IP, IP_RECVTOS, 1) ||
      !set_option(socket, SOL_SOCKET, SO_RCVBUF, kReceiveBuffer) ||
      !set_option(socket, SOL_SOCKET, SO_REUSEPORT, shared ? 1 : 0)) {
    fabric::fail(errno, "cannot set up a UDP socket on " + netdev_.name);
  }
  // Without it, packets merely come one at a time.
  set_option(socket, SOL_UDP, UDP_GRO, 1);
  const SocketAddress address(family, NDV_ROCE_PORT);
  if (::bind(socket.get(), &address.any, address.size()) == 0) {
    return socket;
  }
  if (errno != EADDRINUSE) {
    fabric::fail(errno, "cannot bind UDP port 4791 on " + netdev_.name);
  }
  return {};
}

bool Receiver::receive(Datagram& datagram) {
  alignas(cmsghdr) std::array<char, 256> controls;
  SocketAddress source(AF_INET6, 0);
  iovec bytes{buffer_.data(), buffer_.size()};
  msghdr message{&source, sizeof(source), &bytes, 1, controls.data(), controls.size(), 0};
  const ssize_t size = ::recvmsg(socket_.get(), &message, MSG_DONTWAIT);
  if (size < 0) {
    return false;
  }
  datagram = {{}, source.port(), static_cast<u32>(size), std::span(buffer_).first(size)};
  store_gid(source, datagram.path.sgid);
  for (cmsghdr* control = CMSG_FIRSTHDR(&message); control != nullptr;
       control = CMSG_NXTHDR(&message, control)) {
    if (control->cmsg_level == SOL_IP) {
      read_ipv4_control(control, datagram.path);
    } else if (control->cmsg_level == SOL_IPV6) {
      read_ipv6_control(control, datagram.path);
    } else if (control->cmsg_level == SOL_UDP && control->cmsg_type == UDP_GRO) {
      datagram.segment = value_in<int>(control);
    }
  }
  return true;
}

void Receiver::join(const fabric::Gid& group) {
  const SocketAddress address(group.data(), 0, netdev_.index);
  const int family = address.any.sa_family;
  group_req request{static_cast<u32>(netdev_.index), {}};
  std::memcpy(&request.gr_group, &address, address.size());
  fabric::Descriptor socket = open_udp(family, netdev_);
  // Where the netdev lacks that IP version, the group still serves the fabric's own senders.
  if (socket &&
      ::setsockopt(socket.get(), family == AF_INET ? SOL_IP : SOL_IPV6, MCAST_JOIN_GROUP, &request,
                   sizeof(request)) != 0 &&
      errno != ENODEV && errno != EINVAL) {
    fabric::fail(errno, "cannot join a multicast group on " + netdev_.name);
  }
  groups_.emplace(group, std::move(socket));
}

}  // namespace ndv::udp

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/udp/sender.hpp"

#include <netinet/udp.h>

#include <algorithm>
#include <mutex>

#include "engine/roce/icrc.h"

namespace ndv::udp {
namespace {

constexpr int kSendBuffer = 4 << 20;  // the kernel cuts it down to what it allows
// A full socket holds the sender back for this long, and then loses the packet.
constexpr timeval kLongestWait{0, 5000};
constexpr int kIpv6FlowInfo = 11;  // libc's headers lack it

class Controls {
 public:
  template <typename Value>
  void add(int level, int type, const Value& value) {
    auto* header = reinterpret_cast<cmsghdr*>(&bytes_[used_]);
    header->cmsg_level = level;
    header->cmsg_type = type;
    header->cmsg_len = CMSG_LEN(sizeof(value));
    std::memcpy(CMSG_DATA(header), &value, sizeof(value));
    used_ += CMSG_SPACE(sizeof(value));
  }

  void attach_to(msghdr& message) {
    message.msg_control = bytes_.data();
    message.msg_controllen = used_;
  }

 private:
  alignas(cmsghdr) std::array<char, 5 * CMSG_SPACE(sizeof(in6_pktinfo))> bytes_{};
  size_t used_ = 0;
};

// A unicast packet gets the hop limit of its route from the kernel.
Controls controls_for(const ndv_path& path, int ifindex) {
  const SocketAddress source(path.sgid, 0, ifindex);
  const bool ipv4 = source.any.sa_family == AF_INET;
  Controls controls;
  if (ndv_gid_is_multicast(path.dgid)) {
    controls.add(ipv4 ? SOL_IP : SOL_IPV6, ipv4 ? IP_TTL : IPV6_HOPLIMIT,
                 std::max<int>(path.hop_limit, 1));
  }
  if (ipv4) {
    controls.add(SOL_IP, IP_PKTINFO, in_pktinfo{ifindex, source.v4.sin_addr, {}});
    controls.add(SOL_IP, IP_TOS, int{path.traffic_class});
  } else {
    controls.add(SOL_IPV6, IPV6_PKTINFO,
                 in6_pktinfo{source.v6.sin6_addr, static_cast<unsigned>(ifindex)});
    controls.add(SOL_IPV6, IPV6_TCLASS, int{path.traffic_class});
    controls.add(SOL_IPV6, kIpv6FlowInfo, htobe32(path.flow_label & 0xfffff));
  }
  return controls;
}

}  // namespace

Sender::Sender(Netdev netdev, ndv_device* device)
    : netdev_(std::move(netdev)), device_(device), v4_(open(AF_INET)), v6_(open(AF_INET6)) {}

// This fabric's own members of a group get their copies through shared memory.
Sender::Outlet Sender::open(int family) const {
  fabric::Descriptor socket = open_udp(family, netdev_);
  if (!socket) {
    return {};
  }
  const bool ready = family == AF_INET
                         ? set_option(socket, SOL_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO) &&
                               set_option(socket, SOL_IP, IP_MULTICAST_LOOP, 0)
                         : set_option(socket, SOL_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_DO) &&
                               set_option(socket, SOL_IPV6, IPV6_MULTICAST_LOOP, 0);
  SocketAddress address(family, 0);
  socklen_t size = address.size();
  if (!ready || !set_option(socket, SOL_SOCKET, SO_SNDBUF, kSendBuffer) ||
      ::setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &kLongestWait, sizeof(timeval)) != 0 ||
      ::bind(socket.get(), &address.any, size) != 0 ||
      ::getsockname(socket.get(), &address.any, &size) != 0) {
    fabric::fail(errno, "cannot set up a UDP socket on " + netdev_.name);
  }
  return {std::move(socket), address.port()};
}

bool Sender::joins_batch(const ndv_path& path, u32 size) const {
  return can_batch_ && packets_ < kBatchPackets && used_ + size <= kBatchBytes &&
         size <= segment_ && used_ == packets_ * segment_ &&
         std::memcmp(&path, &path_, sizeof(path_)) == 0;
}

bool Sender::add(const ndv_frame& frame) noexcept {
  if (ndv_gid_is_ipv4(frame.path->sgid) != ndv_gid_is_ipv4(frame.path->dgid)) {
    ndv_link_dropped(device_, frame.header.src_qpn,
                     "the source GID cannot reach the destination's IP version");
    return true;
  }
  const u32 size = ndv_roce_size(&frame);
  const ndv_path path = ndv_roce_path(&frame);
  const std::lock_guard guard(lock_);
  if (!joins_batch(path, size)) {
    send_batch();
    path_ = path;
    segment_ = size;
  }
  const ndv_envelope envelope{outlet().port, static_cast<u16>(packets_), false, false};
  if (!ndv_roce_encode(device_, &frame, &envelope, &batch_[used_])) {
    return false;
  }
  ++packets_;
  used_ += size;
  return true;
}

void Sender::flush() noexcept {
  const std::lock_guard guard(lock_);
  send_batch();
}

void Sender::send_batch() {
  if (packets_ != 0 && !send(batch_.data(), used_, packets_ > 1 ? segment_ : 0)) {
    // Some kernels segment only for a netdev that computes checksums.
    if (packets_ > 1 && errno == EIO) {
      can_batch_ = false;
      send_singly();
    } else {
      ndv_link_dropped(device_, 0, ::strerrordesc_np(errno));
    }
  }
  packets_ = 0;
  segment_ = 0;
  used_ = 0;
}

void Sender::send_singly() {
  const ndv_envelope envelope{outlet().port, 0, false, false};
  for (u32 offset = 0; offset < used_; offset += segment_) {
    const u32 size = std::min(segment_, used_ - offset);
    ndv_icrc_append(&path_, &envelope, &batch_[offset], size);
    if (!send(&batch_[offset], size, 0)) {
      ndv_link_dropped(device_, 0, ::strerrordesc_np(errno));
    }
  }
}

bool Sender::send(u8* packets, u32 size, u16 segment) const {
  SocketAddress destination(path_.dgid, NDV_ROCE_PORT, netdev_.index);
  iovec bytes{packets, size};
  msghdr message{&destination, destination.size(), &bytes, 1, nullptr, 0, 0};
  Controls controls = controls_for(path_, netdev_.index);
  if (segment != 0) {
    controls.add(SOL_UDP, UDP_SEGMENT, segment);
  }
  controls.attach_to(message);
  const host::Uncancellable uncancellable;
  return ::sendmsg(outlet().socket.get(), &message, 0) >= 0;
}

}  // namespace ndv::udp

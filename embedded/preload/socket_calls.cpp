// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The calls on sockets. Those of RDMA netlink go to the stand-in, which hides the host's devices.
#include <linux/netlink.h>
#include <sys/socket.h>

#include "embedded/preload/loader.hpp"
#include "embedded/preload/tree.hpp"

namespace ndv::preload {
namespace {

ssize_t send_buffer(const StandIn& stand_in, int fd, const void* buffer, size_t size,
                    const sockaddr* address, socklen_t length) {
  iovec part{const_cast<void*>(buffer), size};
  const msghdr message{const_cast<sockaddr*>(address), length, &part, 1, nullptr, 0, 0};
  return to_libc<ssize_t>(stand_in.netlink.send(fd, message));
}

ssize_t receive_buffer(const StandIn& stand_in, int fd, void* buffer, size_t size, int flags,
                       sockaddr* address, socklen_t* length) {
  iovec part{buffer, size};
  msghdr message{address, length != nullptr ? *length : 0, &part, 1, nullptr, 0, 0};
  const long result = stand_in.netlink.receive(fd, message, flags);
  if (result >= 0 && length != nullptr) {
    *length = message.msg_namelen;
  }
  return to_libc<ssize_t>(result);
}

// These change nothing here: no event is ever sent, and an error has no text and no copy of the
// request.
bool is_idle_option(int name) {
  return name == NETLINK_ADD_MEMBERSHIP || name == NETLINK_DROP_MEMBERSHIP ||
         name == NETLINK_CAP_ACK || name == NETLINK_EXT_ACK || name == NETLINK_NO_ENOBUFS;
}

}  // namespace
}  // namespace ndv::preload

using ndv::preload::failure;
using ndv::preload::owner_of;
using ndv::preload::receive_buffer;
using ndv::preload::send_buffer;
using ndv::preload::to_libc;

NDV_INTERCEPT int socket(int domain, int type, int protocol) noexcept {
  if (domain != AF_NETLINK || protocol != NETLINK_RDMA || !ndv::preload::has_tree()) {
    return NDV_NEXT(socket)(domain, type, protocol);
  }
  const ndv::StandIn* stand_in = ndv::preload::needed_stand_in();
  return stand_in != nullptr ? to_libc(stand_in->netlink.open(type)) : failure(EPROTONOSUPPORT);
}

NDV_INTERCEPT int bind(int fd, const sockaddr* address, socklen_t length) noexcept {
  const ndv::StandIn* stand_in = owner_of(fd);
  return stand_in != nullptr ? to_libc(stand_in->netlink.bind(fd, address, length))
                             : NDV_NEXT(bind)(fd, address, length);
}

NDV_INTERCEPT int getsockname(int fd, sockaddr* address, socklen_t* length) noexcept {
  const ndv::StandIn* stand_in = owner_of(fd);
  return stand_in != nullptr ? to_libc(stand_in->netlink.name(fd, address, length))
                             : NDV_NEXT(getsockname)(fd, address, length);
}

// Options that every socket knows, such as SO_RCVTIMEO, act on the real descriptor.
NDV_INTERCEPT int setsockopt(int fd, int level, int name, const void* value,
                             socklen_t length) noexcept {
  if (level == SOL_NETLINK && owner_of(fd) != nullptr) {
    return ndv::preload::is_idle_option(name) ? 0 : failure(ENOPROTOOPT);
  }
  return NDV_NEXT(setsockopt)(fd, level, name, value, length);
}

NDV_INTERCEPT ssize_t send(int fd, const void* buffer, size_t size, int flags) {
  const ndv::StandIn* stand_in = owner_of(fd);
  return stand_in != nullptr ? send_buffer(*stand_in, fd, buffer, size, nullptr, 0)
                             : NDV_NEXT(send)(fd, buffer, size, flags);
}

NDV_INTERCEPT ssize_t sendto(int fd, const void* buffer, size_t size, int flags,
                             const sockaddr* address, socklen_t length) {
  const ndv::StandIn* stand_in = owner_of(fd);
  return stand_in != nullptr ? send_buffer(*stand_in, fd, buffer, size, address, length)
                             : NDV_NEXT(sendto)(fd, buffer, size, flags, address, length);
}

NDV_INTERCEPT ssize_t sendmsg(int fd, const msghdr* message, int flags) {
  const ndv::StandIn* stand_in = message != nullptr ? owner_of(fd) : nullptr;
  return stand_in != nullptr ? to_libc<ssize_t>(stand_in->netlink.send(fd, *message))
                             : NDV_NEXT(sendmsg)(fd, message, flags);
}

NDV_INTERCEPT ssize_t recv(int fd, void* buffer, size_t size, int flags) {
  const ndv::StandIn* stand_in = owner_of(fd);
  return stand_in != nullptr ? receive_buffer(*stand_in, fd, buffer, size, flags, nullptr, nullptr)
                             : NDV_NEXT(recv)(fd, buffer, size, flags);
}

NDV_INTERCEPT ssize_t recvfrom(int fd, void* buffer, size_t size, int flags, sockaddr* address,
                               socklen_t* length) {
  const ndv::StandIn* stand_in = owner_of(fd);
  return stand_in != nullptr ? receive_buffer(*stand_in, fd, buffer, size, flags, address, length)
                             : NDV_NEXT(recvfrom)(fd, buffer, size, flags, address, length);
}

NDV_INTERCEPT ssize_t recvmsg(int fd, msghdr* message, int flags) {
  const ndv::StandIn* stand_in = message != nullptr ? owner_of(fd) : nullptr;
  return stand_in != nullptr ? to_libc<ssize_t>(stand_in->netlink.receive(fd, *message, flags))
                             : NDV_NEXT(recvmsg)(fd, message, flags);
}

NDV_INTERCEPT ssize_t __recv_chk(int fd, void* buffer, size_t size, size_t room, int flags) {
  return size <= room && owner_of(fd) != nullptr
             ? recv(fd, buffer, size, flags)
             : NDV_NEXT(__recv_chk)(fd, buffer, size, room, flags);
}

NDV_INTERCEPT ssize_t __recvfrom_chk(int fd, void* buffer, size_t size, size_t room, int flags,
                                     sockaddr* address, socklen_t* length) {
  return size <= room && owner_of(fd) != nullptr
             ? recvfrom(fd, buffer, size, flags, address, length)
             : NDV_NEXT(__recvfrom_chk)(fd, buffer, size, room, flags, address, length);
}

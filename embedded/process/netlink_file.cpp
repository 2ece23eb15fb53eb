// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/process/netlink_file.hpp"

#include <fcntl.h>
#include <linux/netlink.h>

#include <algorithm>
#include <cstring>

#include "embedded/host/support.hpp"
#include "embedded/uverbs/descriptors.hpp"

namespace ndv {
namespace {

using uverbs::require;

// These stand for the socket's two buffers.
constexpr std::size_t kLongestDatagram = 1 << 16;
constexpr std::size_t kMostUnreadAnswers = 4096;

sockaddr_nl netlink_address(const void* address, socklen_t length) {
  sockaddr_nl name{};
  require(length >= sizeof(name), EINVAL, "the address is too short");
  require(address != nullptr, EFAULT, "there is no address");
  std::memcpy(&name, address, sizeof(name));
  require(name.nl_family == AF_NETLINK, EINVAL, "the address is of another family");
  return name;
}

void give_address(const sockaddr_nl& name, void* address, socklen_t& length) {
  std::memcpy(address, &name, std::min<std::size_t>(length, sizeof(name)));
  length = sizeof(name);
}

}  // namespace

int NetlinkFile::open(int type) {
  const int kind = type & ~(SOCK_CLOEXEC | SOCK_NONBLOCK);
  require(kind == SOCK_RAW || kind == SOCK_DGRAM, ESOCKTNOSUPPORT, "netlink carries datagrams");
  const auto file = std::make_shared<NetlinkFile>();
  const int fd = file->readiness_.open();
  ::fcntl(fd, F_SETFL, (type & SOCK_NONBLOCK) != 0 ? O_NONBLOCK : 0);
  return uverbs::descriptors::install(fd, file);
}

// Sockets cannot reach each other, so their ids need not differ.
void NetlinkFile::bind(const sockaddr* address, socklen_t length) {
  const sockaddr_nl wanted = netlink_address(address, length);
  const std::lock_guard lock(mutex_);
  require(port_id_ == 0 || port_id_ == wanted.nl_pid, EINVAL, "the socket is bound already");
  port_id_ = wanted.nl_pid != 0 ? wanted.nl_pid : ::getpid();
  groups_ = wanted.nl_groups;
}

void NetlinkFile::name(sockaddr* address, socklen_t* length) {
  require(address != nullptr && length != nullptr, EFAULT, "there is no room for the address");
  const std::lock_guard lock(mutex_);
  give_address({AF_NETLINK, 0, port_id_, groups_}, address, *length);
}

std::size_t NetlinkFile::send(const msghdr& message) {
  if (message.msg_name != nullptr && message.msg_namelen != 0) {
    require(netlink_address(message.msg_name, message.msg_namelen).nl_pid == 0, ECONNREFUSED,
            "only the kernel can be addressed");
  }
  std::vector<std::byte> datagram;
  for (const iovec& part : std::span(message.msg_iov, message.msg_iovlen)) {
    require(part.iov_len <= kLongestDatagram - datagram.size(), EMSGSIZE,
            "the datagram is too long");
    require(part.iov_base != nullptr || part.iov_len == 0, EFAULT, "there is no request");
    const auto* bytes = static_cast<const std::byte*>(part.iov_base);
    datagram.insert(datagram.end(), bytes, bytes + part.iov_len);
  }
  write(datagram);
  return datagram.size();
}

// Answering may wait for other processes, and meanwhile earlier answers can be read.
bool NetlinkFile::write(std::span<const std::byte> datagram) {
  require(datagram.size() <= kLongestDatagram, EMSGSIZE, "the datagram is too long");
  std::unique_lock lock(mutex_);
  require(answers_.size() < kMostUnreadAnswers, ENOBUFS, "too many answers are unread");
  const uint32_t port_id = port_id_ = port_id_ != 0 ? port_id_ : ::getpid();
  lock.unlock();
  sysfs::Datagrams answers = sysfs::answer_rdma_netlink(datagram, port_id);
  lock.lock();
  if (!answers.empty()) {
    answers_.splice(answers_.end(), answers);
    readiness_.raise();
  }
  return true;
}

std::optional<long> NetlinkFile::take_answer(msghdr& message, int flags) {
  const host::Uncancellable uncancellable;
  const std::lock_guard lock(mutex_);
  if (answers_.empty()) {
    // A write that was not intercepted would keep it readable.
    readiness_.clear();
    return std::nullopt;
  }
  const std::size_t length = answers_.front().size();
  std::span<const std::byte> rest = answers_.front();
  for (const iovec& part : std::span(message.msg_iov, message.msg_iovlen)) {
    const std::size_t size = std::min(part.iov_len, rest.size());
    if (part.iov_base == nullptr && size != 0) {
      return -EFAULT;
    }
    std::copy_n(rest.begin(), size, static_cast<std::byte*>(part.iov_base));
    rest = rest.subspan(size);
  }
  if (message.msg_name != nullptr) {
    give_address({AF_NETLINK, 0, 0, 0}, message.msg_name, message.msg_namelen);
  }
  message.msg_controllen = 0;
  message.msg_flags = rest.empty() ? 0 : MSG_TRUNC;
  if ((flags & MSG_PEEK) == 0) {
    answers_.pop_front();
  }
  if (answers_.empty()) {
    readiness_.clear();
  }
  return (flags & MSG_TRUNC) != 0 ? length : length - rest.size();
}

long NetlinkFile::receive(msghdr& message, int flags) {
  for (;;) {
    if (const auto length = take_answer(message, flags)) {
      return *length;
    }
    if (const long error = (flags & MSG_DONTWAIT) != 0 ? -EAGAIN : readiness_.wait()) {
      return error;
    }
  }
}

long NetlinkFile::read(void* buffer, std::size_t size) {
  iovec part{buffer, size};
  msghdr message{nullptr, 0, &part, 1, nullptr, 0, 0};
  return receive(message, 0);
}

}  // namespace ndv

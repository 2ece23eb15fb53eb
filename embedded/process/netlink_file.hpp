// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A socket of RDMA netlink. A request is answered while it is sent, and the answers wait here.
#pragma once

#include <mutex>
#include <optional>

#include "embedded/sysfs/nldev.hpp"
#include "embedded/uverbs/file.hpp"
#include "embedded/uverbs/readiness.hpp"

namespace ndv {

// The calls are those of SocketCalls, and throw uverbs::Refusal.
class NetlinkFile final : public uverbs::File {
 public:
  static int open(int type);

  void bind(const sockaddr* address, socklen_t length);
  void name(sockaddr* address, socklen_t* length);
  std::size_t send(const msghdr& message);
  // A cancellation point. Returns a length or a negative errno value.
  long receive(msghdr& message, int flags);

 private:
  long read(void* buffer, std::size_t size) override;
  bool write(std::span<const std::byte> datagram) override;
  std::optional<long> take_answer(msghdr& message, int flags);

  std::mutex mutex_;
  uint32_t port_id_ = 0;  // until it is bound
  uint32_t groups_ = 0;
  sysfs::Datagrams answers_;
  uverbs::Readiness readiness_;
};

}  // namespace ndv

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <ndverbs/nd/error.hpp>
#include <string>
#include <string_view>

namespace ndv::nd {
inline namespace v0 {

// An IPv4 or IPv6 address, with a port.
class NDV_ND_API Address {
 public:
  Address() = default;
  explicit Address(const sockaddr* address);
  // Takes "192.0.2.1" or "fe80::1%eth0". Host names are not looked up.
  explicit Address(std::string_view host, uint16_t port = 0);

  std::string host() const;
  uint16_t port() const noexcept;
  Address with_port(uint16_t port) const noexcept;
  const sockaddr* native() const noexcept { return reinterpret_cast<const sockaddr*>(&storage_); }

  bool operator==(const Address& other) const noexcept;

 private:
  sockaddr_storage storage_{};
};

}  // namespace v0
}  // namespace ndv::nd

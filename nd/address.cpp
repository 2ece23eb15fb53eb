// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <netdb.h>
#include <netinet/in.h>

#include <array>
#include <cstring>

#include "nd/support.hpp"

namespace ndv::nd {
inline namespace v0 {
namespace {

// The port lies at the same place in both families.
constexpr size_t kPortOffset = offsetof(sockaddr_in, sin_port);
static_assert(kPortOffset == offsetof(sockaddr_in6, sin6_port));

}  // namespace

Address::Address(const sockaddr* address) {
  if (address != nullptr && address->sa_family == AF_INET) {
    std::memcpy(&storage_, address, offsetof(sockaddr_in, sin_zero));
  } else if (address != nullptr && address->sa_family == AF_INET6) {
    std::memcpy(&storage_, address, sizeof(sockaddr_in6));
  } else {
    detail::fail(EAFNOSUPPORT, "not an IPv4 or IPv6 address");
  }
}

Address::Address(std::string_view host, uint16_t port) {
  const std::string text(host);
  addrinfo hints{};
  hints.ai_flags = AI_NUMERICHOST;
  addrinfo* found = nullptr;
  if (text.find('\0') != std::string::npos ||
      ::getaddrinfo(text.c_str(), nullptr, &hints, &found) != 0) {
    detail::fail(EINVAL, "'" + text + "' is not an IP address");
  }
  const detail::Owned<addrinfo, ::freeaddrinfo> owned(found);
  *this = Address(found->ai_addr).with_port(port);
}

std::string Address::host() const {
  std::array<char, NI_MAXHOST> text{};
  ::getnameinfo(native(), sizeof(storage_), text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  return text.data();
}

uint16_t Address::port() const noexcept {
  in_port_t port = 0;
  std::memcpy(&port, reinterpret_cast<const std::byte*>(&storage_) + kPortOffset, sizeof(port));
  return ntohs(port);
}

Address Address::with_port(uint16_t port) const noexcept {
  Address copy = *this;
  const in_port_t value = htons(port);
  std::memcpy(reinterpret_cast<std::byte*>(&copy.storage_) + kPortOffset, &value, sizeof(value));
  return copy;
}

bool Address::operator==(const Address& other) const noexcept {
  return std::memcmp(&storage_, &other.storage_, sizeof(sockaddr_in6)) == 0;
}

}  // namespace v0
}  // namespace ndv::nd

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/cm/ports.hpp"

#include <fcntl.h>
#include <rdma/rdma_user_cm.h>

#include <algorithm>
#include <random>

#include "embedded/uverbs/refusal.hpp"

namespace ndv::cm {
namespace {

using uverbs::require;

static_assert(sizeof(off_t) == sizeof(int64_t));

constexpr std::array<uint16_t, 4> kPortSpaces{RDMA_PS_IPOIB, RDMA_PS_IB, RDMA_PS_TCP, RDMA_PS_UDP};

// Linux's defaults.
constexpr uint16_t kFirstEphemeralPort = 32768;
constexpr uint16_t kEphemeralPorts = 60999 - kFirstEphemeralPort + 1;

// A port is a range with a half for each family, in which an address is the byte that it hashes
// to. No two kinds of binding start at the same byte.
constexpr int64_t kFamilyBytes = int64_t{1} << 28;
constexpr int64_t kPortBytes = 2 * kFamilyBytes + 1;
// Here a listener locks one byte, whose offset gives the start of its binding and its member index.
constexpr int64_t kListeners = int64_t{1} << 60;
constexpr int64_t kIndices = fabric::kMaxMembers;

constexpr const char* kCannotLock = "cannot lock the fabric's ports";

int64_t hash_of(const Address& address) {
  constexpr uint64_t kFnvPrime = 0x100000001b3;
  uint64_t hash = 0xcbf29ce484222325;
  for (const uint8_t byte : address.gid) {
    hash = (hash ^ byte) * kFnvPrime;
  }
  return static_cast<int64_t>(hash % (kFamilyBytes - 1));
}

struct flock to_flock(short type, int64_t first, int64_t end) {
  return {.l_type = type, .l_whence = SEEK_SET, .l_start = first, .l_len = end - first, .l_pid = 0};
}

}  // namespace

bool is_port_space(uint16_t port_space) {
  return std::ranges::count(kPortSpaces, port_space) != 0;
}

void Ports::bind(Owner owner, Binding& binding) {
  if (binding.address.port == 0) {
    return choose_port(owner, binding);
  }
  if (const auto taken = try_claim(owner, binding)) {
    // Linux tells the two cases apart.
    const bool wildcard = binding.address.is_wildcard() || taken->end - taken->first > 1;
    throw uverbs::Refusal(wildcard ? EADDRNOTAVAIL : EADDRINUSE, "the port is in use");
  }
}

void Ports::listen(Owner owner, Binding& binding) {
  Binding exclusive = binding;
  exclusive.reusable = false;
  bind(owner, exclusive);
  binding = exclusive;
  if (!lock(F_WRLCK, listener_mark(range_of(binding)))) {
    fabric::fail(errno, kCannotLock);
  }
  own_claim(owner, binding).listening = true;
}

void Ports::release(Owner owner, const Binding& binding) noexcept {
  const auto port = claims_.find(whole_port(binding.port_space, binding.address.port).first);
  auto& claims = port->second;
  const auto place = std::ranges::find(claims, owner, &Claim::owner);
  const Claim claim = *place;
  claims.erase(place);
  if (claim.listening) {
    lock(F_UNLCK, listener_mark(claim.range));
  }
  unlock_unclaimed(claim.range, claims);
  if (claims.empty()) {
    claims_.erase(port);
  }
}

std::optional<Ports::Owner> Ports::own_listener(uint16_t port_space, const Address& address) const {
  const auto port = claims_.find(whole_port(port_space, address.port).first);
  if (port == claims_.end()) {
    return std::nullopt;
  }
  const Range wanted = range_of({port_space, address});
  for (const Claim& claim : port->second) {
    if (claim.listening && claim.range.first <= wanted.first && wanted.end <= claim.range.end) {
      return claim.owner;
    }
  }
  return std::nullopt;
}

std::optional<uint32_t> Ports::index_of_other_listener(uint16_t port_space,
                                                       const Address& address) const {
  Address wildcard = Address::wildcard(address.family);
  wildcard.port = address.port;
  for (const Range& range : {range_of({port_space, address}), range_of({port_space, wildcard}),
                             whole_port(port_space, address.port)}) {
    const Range indices = listeners_at(range);
    if (const auto mark = other_lock(F_WRLCK, indices)) {
      return mark->first - indices.first;
    }
  }
  return std::nullopt;
}

Ports::Range Ports::range_of(const Binding& binding) {
  const Address& address = binding.address;
  const Range port = whole_port(binding.port_space, address.port);
  const int64_t family = port.first + 1 + (address.family == AF_INET ? 0 : kFamilyBytes);
  if (address.is_wildcard()) {
    return binding.family_only ? Range{family, family + kFamilyBytes} : port;
  }
  const int64_t byte = family + 1 + hash_of(address);
  return {byte, byte + 1};
}

// An unknown port space has ports that nobody binds.
Ports::Range Ports::whole_port(uint16_t port_space, uint16_t port) {
  const int64_t space = std::ranges::find(kPortSpaces, port_space) - kPortSpaces.begin();
  const int64_t first = (space << 16 | port) * kPortBytes;
  return {first, first + kPortBytes};
}

Ports::Range Ports::listeners_at(const Range& range) {
  const int64_t first = kListeners + range.first * kIndices;
  return {first, first + kIndices};
}

// A chosen port is one that nobody uses, even if both would allow reuse.
void Ports::choose_port(Owner owner, Binding& binding) {
  Binding candidate = binding;
  candidate.reusable = false;
  const unsigned start = std::random_device()() % kEphemeralPorts;
  for (unsigned i = 0; i < kEphemeralPorts; ++i) {
    candidate.address.port = kFirstEphemeralPort + (start + i) % kEphemeralPorts;
    if (!try_claim(owner, candidate)) {
      binding.address.port = candidate.address.port;
      if (binding.reusable) {
        allow_reuse(owner, binding);
      }
      return;
    }
  }
  throw uverbs::Refusal(EADDRNOTAVAIL, "no port is free");
}

// Of a port that has just been chosen. Sharing a lock that is held meets no other.
void Ports::allow_reuse(Owner owner, const Binding& binding) {
  lock(F_RDLCK, range_of(binding));
  own_claim(owner, binding).reusable = true;
}

Ports::Claim& Ports::own_claim(Owner owner, const Binding& binding) {
  auto& claims = claims_.at(whole_port(binding.port_space, binding.address.port).first);
  return *std::ranges::find(claims, owner, &Claim::owner);
}

// Returns what is in the way.
std::optional<Ports::Range> Ports::try_claim(Owner owner, const Binding& binding) {
  const Claim wanted{owner, range_of(binding), binding.reusable, false};
  const int64_t port = whole_port(binding.port_space, binding.address.port).first;
  const auto known = claims_.find(port);
  // Made ahead, so that nothing can fail once the lock is taken.
  decltype(claims_) changed{{port, known != claims_.end() ? known->second : std::vector<Claim>()}};
  auto& claims = changed.begin()->second;
  std::erase_if(claims, [owner](const Claim& claim) { return claim.owner == owner; });
  for (const Claim& claim : claims) {
    if (claim.range.overlaps(wanted.range) && !(claim.reusable && wanted.reusable)) {
      return claim.range;
    }
  }
  claims.push_back(wanted);
  std::ranges::sort(claims, {}, [](const Claim& claim) { return claim.range.first; });

  const short type = wanted.reusable ? F_RDLCK : F_WRLCK;
  while (!lock(type, wanted.range)) {
    require(errno == EAGAIN || errno == EACCES, errno, kCannotLock);
    if (const auto other = other_lock(type, wanted.range)) {
      return other;
    }
  }
  unlock_unclaimed({port, port + kPortBytes}, claims);
  claims_.erase(port);
  claims_.merge(changed);
  return std::nullopt;
}

void Ports::unlock_unclaimed(Range range, const std::vector<Claim>& claims) noexcept {
  for (const Claim& claim : claims) {
    if (claim.range.overlaps(range)) {
      lock(F_UNLCK, {range.first, claim.range.first});
      range.first = claim.range.end;
    }
  }
  lock(F_UNLCK, range);
}

Ports::Range Ports::listener_mark(const Range& range) const {
  const int64_t byte = listeners_at(range).first + member_index_;
  return {byte, byte + 1};
}

// To fcntl, an empty range would mean the rest of the file.
bool Ports::lock(short type, const Range& range) const noexcept {
  struct flock request = to_flock(type, range.first, range.end);
  return range.first >= range.end || ::fcntl(file_.get(), F_OFD_SETLK, &request) == 0;
}

std::optional<Ports::Range> Ports::other_lock(short type, const Range& range) const {
  struct flock found = to_flock(type, range.first, range.end);
  fabric::check(::fcntl(file_.get(), F_OFD_GETLK, &found), kCannotLock);
  if (found.l_type == F_UNLCK) {
    return std::nullopt;
  }
  return Range{found.l_start, found.l_start + found.l_len};
}

}  // namespace ndv::cm

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "fabric/claims.hpp"

#include <fcntl.h>

#include <algorithm>

namespace ndv::fabric {
namespace {

static_assert(sizeof(off_t) == sizeof(int64_t));

constexpr const char* kCannotLock = "cannot lock the fabric's members";

struct flock byte_range(short type, int64_t offset, int64_t length) {
  struct flock range = {};
  range.l_type = type;
  range.l_whence = SEEK_SET;
  range.l_start = offset;
  range.l_len = length;
  return range;
}

int set_lock(int fd, short type, int64_t offset) {
  struct flock range = byte_range(type, offset, 1);
  return ::fcntl(fd, F_OFD_SETLK, &range);
}

}  // namespace

// FNV-1a.
uint64_t hash_of(std::span<const uint8_t> name, uint64_t kind) {
  uint64_t hash = 0xcbf29ce484222325 ^ kind;
  for (const uint8_t byte : name) {
    hash = (hash ^ byte) * 0x100000001b3;
  }
  return hash;
}

bool Claims::claim(int64_t offset) const {
  if (set_lock(fd(), F_WRLCK, offset) == 0) {
    return true;
  }
  if (errno != EAGAIN && errno != EACCES) {
    fail(errno, kCannotLock);
  }
  return false;
}

void Claims::share(int64_t offset) const {
  check(set_lock(fd(), F_RDLCK, offset), kCannotLock);
}

void Claims::release(int64_t offset) const noexcept {
  set_lock(fd(), F_UNLCK, offset);
}

std::optional<int64_t> Claims::find_claim(int64_t offset, int64_t length) const {
  // To fcntl, a length of zero means the rest of the file.
  if (length == 0) {
    return std::nullopt;
  }
  struct flock range = byte_range(F_WRLCK, offset, length);
  check(::fcntl(fd(), F_OFD_GETLK, &range), kCannotLock);
  if (range.l_type == F_UNLCK) {
    return std::nullopt;
  }
  return std::max<int64_t>(range.l_start, offset);
}

bool Claims::has_claim(int64_t offset, int64_t length) const noexcept {
  struct flock range = byte_range(F_WRLCK, offset, length);
  return ::fcntl(fd(), F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
}

// The kernel reports any one claim in a range. So the search narrows to what lies below that claim,
// and when nothing does, moves on to the gap between it and the next one that is known.
std::bitset<kMaxMembers> Claims::claims_from(int64_t first, int64_t stride) const {
  std::bitset<kMaxMembers> claims;
  for (int64_t begin = 0, end = kMaxMembers; begin < kMaxMembers;) {
    if (const auto found = find_claim(first + begin * stride, (end - begin) * stride)) {
      end = (*found - first) / stride;
      claims[end] = true;
    } else {
      begin = ++end;
      while (end < kMaxMembers && !claims[end]) {
        ++end;
      }
    }
  }
  return claims;
}

}  // namespace ndv::fabric

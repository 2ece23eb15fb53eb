// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/cm/range_locks.hpp"

namespace ndv::cm {
namespace {

static_assert(sizeof(off_t) == sizeof(int64_t));

constexpr const char* kCannotLock = "cannot lock the fabric's ports";

struct flock to_flock(short type, int64_t first, int64_t end) {
  return {.l_type = type, .l_whence = SEEK_SET, .l_start = first, .l_len = end - first, .l_pid = 0};
}

}  // namespace

// To fcntl, an empty range would mean the rest of the file.
bool RangeLocks::lock(short type, const Range& range) const noexcept {
  struct flock request = to_flock(type, range.first, range.end);
  return range.first >= range.end || ::fcntl(fd(), F_OFD_SETLK, &request) == 0;
}

std::optional<Range> RangeLocks::acquire(short type, const Range& range) const {
  while (!lock(type, range)) {
    if (errno != EAGAIN && errno != EACCES) {
      fabric::fail(errno, kCannotLock);
    }
    if (const auto other = other_lock(type, range)) {
      return other;
    }
  }
  return std::nullopt;
}

std::optional<Range> RangeLocks::other_lock(short type, const Range& range) const {
  struct flock found = to_flock(type, range.first, range.end);
  fabric::check(::fcntl(fd(), F_OFD_GETLK, &found), kCannotLock);
  if (found.l_type == F_UNLCK) {
    return std::nullopt;
  }
  return Range{found.l_start, found.l_start + found.l_len};
}

}  // namespace ndv::cm

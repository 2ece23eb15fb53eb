// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "fabric/members_file.hpp"

#include <fcntl.h>

#include <algorithm>

namespace ndv::fabric {
namespace {

static_assert(sizeof(off_t) == sizeof(int64_t));

// Every version must keep this range, to recognise the others.
constexpr int64_t kVersionClaims = int64_t{1} << 32;
constexpr int64_t kVersionCount = int64_t{1} << 32;

constexpr const char* kCannotLock = "cannot lock the fabric's members";

struct flock byte_range(short type, int64_t offset, int64_t length) {
  struct flock range {};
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

MembersFile::MembersFile(const Directory& directory)
    : fabric_path_(directory.path()),
      fd_(::openat(directory.fd(), "members", O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600)) {
  if (!fd_) {
    fail(errno, "cannot open the members of fabric " + fabric_path_);
  }
}

void MembersFile::declare_version(uint32_t version) {
  check(set_lock(fd_.get(), F_RDLCK, kVersionClaims + version), kCannotLock);
}

void MembersFile::refuse_other_versions() const {
  auto other = find_claim(kVersionClaims, kVersion);
  if (!other) {
    other = find_claim(kVersionClaims + kVersion + 1, kVersionCount - kVersion - 1);
  }
  if (other) {
    fail(EPROTONOSUPPORT, "fabric " + fabric_path_ + " is in use by another version of ndverbs (" +
                              std::to_string(*other - kVersionClaims) + "; this is " +
                              std::to_string(kVersion) + ")");
  }
}

bool MembersFile::claim(int64_t offset) {
  if (set_lock(fd_.get(), F_WRLCK, offset) == 0) {
    return true;
  }
  if (errno != EAGAIN && errno != EACCES) {
    fail(errno, kCannotLock);
  }
  return false;
}

void MembersFile::release(int64_t offset) noexcept {
  set_lock(fd_.get(), F_UNLCK, offset);
}

std::optional<int64_t> MembersFile::find_claim(int64_t offset, int64_t length) const {
  // To fcntl, a length of zero means the rest of the file.
  if (length == 0) {
    return std::nullopt;
  }
  struct flock range = byte_range(F_WRLCK, offset, length);
  check(::fcntl(fd_.get(), F_OFD_GETLK, &range), kCannotLock);
  if (range.l_type == F_UNLCK) {
    return std::nullopt;
  }
  return std::max<int64_t>(range.l_start, offset);
}

}  // namespace ndv::fabric

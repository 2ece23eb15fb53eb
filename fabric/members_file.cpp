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

// The hash is FNV-1a.
int64_t hashed_place(int64_t first, std::span<const uint8_t> name) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const uint8_t byte : name) {
    hash = (hash ^ byte) * 0x100000001b3;
  }
  return first + static_cast<int64_t>((hash >> 16) * kMaxMembers);
}

}  // namespace

int64_t place::of_group(std::span<const uint8_t> name) {
  return hashed_place(int64_t{1} << 61, name);
}

int64_t place::of_address(std::span<const uint8_t> name) {
  return hashed_place(int64_t{1} << 62, name);
}

MembersFile::MembersFile(const Directory& directory)
    : fabric_path_(directory.path()), fd_(directory.open("members")) {}

void MembersFile::declare_version(uint32_t version) {
  share(kVersionClaims + version);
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

void MembersFile::share(int64_t offset) {
  check(set_lock(fd_.get(), F_RDLCK, offset), kCannotLock);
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

bool MembersFile::has_claim(int64_t offset, int64_t length) const noexcept {
  struct flock range = byte_range(F_WRLCK, offset, length);
  return ::fcntl(fd_.get(), F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
}

// The kernel reports any one claim in a range. So the search narrows to what lies below that claim,
// and when nothing does, moves on to the gap between it and the next one that is known.
std::bitset<kMaxMembers> MembersFile::claims_from(int64_t first, int64_t stride) const {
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

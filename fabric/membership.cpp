// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "fabric/membership.hpp"

#include <dirent.h>
#include <fcntl.h>

#include <charconv>
#include <memory>
#include <random>
#include <string_view>

#include "fabric/socket.hpp"

namespace ndv::fabric {
namespace {

constexpr std::string_view kSocketPrefix = "socket-";

// The members file holds the last block handed out, a Member for each seat, and one for each
// block. A claim is on the first byte of its record. Claims on groups have no record.
constexpr int64_t kCursorOffset = 0;
constexpr int64_t kRecordSize = sizeof(Member);

int64_t seat_offset(int64_t seat) {
  return (1 + seat) * kRecordSize;
}
int64_t block_offset(int64_t block) {
  return seat_offset(kMaxMembers + block);
}

// The start of one byte for each seat. The hash is FNV-1a.
int64_t group_offset(Group group) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const uint8_t byte : group) {
    hash = (hash ^ byte) * 0x100000001b3;
  }
  constexpr uint64_t kGroupClaims = uint64_t{1} << 61;
  return static_cast<int64_t>(kGroupClaims + hash * kMaxMembers % kGroupClaims);
}

std::string socket_name(uint32_t seat) {
  return std::string(kSocketPrefix) + std::to_string(seat);
}

std::optional<uint32_t> seat_of(std::string_view name) {
  if (!name.starts_with(kSocketPrefix)) {
    return std::nullopt;
  }
  uint32_t seat = kMaxMembers;
  std::from_chars(name.data() + kSocketPrefix.size(), name.data() + name.size(), seat);
  return seat < kMaxMembers ? std::optional(seat) : std::nullopt;
}

uint64_t random_id() {
  std::random_device source;
  return std::uniform_int_distribution<uint64_t>(1)(source);
}

}  // namespace

Membership::Membership(const Directory& directory)
    : path_(directory.path()),
      directory_(check(::fcntl(directory.fd(), F_DUPFD_CLOEXEC, 0), "cannot keep the fabric open")),
      file_(directory) {
  // In this order, two versions that arrive together cannot both miss the other.
  file_.declare_version(kVersion);
  file_.refuse_other_versions();
  take_seat();
  sweep_sockets();
  listener_ = listen_at(socket_path(self_.seat));
}

Membership::~Membership() {
  if (directory_) {
    remove_socket(self_.seat);
  }
}

void Membership::take_seat() {
  self_.id = random_id();
  while (!file_.claim(seat_offset(self_.seat))) {
    if (++self_.seat == kMaxMembers) {
      fail(EUSERS, "fabric " + path_ + " is full");
    }
  }
  file_.write(seat_offset(self_.seat), self_);
  remove_socket(self_.seat);
}

// Holding the seat meanwhile keeps a newcomer from binding the name that is being removed.
void Membership::sweep_sockets() {
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(::opendir(path_.c_str()), ::closedir);
  if (!listing) {
    fail(errno, "cannot list fabric " + path_);
  }
  while (const dirent* entry = ::readdir(listing.get())) {
    const auto seat = seat_of(entry->d_name);
    if (seat && *seat != self_.seat && file_.claim(seat_offset(*seat))) {
      remove_socket(*seat);
      file_.release(seat_offset(*seat));
    }
  }
}

void Membership::remove_socket(uint32_t seat) const {
  ::unlinkat(directory_.get(), socket_name(seat).c_str(), 0);
}

std::string Membership::socket_path(uint32_t seat) const {
  std::string path = path_ + "/" + socket_name(seat);
  if (fits_socket_address(path)) {
    return path;
  }
  return "/proc/self/fd/" + std::to_string(directory_.get()) + "/" + socket_name(seat);
}

Descriptor Membership::connect(const Member& member) const {
  return connect_to(socket_path(member.seat));
}

uint32_t Membership::claim_block() {
  constexpr uint32_t kUsable = kBlocks - 2;
  const std::lock_guard guard(claiming_);
  // The cursor is only a hint, so members may race for it.
  auto block = file_.read<uint32_t>(kCursorOffset);
  for (uint32_t tries = 0; tries < kUsable; ++tries) {
    block = block % kUsable + 1;
    if (!owns(block) && file_.claim(block_offset(block))) {
      file_.write(kCursorOffset, block);
      file_.write(block_offset(block), self_);
      owned_[block] = true;
      return block;
    }
  }
  fail(ENOMEM, "fabric " + path_ + " has no QP numbers left");
}

std::optional<Member> Membership::other_owner(uint32_t block) const {
  if (!file_.find_claim(block_offset(block), 1)) {
    return std::nullopt;
  }
  return file_.read<Member>(block_offset(block));
}

void Membership::join(Group group) {
  if (!file_.claim(group_offset(group) + self_.seat)) {
    fail(EBUSY, "cannot join a multicast group");
  }
}

void Membership::leave(Group group) noexcept {
  file_.release(group_offset(group) + self_.seat);
}

// The kernel reports any one claim in a range, so both sides of each are searched in turn.
std::vector<Member> Membership::others_in(Group group) const {
  const int64_t first = group_offset(group);
  std::vector<std::pair<int64_t, int64_t>> ranges{{first, first + kMaxMembers}};
  std::vector<Member> members;
  while (!ranges.empty()) {
    const auto [begin, end] = ranges.back();
    ranges.pop_back();
    if (const auto found = file_.find_claim(begin, end - begin)) {
      members.push_back(file_.read<Member>(seat_offset(*found - first)));
      ranges.emplace_back(begin, *found);
      ranges.emplace_back(*found + 1, end);
    }
  }
  return members;
}

void Membership::abandon() {
  listener_.reset();
  file_.close();
  directory_.reset();
}

}  // namespace ndv::fabric

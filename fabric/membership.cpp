// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "fabric/membership.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <charconv>
#include <random>
#include <string_view>

#include "fabric/roster.hpp"
#include "fabric/socket.hpp"

namespace ndv::fabric {
namespace {

// So many indices are taken in order.
constexpr uint32_t kFirstIndices = 8;

std::optional<uint32_t> member_index_in(std::string_view name) {
  uint32_t index = kMaxMembers;
  for (const std::string_view prefix : kSocketPrefixes) {
    if (name.starts_with(prefix)) {
      std::from_chars(name.data() + prefix.size(), name.data() + name.size(), index);
    }
  }
  return index < kMaxMembers ? std::optional(index) : std::nullopt;
}

uint64_t random_id() {
  std::random_device source;
  return std::uniform_int_distribution<uint64_t>(1)(source);
}

}  // namespace

Membership::Membership(const Directory& directory, unsigned node)
    : directory_(directory), tenancy_(directory), file_(directory) {
  require_file_size(kLeastFileSize, "the device needs files of up to 512 KiB");
  // In this order, two versions that arrive together cannot both miss the other.
  file_.declare_version(kVersion);
  file_.refuse_other_versions();
  self_.node = node;
  self_.boot = file_.read<uint8_t>(place::of_boot(node));
  take_index();
  if (self_.index < kFirstIndices) {
    sweep_sockets();
  }
  lifeline_ = make_lifeline();
  if (!file_.find_claim(place::kConditions, 1)) {
    file_.write(place::kConditions, Conditions{.life = self_.id});
  }
  file_.share(place::kConditions);
  listener_ = listen(Service::kFrames);
}

Membership::~Membership() {
  remove_sockets(self_.index);
}

bool Membership::claim(int64_t place) const {
  if (!file_.claim(place)) {
    return false;
  }
  const bool is_confirmed = tenancy_.confirm(place);
  if (!is_confirmed) {
    file_.release(place);
  }
  return is_confirmed;
}

// A crowd is passed over by a few tries in each of the ranges 8 to 15, 16 to 31 and so on. Only a
// fabric that is nearly full is searched.
void Membership::take_index() {
  constexpr uint32_t kTriesPerRange = 4;
  const auto take = [this](uint32_t index) {
    self_.index = index;
    return !lifeline_at(index) && claim(place::of_member(index));
  };
  self_.id = random_id();
  std::minstd_rand random(self_.id);
  bool is_taken = false;
  for (uint32_t index = 0; !is_taken && index < kFirstIndices; ++index) {
    is_taken = take(index);
  }
  for (uint32_t first = kFirstIndices; !is_taken && first < kMaxMembers; first *= 2) {
    for (uint32_t tries = 0; !is_taken && tries < kTriesPerRange; ++tries) {
      is_taken = take(first + random() % first);
    }
  }
  for (uint32_t index = kMaxMembers; !is_taken && index-- != 0;) {
    is_taken = take(index);
  }
  if (!is_taken) {
    fail(EUSERS, "fabric " + directory_.path() + " is full");
  }
  tenancy_.declare_presence(self_);
  file_.write(place::of_member(self_.index), self_);
  remove_sockets(self_.index);
}

Descriptor Membership::make_lifeline() const {
  const char* what = "cannot make a FIFO in the fabric";
  const std::string name = socket_name(Service::kLifeline, self_.index);
  check(::mkfifoat(directory_.fd(), name.c_str(), 0600), what);
  Descriptor fifo(
      check(::openat(directory_.fd(), name.c_str(), O_RDWR | O_NOFOLLOW | O_CLOEXEC), what));
  // Its room counts against the user's pipes, although it is never used.
  ::fcntl(fifo.get(), F_SETPIPE_SZ, 1);
  directory_.share(name);
  return fifo;
}

// Empty unless somebody has the index. Unlike a look at the claims, this costs the same in a crowd.
Descriptor Membership::lifeline_at(uint32_t index) const {
  const std::string name = socket_name(Service::kLifeline, index);
  Descriptor fifo(
      ::openat(directory_.fd(), name.c_str(), O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC));
  char nothing = 0;
  const bool has_writer = fifo && ::read(fifo.get(), &nothing, 1) < 0 && errno == EAGAIN;
  return has_writer ? std::move(fifo) : Descriptor();
}

// A member writes its record before it makes its lifeline.
Descriptor Membership::lifeline_of(const Member& member) const {
  Descriptor fifo = lifeline_at(member.index);
  return fifo && member_at(member.index).id == member.id ? std::move(fifo) : Descriptor();
}

bool Membership::is_present(const Member& member) const {
  return lifeline_of(member) || tenancy_.is_present(member);
}

void Membership::declare_shortage(bool is_short) {
  Member record = self_;
  record.is_short = is_short ? 1 : 0;
  file_.write(place::of_member(self_.index), record);
}

// Holding the index meanwhile keeps a newcomer from binding the name that is being removed.
void Membership::sweep_sockets() {
  for (const std::string& name : directory_.entries()) {
    const auto index = member_index_in(name);
    if (index && *index != self_.index && file_.claim(place::of_member(*index))) {
      remove_sockets(*index);
      file_.release(place::of_member(*index));
    }
  }
}

void Membership::remove_sockets(uint32_t index) const {
  for (const Service service :
       {Service::kFrames, Service::kControl, Service::kConnections, Service::kLifeline}) {
    ::unlinkat(directory_.fd(), socket_name(service, index).c_str(), 0);
  }
}

Descriptor Membership::listen(Service service) const {
  const std::string name = socket_name(service, self_.index);
  ::unlinkat(directory_.fd(), name.c_str(), 0);
  Descriptor listener = listen_at(directory_.socket_path(service, self_.index));
  directory_.share(name);
  return listener;
}

Descriptor Membership::connect(const Member& member) const {
  return connect_to(directory_.socket_path(Service::kFrames, member.index));
}

uint32_t Membership::claim_block() {
  constexpr uint32_t kUsable = kBlocks - 2;
  const std::lock_guard guard(claiming_);
  // The cursor is only a hint, so members may race for it.
  auto block = file_.read<uint32_t>(place::kLastBlock);
  for (uint32_t tries = 0; tries < kUsable; ++tries) {
    block = block % kUsable + 1;
    if (!owns(block) && claim(place::of_block(block))) {
      file_.write(place::kLastBlock, block);
      file_.write(place::of_block(block), self_);
      owned_[block] = true;
      return block;
    }
  }
  fail(ENOMEM, "fabric " + directory_.path() + " has no QP numbers left");
}

std::optional<Member> Membership::other_owner(uint32_t block) const {
  if (!file_.find_claim(place::of_block(block), 1)) {
    return std::nullopt;
  }
  return file_.read<Member>(place::of_block(block));
}

void Membership::join(Group group) {
  if (!file_.claim(place::of_group(group) + self_.index)) {
    fail(EBUSY, "cannot join a multicast group");
  }
}

void Membership::leave(Group group) noexcept {
  file_.release(place::of_group(group) + self_.index);
}

std::bitset<kMaxMembers> Membership::indices_in(Group group) const {
  return file_.claims_from(place::of_group(group), 1);
}

Member Membership::member_at(uint32_t index) const {
  return file_.read<Member>(place::of_member(index));
}

}  // namespace ndv::fabric

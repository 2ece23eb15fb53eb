// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "fabric/membership.hpp"

#include <dirent.h>
#include <fcntl.h>

#include <charconv>
#include <memory>
#include <random>
#include <string_view>

#include "fabric/roster.hpp"
#include "fabric/socket.hpp"

namespace ndv::fabric {
namespace {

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

Membership::Membership(const Directory& directory) : directory_(directory), file_(directory) {
  // In this order, two versions that arrive together cannot both miss the other.
  file_.declare_version(kVersion);
  file_.refuse_other_versions();
  take_index();
  sweep_sockets();
  if (!file_.find_claim(place::kConditions, 1)) {
    file_.write(place::kConditions, Conditions{});
  }
  file_.share(place::kConditions);
  listener_ = listen(Service::kFrames);
}

Membership::~Membership() {
  remove_sockets(self_.index);
}

void Membership::take_index() {
  self_.id = random_id();
  while (!file_.claim(place::of_member(self_.index))) {
    if (++self_.index == kMaxMembers) {
      fail(EUSERS, "fabric " + directory_.path() + " is full");
    }
  }
  file_.write(place::of_member(self_.index), self_);
  remove_sockets(self_.index);
}

// Holding the index meanwhile keeps a newcomer from binding the name that is being removed.
void Membership::sweep_sockets() {
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(::opendir(directory_.path().c_str()),
                                                    ::closedir);
  if (!listing) {
    fail(errno, "cannot list fabric " + directory_.path());
  }
  while (const dirent* entry = ::readdir(listing.get())) {
    const auto index = member_index_in(entry->d_name);
    if (index && *index != self_.index && file_.claim(place::of_member(*index))) {
      remove_sockets(*index);
      file_.release(place::of_member(*index));
    }
  }
}

void Membership::remove_sockets(uint32_t index) const {
  for (const Service service : {Service::kFrames, Service::kControl, Service::kConnections}) {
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
    if (!owns(block) && file_.claim(place::of_block(block))) {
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

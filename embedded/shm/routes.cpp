// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/shm/routes.hpp"

#include <algorithm>

namespace ndv::shm {

PeerLink* Routes::find_existing(u32 qpn) noexcept {
  if (known(qpn) == nullptr) {
    attempt(mutex_, [&] {
      const auto owner = membership_.other_owner(host::block_of(qpn));
      if (PeerLink* link = owner ? link_to(*owner) : nullptr) {
        by_block_[host::block_of(qpn)] = link;
      }
    });
  }
  return known(qpn);
}

Routes::Finding Routes::find(u32 qpn) noexcept {
  Finding finding;
  attempt(mutex_, [&] {
    if (const auto owner = membership_.other_owner(host::block_of(qpn))) {
      finding = find_or_order(*owner);
      by_block_[host::block_of(qpn)] = finding.link;
      // One frame is lost for each failure, and the next has it tried again.
      unobtainable_.reset(owner->index);
    }
  });
  return finding;
}

bool Routes::find_all(fabric::Group group, Indices& numbers) noexcept {
  bool is_complete = true;
  attempt(mutex_, [&] {
    const Indices indices = membership_.indices_in(group);
    for (u32 index = 0, left = indices.count(); left != 0; left -= indices[index++] ? 1 : 0) {
      const Finding finding =
          indices[index] ? find_or_order(membership_.member_at(index)) : Finding{};
      is_complete &= !finding.is_coming;
      if (finding.link != nullptr) {
        numbers.set(finding.link->number());
      }
    }
    // A failure stands for as long as the frame waits for other members.
    if (is_complete) {
      unobtainable_ &= ~indices;
    }
  });
  return is_complete;
}

PeerLink* Routes::link_to(const fabric::Member& member) const {
  for (const Open& open : std::span(open_).first(open_end_)) {
    if (open.link != nullptr && open.member == member.id) {
      return open.link;
    }
  }
  return nullptr;
}

Routes::Finding Routes::find_or_order(const fabric::Member& member) {
  if (PeerLink* link = link_to(member)) {
    return {link};
  }
  if (member.index >= fabric::kMaxMembers ||
      (unobtainable_[member.index] && unobtainable_ids_[member.index] == member.id)) {
    return {};
  }
  ordered_.set(member.index);
  return {nullptr, true};
}

void Routes::add(PeerLink& link, const fabric::Member& member) {
  const std::lock_guard guard(mutex_);
  open_[link.number()] = {&link, member.id};
  open_end_ = std::max(open_end_, link.number() + 1);
}

void Routes::close(const PeerLink& link) {
  const std::lock_guard guard(mutex_);
  open_[link.number()] = {};
}

void Routes::forget(const PeerLink& link) {
  const std::lock_guard guard(mutex_);
  for (std::atomic<PeerLink*>& route : by_block_) {
    if (route.load(std::memory_order_relaxed) == &link) {
      route = nullptr;
    }
  }
}

void Routes::order(const Indices& indices) {
  const std::lock_guard guard(mutex_);
  ordered_ |= indices;
}

Routes::Indices Routes::orders() {
  const std::lock_guard guard(mutex_);
  return ordered_;
}

void Routes::settle_order(u32 index, std::optional<u64> unobtainable) {
  const std::lock_guard guard(mutex_);
  ordered_.reset(index);
  unobtainable_[index] = unobtainable.has_value();
  unobtainable_ids_[index] = unobtainable.value_or(0);
}

}  // namespace ndv::shm

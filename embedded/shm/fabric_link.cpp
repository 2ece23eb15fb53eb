// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/shm/fabric_link.hpp"

#include <algorithm>

namespace ndv::shm {
namespace {

unsigned serve_or_inspect(PeerLink& link) {
  const unsigned work = link.has_work() ? link.serve() : 0;
  link.inspect();
  return work;
}

}  // namespace

const ndv_link_ops FabricLink::kOps = {
    .send =
        [](ndv_link* link, const ndv_frame* frame, u64 receipt) noexcept {
          FabricLink& self = *static_cast<FabricLink*>(link);
          return ndv_unlikely(ndv_frame_is_multicast(&frame->header))
                     ? self.send_to_group(*frame)
                     : self.send_to_peer(*frame, receipt);
        },
    .flush = nullptr,
    .send_short = nullptr,
    .acknowledge = nullptr,
    .in_transit = nullptr,
};

FabricLink::FabricLink(fabric::Membership& membership, const ExportTable& exports,
                       host::Progress& progress, host::PeerWatch& watch, host::Lanes& lanes)
    : ndv_link(provisional_link(kOps)),
      home_{progress, exports.layout(), lanes},
      peers_(membership, exports, home_, watch) {}

void FabricLink::start(ndv_device* device, ndv_link* wire) {
  home_.device = device;
  home_.wire = wire;
}

ndv_link* FabricLink::link_to(u32 qpn, std::optional<unsigned> node) {
  PeerLink* link = peers_.find_existing(qpn);
  if (link == nullptr) {
    return this;
  }
  return !node || *node == link->node() ? link : nullptr;
}

void FabricLink::follow_faults() const {
  for (const auto& link : peers_.links()) {
    link->follow_faults();
  }
}

ndv_link_verdict FabricLink::send_to_peer(const ndv_frame& frame, u64 receipt) {
  const PeerTable::Finding finding = peers_.find(frame.header.dest_qpn);
  if (finding.link != nullptr) {
    return finding.link->send(frame, receipt);
  }
  if (finding.is_coming) {
    return NDV_LINK_BUSY;
  }
  host::debug("no process has the destination QP", frame.header.src_qpn);
  return NDV_LINK_TAKEN;
}

// To every member that still takes frames or to none, since the engine would send it again.
ndv_link_verdict FabricLink::send_to_group(const ndv_frame& frame) {
  Routes::Indices members;
  if (!peers_.find_all(frame.path->dgid, members)) {
    return NDV_LINK_BUSY;
  }
  Routes::Indices takers;
  bool is_full = false;
  bool is_busy = false;
  // Each is asked, so that the patience with all of them runs at once.
  for (const auto& link : peers_.links()) {
    if (members[link->number()]) {
      link->lock();
      const PeerLink::Room room = link->room_for(frame);
      takers[link->number()] = room == PeerLink::Room::kFree;
      is_full |= room == PeerLink::Room::kFull;
      is_busy |= room == PeerLink::Room::kBusy;
    }
  }
  const bool leaves = !is_full && !is_busy;
  for (const auto& link : peers_.links()) {
    if (members[link->number()]) {
      if (leaves && takers[link->number()]) {
        link->put(frame);
      }
      link->unlock();
    }
  }
  return leaves ? NDV_LINK_TAKEN : is_full ? NDV_LINK_FULL : NDV_LINK_BUSY;
}

bool FabricLink::forward(const ndv_frame& frame) {
  const PeerTable::Finding finding = peers_.find(frame.header.dest_qpn);
  if (finding.link != nullptr) {
    finding.link->forward(frame);
  }
  return finding.link != nullptr;
}

ndv_hot unsigned FabricLink::poll_all() {
  unsigned work = 0;
  for_each_watched([&](PeerLink& link) { work += link.poll(); });
  return work + (home_.exports.doorbell_bitmap.is_rung() ? serve_doorbell() : 0);
}

unsigned FabricLink::serve() {
  unsigned work = 0;
  for_each_watched([&](PeerLink& link) { work += serve_or_inspect(link); });
  work += home_.exports.doorbell_bitmap.is_rung() ? serve_doorbell() : 0;
  return work + release();
}

unsigned FabricLink::release() {
  unsigned work = 0;
  if (home_.delays.take_if_due()) {
    for (const auto& link : peers_.links()) {
      work += link->holds_frames() ? link->release() : 0;
    }
  }
  return work;
}

ndv_apart unsigned FabricLink::serve_doorbell() {
  unsigned work = 0;
  home_.exports.doorbell_bitmap.take([&](u32 number) {
    if (number >= peers_.links().size()) {
      return;
    }
    PeerLink& link = *peers_.links()[number];
    watch(link);
    work += serve_or_inspect(link);
    // The helper may have gone to sleep while the bit was taken.
    if (link.has_work()) {
      home_.exports.doorbell_bitmap.ring(number);
      home_.progress.wake_if_asleep();
    }
  });
  return work;
}

void FabricLink::collect() {
  serve();
  for (const auto& link : peers_.links()) {
    link->collect();
  }
}

bool FabricLink::has_work() {
  bool found = home_.exports.doorbell_bitmap.is_rung() || home_.delays.is_due();
  for_each_watched([&](const PeerLink& link) { found |= link.has_work(); });
  return found;
}

u32 FabricLink::frames_taken() const {
  u32 count = 0;
  for_each_watched([&](const PeerLink& link) { count += link.frames_taken(); });
  return count;
}

void FabricLink::watch(PeerLink& link) {
  if (link.is_watched()) {
    return;
  }
  const std::lock_guard guard(watch_lock_);
  const auto place = static_cast<u32>(
      std::find(watched_.begin(), watched_.begin() + watched_count_, &link) - watched_.begin());
  if (place < kMostWatched) {
    watched_[place] = &link;
    watched_count_ = std::max(watched_count_, place + 1);
    activity_at_last_tick_[place] = link.activity() - 1;
    link.set_watched(true);
  }
}

// A link that has been idle for a tick tells its peer to use the doorbell again. It leaves the list
// a tick later, by when a frame that was sent without the doorbell has come into view.
void FabricLink::tick() {
  const std::lock_guard guard(watch_lock_);
  for (u32 place = watched_count_; place-- != 0;) {
    PeerLink& link = *watched_[place];
    if (!link.is_watched()) {
      const u32 last = --watched_count_;
      watched_[place] = watched_[last].load();
      activity_at_last_tick_[place] = activity_at_last_tick_[last];
      watched_[last] = nullptr;
      if (link.has_work()) {
        home_.exports.doorbell_bitmap.ring(link.number());
      }
    } else if (const u32 activity = link.activity();
               std::exchange(activity_at_last_tick_[place], activity) == activity) {
      link.set_watched(false);
    }
  }
}

void FabricLink::wake_stalled_peers() const {
  for_each_watched([](PeerLink& link) { link.wake_if_stalled(); });
}

void FabricLink::await_key(u32 key) const {
  // Pairs with the claim in DirectAccess::write(), and with its release.
  ndv_full_barrier();
  for (const auto& link : peers_.links()) {
    link->fence().await_key(key);
  }
  ndv_full_barrier();
}

void FabricLink::await_qp(u32 qpn) const {
  ndv_full_barrier();
  for (const auto& link : peers_.links()) {
    link->fence().await_qp(qpn);
  }
  ndv_full_barrier();
}

}  // namespace ndv::shm

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/shm/fabric_link.hpp"

#include <algorithm>

#include "engine/engine.h"

namespace ndv::shm {
namespace {

constexpr unsigned kWaitersPerTurn = 16;
constexpr u32 kMaxRead = 1024 * 1024;
constexpr u64 kLingerNanoseconds = 50'000;

}  // namespace

ndv_cold void FabricLink::count_loss(const ndv_frame& frame) const {
  ndv_link_dropped(device_, frame.header.src_qpn, "a process has stopped taking datagrams");
}

// To every member that still takes frames or to none, since the engine would send it again.
ndv_apart ndv_link_verdict FabricLink::send_to_group(const ndv_frame& frame) {
  std::vector<PeerLink*> peers = peer_table_.peers_in(frame.path->dgid);
  std::ranges::for_each(peers, &PeerLink::lock);
  const auto full = std::partition(peers.begin(), peers.end(),
                                   [&](PeerLink* peer) { return peer->make_room(frame); });
  const auto waits = [&](PeerLink* peer) { return !peer->gives_up_on(frame); };
  // Each is asked, so that the patience with all of them runs at once.
  const bool leaves = std::count_if(full, peers.end(), waits) == 0;
  if (leaves) {
    std::for_each(peers.begin(), full, [&](PeerLink* peer) { peer->put(frame); });
    std::for_each(full, peers.end(), [&](const PeerLink* /*peer*/) { count_loss(frame); });
  }
  std::ranges::for_each(peers, &PeerLink::unlock);
  return leaves ? NDV_LINK_TAKEN : NDV_LINK_FULL;
}

ndv_hot ndv_link_verdict FabricLink::send_to_peer(const ndv_frame& frame, u64* ticket) {
  PeerLink* peer = peer_table_.peer_for(frame.header.dest_qpn);
  if (ndv_unlikely(peer == nullptr)) {
    debug("no process has the destination QP", frame.header.src_qpn);
    return NDV_LINK_TAKEN;
  }
  const std::lock_guard guard(*peer);
  if (ndv_unlikely(!peer->make_room(frame))) {
    if (!peer->gives_up_on(frame)) {
      return NDV_LINK_FULL;
    }
    count_loss(frame);
    return NDV_LINK_TAKEN;
  }
  const u32 position = peer->put(frame);
  if (ticket != nullptr) {
    *ticket = position;
  }
  return NDV_LINK_TAKEN;
}

const ndv_link_ops FabricLink::kOps = {
    .send =
        [](ndv_link* link, const ndv_frame* frame, u64* ticket) noexcept {
          FabricLink& self = *static_cast<FabricLink*>(link);
          return ndv_unlikely(ndv_frame_is_multicast(&frame->header))
                     ? self.send_to_group(*frame)
                     : self.send_to_peer(*frame, ticket);
        },
    .in_transit =
        [](ndv_link* link, u32 dest_qpn, u64 ticket) noexcept {
          PeerLink* peer = static_cast<FabricLink*>(link)->peer_table_.linked_peer(dest_qpn);
          return peer != nullptr && peer->in_transit(dest_qpn, static_cast<u32>(ticket));
        },
    .can_place =
        [](ndv_link* link, u32 dest_qpn) noexcept {
          PeerLink* peer = static_cast<FabricLink*>(link)->peer_table_.linked_peer(dest_qpn);
          return peer != nullptr && peer->placer().is_usable();
        },
    .place =
        [](ndv_link* link, const ndv_frame* frame) noexcept {
          PeerTable& peer_table = static_cast<FabricLink*>(link)->peer_table_;
          PeerLink* peer = peer_table.linked_peer(frame->header.dest_qpn);
          return peer != nullptr && peer->place(*frame);
        },
    .can_refer =
        [](ndv_link* link, u32 dest_qpn) noexcept {
          const FabricLink& self = *static_cast<FabricLink*>(link);
          PeerLink* peer = self.peer_table_.linked_peer(dest_qpn);
          return peer != nullptr && self.board_.view().capture == 0 && peer->can_fetch();
        },
    .fetch =
        [](ndv_link* link, const ndv_frame* frame, const ndv_payload* sink) noexcept {
          PeerLink* peer =
              static_cast<FabricLink*>(link)->peer_table_.peer_for(frame->header.src_qpn);
          return peer != nullptr && peer->placer().fetch(*frame, *sink);
        },
    .flush = nullptr,
};

FabricLink::FabricLink(PeerTable& peer_table, const ExportTable& board)
    : ndv_link{.ops = &kOps,
               .max_payload = kMaxFramePayload,
               .max_read = kMaxRead,
               .window = 0,
               .lossy = false},
      peer_table_(peer_table),
      board_(board) {}

unsigned FabricLink::resume_waiters(PeerLink& peer) {
  unsigned count = 0;
  for (; count < kWaitersPerTurn; ++count) {
    const auto qpn = peer.next_waiter();
    if (!qpn) {
      break;
    }
    ndv_qp_work(device_, *qpn);
  }
  return count;
}

bool FabricLink::expects_bulk() const {
  return std::ranges::any_of(peer_table_.peers(), [time = now()](const auto& peer) {
    return peer->last_bulk() + kLingerNanoseconds > time;
  });
}

bool FabricLink::has_work() const {
  return std::ranges::any_of(peer_table_.peers(), [](const auto& peer) {
    return peer->has_frame() || peer->has_offer() || (peer->has_waiters() && peer->can_resume());
  });
}

void FabricLink::prod_stalled_peers() {
  std::ranges::for_each(peer_table_.peers(), &PeerLink::prod_if_stalled);
}

void FabricLink::quiesce() {
  // Pairs with the barrier in DirectAccess::place().
  ndv_full_barrier();
  std::ranges::for_each(peer_table_.peers(), &PeerLink::quiesce);
}

}  // namespace ndv::shm

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// All of a process's links to the others of its fabric.
//
// To the engine it is the link for datagrams, and for a connection whose own link does not exist
// yet. To a poll it is the few links that have been busy lately, which are watched directly, and
// the doorbell bitmap for all the others. So idle peers cost a poll nothing.
#pragma once

#include "embedded/shm/peer_table.hpp"

namespace ndv::shm {

class FabricLink final : public host::PolledLink, public host::Neighbours, public ndv_link {
 public:
  FabricLink(fabric::Membership& membership, const ExportTable& exports, host::Progress& progress,
             host::PeerWatch& watch, host::Lanes& lanes);

  void start(ndv_device* device, ndv_link* wire);
  PeerTable& peers() { return peers_; }
  // The best link that there is now to a QP of another process. Null if it is not on `node`.
  ndv_link* link_to(u32 qpn, std::optional<unsigned> node);
  // After the lanes have changed.
  void follow_faults() const;

  // Returns once no direct write under the key, or to the QP, can land that it allowed before.
  void await_key(u32 key) const;
  void await_qp(u32 qpn) const;
  // For a poller that has found nothing for a while.
  void wake_stalled_peers() const;

  unsigned poll() override {
    PeerLink* first = watched_[0].load(std::memory_order_acquire);
    const bool is_alone = first != nullptr &&
                          watched_[1].load(std::memory_order_relaxed) == nullptr &&
                          !home_.exports.doorbell_bitmap.is_rung();
    return is_alone ? first->poll() : poll_all();
  }
  unsigned serve() override;
  unsigned release() override;
  void collect() override;
  bool has_work() override;
  u32 frames_taken() const override;
  void set_attention(u64 attention) override { ndv_store(&home_.exports.attention, attention); }
  host::WakeCounter& wake_counter() override { return home_.exports.wakes; }
  u32 take_wake_reasons() override { return ndv_exchange(&home_.exports.wake_reasons, 0U); }
  void tick() override;
  void handle(int /*fd*/) override { peers_.handle_callers(); }
  int tend() override {
    home_.delays.set_alarm();
    return peers_.tend();
  }

  void meet(fabric::Group group) override { peers_.connect_all(group); }
  unsigned departures() const override { return peers_.departures(); }
  bool forward(const ndv_frame& frame) override;
  ndv_link_verdict send_to_group(const ndv_frame& frame) override;

 private:
  static constexpr u32 kMostWatched = 16;
  static const ndv_link_ops kOps;

  ndv_link_verdict send_to_peer(const ndv_frame& frame, u64 receipt);
  unsigned poll_all();
  unsigned serve_doorbell();
  void watch(PeerLink& link);
  template <typename Visit>
  void for_each_watched(Visit visit) const {
    const std::atomic<PeerLink*>* entry = watched_.data();
    while (PeerLink* link = (entry++)->load(std::memory_order_acquire)) {
      visit(*link);
    }
  }

  // Ends with a null. A poll that races with a change may miss a link, or see one twice.
  std::array<std::atomic<PeerLink*>, kMostWatched + 1> watched_{};
  LinkHome home_;

  host::Lock watch_lock_;
  u32 watched_count_ = 0;
  std::array<u32, kMostWatched> activity_at_last_tick_{};

  PeerTable peers_;
};

}  // namespace ndv::shm

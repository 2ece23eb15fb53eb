// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The engine's one link to all the other processes of the fabric.
#pragma once

#include "embedded/shm/peer_table.hpp"

namespace ndv::shm {
using namespace host;

class FabricLink : public ndv_link {
 public:
  FabricLink(PeerTable& peer_table, const ExportTable& board);

  void set_device(ndv_device* device) { device_ = device; }
  // The link by which the packets count that peers pass on.
  void set_wire(ndv_link* wire) { wire_ = wire; }

  // Hands the engine a turn's worth of what has come, and of the QPs that now have room. Returns
  // how much there was.
  unsigned serve() {
    unsigned count = 0;
    for (const auto& peer : peer_table_.peers()) {
      if (peer->has_frame()) {
        count += peer->receive(device_, this, wire_);
      }
      if (ndv_unlikely(peer->has_offer())) {
        peer->assist(board_.view());
        ++count;
      }
      if (ndv_unlikely(peer->has_waiters())) {
        count += resume_waiters(*peer);
      }
    }
    return count;
  }

  // Whether a peer is in a run of long messages, whose next part is worth staying awake for.
  bool expects_bulk() const;
  bool has_work() const;
  void prod_stalled_peers();
  // As ndv_exposure_ops.quiesce.
  void quiesce();

 private:
  ndv_link_verdict send_to_peer(const ndv_frame& frame, u64* ticket);
  ndv_link_verdict send_to_group(const ndv_frame& frame);
  void count_loss(const ndv_frame& frame) const;
  unsigned resume_waiters(PeerLink& peer);

  PeerTable& peer_table_;
  const ExportTable& board_;
  ndv_device* device_ = nullptr;
  ndv_link* wire_ = nullptr;
  static const ndv_link_ops kOps;
};

}  // namespace ndv::shm

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What injected faults remember of each of the process's QPs. It takes memory only for those whose
// frames have met one.
#pragma once

#include "embedded/host/link_model.hpp"
#include "embedded/host/mapping.hpp"
#include "embedded/host/support.hpp"
#include "fabric/membership.hpp"
#include "fabric/nodes.hpp"

namespace ndv::host {

// Of the names of this node and another, in that order.
inline u64 hash_of_way(const fabric::Membership& membership, unsigned to_node) {
  const fabric::Directory& directory = membership.directory();
  return Dice(hash_of_node(directory, membership.self().node), hash_of_node(directory, to_node))
      .next();
}

// A QP's requests, or its responses. The QP's lock guards it.
struct Stream {
  Sequence dropped;  // by `ndv fault drop`
  Sequence carried;  // by a link between nodes
  // These start afresh whenever the faults are read.
  u32 epoch;
  Pace pace;
  u32 multicasts;
  u32 multicast_psn;  // of the last
};

class Streams {
 public:
  // Before a QP of the block exists.
  void add_block(u32 block) { place_of_[block] = blocks_++; }

  Stream& of(u32 qpn, bool of_responses) const {
    const size_t index = size_t{place_of_[block_of(qpn)]} * NDV_QPN_BLOCK + qpn % NDV_QPN_BLOCK;
    return memory_.as<Stream>()[2 * index + (of_responses ? 1 : 0)];
  }
  // For a QP that has just been reset, and so sends nothing.
  void forget(u32 qpn) const {
    for (const bool of_responses : {false, true}) {
      if (Stream& stream = of(qpn, of_responses); !stream.dropped.has({}) || stream.epoch != 0) {
        stream = {};
      }
    }
  }
  Stream& of(const ndv_frame_header& leaving) const {
    return of(leaving.src_qpn, leaving.op >= NDV_FRAME_ACK);
  }

 private:
  Mapping memory_{size_t{2} * kMaxOwnBlocks * NDV_QPN_BLOCK * sizeof(Stream)};
  std::array<u8, fabric::kBlocks> place_of_{};
  std::atomic<u8> blocks_ = 0;
};

}  // namespace ndv::host

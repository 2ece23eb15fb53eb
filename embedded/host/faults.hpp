// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The faults that hit every frame of a process, wherever it goes. Any thread may call.
#pragma once

#include <mutex>

#include "embedded/host/streams.hpp"
#include "fabric/roster.hpp"

namespace ndv::host {

class Faults {
 public:
  Faults(const fabric::Membership& membership, const Streams& streams)
      : membership_(membership), streams_(streams) {}

  // Returns whether there is any.
  bool set(const fabric::Conditions& conditions) {
    const std::lock_guard guard(lock_);
    down_ports_ = conditions.down_ports[membership_.self().node];
    seed_ = conditions.seed;
    serial_ = conditions.drop_serial;
    drops_per_million_ = conditions.drops_per_million;
    delay_ = conditions.delay_nanoseconds;
    return down_ports_ != 0 || drops_per_million_ != 0 || delay_ != 0;
  }

  // A QP that has no port yet takes no frame anyway.
  bool is_down(fabric::PortId port) const {
    return port.number != 0 && (down_ports_ & port.bit()) != 0;
  }
  u64 delay() const { return delay_; }

  // These need the lock of the frame's QP. One that is spared counts only once it has left.
  bool drops(const ndv_frame_header& header) {
    if (drops_per_million_ == 0) {
      return false;
    }
    Sequence& sequence = streams_.of(header).dropped;
    if (const Sequence::Terms terms{header.dest_qpn, serial_}; !sequence.has(terms)) {
      sequence.begin(terms, key_for(header));
    }
    const bool is_lost = sequence.dice_for(header).happens(drops_per_million_);
    if (is_lost) {
      sequence.pass(header);
    }
    return is_lost;
  }
  void has_left(const ndv_frame_header& header) const {
    if (drops_per_million_ != 0) {
      streams_.of(header).dropped.pass(header);
    }
  }

 private:
  unsigned node_of(u32 qpn) const noexcept try {
    return membership_.other_owner(block_of(qpn)).value_or(membership_.self()).node %
           fabric::kMaxNodes;
  } catch (const std::exception&) {
    return membership_.self().node;
  }

  u64 key_for(const ndv_frame_header& header) {
    const Uncancellable uncancellable;
    const unsigned node = node_of(header.dest_qpn);
    const u64 way = hash_of_way(membership_, node);
    const std::lock_guard guard(lock_);
    return keys_[node].next(way + seed_, serial_, header.op >= NDV_FRAME_ACK);
  }

  const fabric::Membership& membership_;
  const Streams& streams_;
  std::atomic<u32> down_ports_ = 0;
  std::atomic<u32> drops_per_million_ = 0;
  std::atomic<u32> serial_ = 0;
  std::atomic<u64> delay_ = 0;

  Lock lock_;
  u32 seed_ = 0;
  std::array<SequenceKeys, fabric::kMaxNodes> keys_;
};

}  // namespace ndv::host

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The ways between this process's node and the others: their faults, and the count of their
// traffic.
#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "embedded/host/streams.hpp"
#include "fabric/membership.hpp"
#include "fabric/traffic.hpp"

namespace ndv::host {

// When something that is on its way is due. That holds only while the fault lasts that has delayed
// it, so that healing a slow link takes no time.
struct Arrival {
  u64 time;
  u32 serial;
  u32 microseconds_in_flight;
};

// To one node and back. Any thread may call, and nothing allocates. Its lock is the innermost.
class Lane {
 public:
  Lane(fabric::LinkTraffic& traffic, const Streams& streams)
      : traffic_(traffic), streams_(streams) {}

  // In either direction.
  bool has_fault() const { return has_fault_.load(std::memory_order_relaxed); }

  // Sending. The first three need the lock of the frame's QP.

  // False if the QP has to wait for the link.
  bool admits(const ndv_frame_header& header);
  // Empty if the frame is lost.
  std::optional<Arrival> carry(const ndv_frame_header& header);
  bool is_queueing(u32 qpn);
  // For a frame that carry() has not had.
  void count(const ndv_frame_header& header);
  void count_loss();
  bool is_cut_outwards() const { return is_cut_out_; }

  // Receiving.

  bool is_cut() const { return is_cut_out_ || is_cut_in_; }
  bool is_cut_inwards() const { return is_cut_in_; }
  bool is_due(const Arrival& arrival, u64 time) const {
    return arrival.time <= time || arrival.serial != serial_in_;
  }
  void expect_frame(const Arrival& arrival);
  bool is_slow_inwards() const { return serial_in_ != 0; }
  // For a message of rdma_cm that has just been sent. It comes behind the frames that are expected.
  Arrival arrival_of_message();

 private:
  friend class Lanes;

  void set(const fabric::LinkFault& out, const fabric::LinkFault& in, u64 names, u64 life,
           u32 epoch);
  Stream& stream_of(const ndv_frame_header& header);
  Dice roll(Stream& stream, const ndv_frame_header& header);

  fabric::LinkTraffic& traffic_;
  const Streams& streams_;
  std::atomic<bool> has_fault_ = false;
  std::atomic<bool> is_cut_out_ = false;
  std::atomic<bool> is_cut_in_ = false;
  std::atomic<u32> serial_in_ = 0;

  Lock lock_;
  fabric::LinkFault out_;
  u64 latency_in_ = 0;
  u64 last_arrival_ = 0;
  u64 names_ = 0;  // a hash of both
  u32 epoch_ = 0;
  SequenceKeys keys_;
};

// Any thread may call. Failures are std::system_error.
class Lanes {
 public:
  Lanes(const fabric::Membership& membership, std::string node, const Streams& streams)
      : membership_(membership), node_(std::move(node)), streams_(streams) {}

  // Null for this node. A lane lasts as long as this object.
  Lane* to(unsigned node);
  // `life` is that of the fabric's conditions.
  void follow(const fabric::StandingFaults& faults, u64 life);

 private:
  struct BothWays {
    fabric::LinkFault out;
    fabric::LinkFault in;
  };

  void update(unsigned node, Lane& lane);

  const fabric::Membership& membership_;
  const std::string node_;
  const Streams& streams_;

  std::mutex mutex_;
  std::map<std::string, BothWays> faults_;  // by the other node
  u64 life_ = 0;
  u32 epoch_ = 0;
  std::shared_ptr<fabric::NodeTraffic> traffic_;
  std::map<unsigned, Lane> lanes_;
};

}  // namespace ndv::host

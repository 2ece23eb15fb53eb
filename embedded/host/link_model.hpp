// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What a link with a fault does to frames. It has no clock, lock or thread of its own.
//
// A link sends one frame after the other at its bandwidth. Each then flies for the latency, while
// the next ones follow. Times are in nanoseconds.
#pragma once

#include <atomic>

#include "embedded/host/dice.hpp"
#include "engine/link.h"
#include "fabric/standing_faults.hpp"

namespace ndv::host {

// The choices for one QP's requests, or for its responses. They depend on no number that the fabric
// has given out, and on no PSN's value, which programs choose at random. Zeros are a fit start.
class Sequence {
 public:
  // Those to one destination under one fault.
  struct Terms {
    u32 destination;
    u32 serial;

    bool operator==(const Terms&) const = default;
  };

  bool has(Terms terms) const { return terms_ == terms; }
  void begin(Terms terms, u64 key) {
    *this = {};
    terms_ = terms;
    key_ = key;
  }

  // A frame gets the same dice on its first try, however many others have been repeated before it.
  Dice dice_for(const ndv_frame_header& header) const;
  // The frame has left, or is lost.
  void pass(const ndv_frame_header& header);

 private:
  bool is_repeat(const ndv_frame_header& header) const;

  Terms terms_{};
  u64 key_ = 0;
  u64 frames_ = 0;   // that were no repeats
  u32 repeats_ = 0;  // since the last of those
  u32 highest_psn_ = 0;
};

// Gives each Sequence to one node its key, by the order in which they begin.
class SequenceKeys {
 public:
  u64 next(u64 seed, u32 serial, bool of_responses);

 private:
  u32 serial_ = 0;
  std::array<u32, 2> begun_{};
};

// Keeps a QP to two turns in the link's queue, so that busy QPs get equal shares.
class Pace {
 public:
  static constexpr u64 kTurn = 1'000'000;

  bool admits(u64 now) const { return left_of_turn_ != 0 || now >= end_of_last_turn_; }
  // Whether the QP's frames may be unanswered only because they have had to queue.
  bool is_queueing(u64 now) const { return now < queued_until_ + 4 * kTurn; }
  void add(u64 now, u64 duration, u64 departure);

 private:
  u64 left_of_turn_ = 0;
  u64 end_of_last_turn_ = 0;
  u64 last_departure_ = 0;
  u64 queued_until_ = 0;
};

struct Passage {
  bool is_lost;
  u64 departure;  // of its last bit
  u64 arrival;    // unless an earlier frame comes later
};

// A link carries no more than this in one latency, which bounds what a receiver has to hold.
inline constexpr u64 kMostBytesInFlight = 32 * 1024 * 1024;
// About what the headers of a RoCEv2 packet take.
inline constexpr u32 kFrameOverhead = 64;

// `busy_until` is the link's, which all of a node's processes share.
Passage pass_over(const fabric::LinkFault& fault, std::atomic_ref<uint64_t> busy_until,
                  const ndv_frame_header& header, Dice dice, Pace& pace, u64 now);

}  // namespace ndv::host

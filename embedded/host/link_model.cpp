// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/host/link_model.hpp"

#include <algorithm>

namespace ndv::host {
namespace {

constexpr u32 kPsnMask = 0xffffff;

u64 time_to_send(const fabric::LinkFault& fault, u64 bytes) {
  constexpr u64 kBitNanoseconds = 8'000'000'000;
  return std::max<u64>(
      fault.bits_per_second != 0 ? bytes * kBitNanoseconds / fault.bits_per_second : 0,
      bytes * fault.latency_nanoseconds / kMostBytesInFlight);
}

}  // namespace

bool Sequence::is_repeat(const ndv_frame_header& header) const {
  return frames_ != 0 && header.transport == NDV_QPT_RC &&
         ((highest_psn_ - header.psn) & kPsnMask) <= kPsnMask / 2;
}

Dice Sequence::dice_for(const ndv_frame_header& header) const {
  return is_repeat(header) ? Dice(key_ + repeats_ + 1, frames_) : Dice(key_, frames_);
}

void Sequence::pass(const ndv_frame_header& header) {
  if (is_repeat(header)) {
    ++repeats_;
  } else {
    ++frames_;
    repeats_ = 0;
    highest_psn_ = header.psn;
  }
}

u64 SequenceKeys::next(u64 seed, u32 serial, bool of_responses) {
  if (std::exchange(serial_, serial) != serial) {
    begun_ = {};
  }
  const u64 kind = of_responses ? 1 : 0;
  return Dice(seed, u64{begun_[kind]++} << 1 | kind).next();
}

void Pace::add(u64 now, u64 duration, u64 departure) {
  if (left_of_turn_ == 0) {
    left_of_turn_ = kTurn;
    end_of_last_turn_ = last_departure_;
  }
  left_of_turn_ -= std::min(left_of_turn_, duration);
  last_departure_ = departure;
  queued_until_ = departure > now + kTurn ? departure : queued_until_;
}

Passage pass_over(const fabric::LinkFault& fault, std::atomic_ref<uint64_t> busy_until,
                  const ndv_frame_header& header, Dice dice, Pace& pace, u64 now) {
  const u64 duration = time_to_send(fault, ndv_frame_payload_size(&header) + kFrameOverhead);
  uint64_t free_at = busy_until.load(std::memory_order_relaxed);
  u64 departure = 0;
  do {
    departure = std::max<u64>(free_at, now) + duration;
  } while (!busy_until.compare_exchange_weak(free_at, departure, std::memory_order_relaxed));
  pace.add(now, duration, departure);
  const bool is_lost = dice.happens(fault.losses_per_million);
  const u64 jitter = std::min(fault.jitter_nanoseconds, fault.latency_nanoseconds);
  return {is_lost, departure,
          departure + fault.latency_nanoseconds - jitter + dice.next() % (2 * jitter + 1)};
}

}  // namespace ndv::host

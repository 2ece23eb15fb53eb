// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/shm/delay_line.hpp"

#include <algorithm>

#include "embedded/shm/ring.hpp"

namespace ndv::shm {

void Delays::expect(u64 time) {
  const std::lock_guard guard(lock_);
  if (time < next_due_) {
    next_due_ = time;
    progress_.set_holding(true);
    progress_.wake_at(time);
  }
}

bool Delays::take_if_due() {
  if (!is_due()) {
    return false;
  }
  const std::lock_guard guard(lock_);
  progress_.set_holding(false);
  return next_due_.exchange(kNever) != kNever;
}

// The alarm keeps only the earliest of the times that it has been given.
void Delays::set_alarm() {
  if (const u64 time = next_due_; time != kNever && time > host::now()) {
    progress_.wake_at(time);
  }
}

bool DelayLine::add(const host::Arrival& arrival, const ndv_frame& frame) noexcept try {
  const std::lock_guard guard(delays_.lock_);
  std::pmr::vector<u8> payload(frame.payload.count != 0 ? frame.header.length : 0, &delays_.arena_);
  ndv_payload_read(&frame.payload, payload.data());
  frames_.push_back({arrival, frame.header, *frame.path, std::move(payload)});
  return true;
} catch (const std::bad_alloc&) {
  return false;
}

void DelayLine::remove_first() {
  const std::lock_guard guard(delays_.lock_);
  frames_.pop_front();
}

bool DelayLine::has_late_response_from(u32 qpn) const {
  const u64 time = host::now();
  const std::lock_guard guard(delays_.lock_);
  return std::ranges::any_of(frames_, [&](const Held& held) {
    return held.header.src_qpn == qpn && is_response(held.header) &&
           (held.arrival.time <= time ||
            held.arrival.time > time + u64{held.arrival.microseconds_in_flight + 1} * 1000);
  });
}

}  // namespace ndv::shm

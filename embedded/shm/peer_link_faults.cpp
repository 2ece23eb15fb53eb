// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The way of a frame over a link between two nodes that has a fault.
//
// The reader's count cannot acknowledge a frame that has yet to arrive, nor be lost or delayed
// itself. So while either direction has a fault, frames have no receipt, and get a frame in answer.
#include <mutex>

#include "embedded/shm/peer_link.hpp"

namespace ndv::shm {
namespace {

// The largest packet, so that what is lost and queued is about as on a wire.
constexpr u32 kPayloadUnderFault = 4096;
constexpr unsigned kReleasesPerTurn = 64;
constexpr u64 kOverdue = 1'000'000;

}  // namespace

void PeerLink::follow_faults() {
  const std::lock_guard guard(lock_);
  fit_payload();
  if (holds_frames()) {
    home_.delays.expect(host::now());
  }
}

// Needs the lock.
void PeerLink::fit_payload() {
  const host::Lane* lane = lane_;
  ndv_store(&max_payload,
            lane != nullptr && lane->has_fault() ? kPayloadUnderFault : writer_.max_payload());
}

// Needs the lock. After a fault, a plain frame must not overtake one that the peer holds or may yet
// hold. It looks at its clock once more after it has said that it holds one.
bool PeerLink::times_frames(const host::Lane& lane) {
  if (last_arrival_ != 0 && !lane.has_fault() &&
      (writer_.is_drained() || host::now() > last_arrival_)) {
    ndv_full_barrier();
    last_arrival_ = ndv_load(&writer_.layout()->held_until) != 0 ? last_arrival_ : 0;
  }
  return lane.has_fault() || last_arrival_ != 0;
}

// Needs the lock. Returns as RingWriter::fill() does.
bool PeerLink::put_timed(host::Lane& lane, const ndv_frame& frame) {
  const std::optional<host::Arrival> arrival = lane.carry(frame.header);
  if (!arrival) {
    ndv_link_dropped(home_.device, frame.header.src_qpn, "a frame is lost to an injected fault");
    return true;
  }
  last_arrival_ = std::max({last_arrival_, arrival->time, u64{1}});
  const auto reservation = writer_.reserve(frame, 0, reader_.consumed(), kTimed, &*arrival);
  const bool is_filled = RingWriter::fill(reservation, frame);
  RingWriter::publish(reservation);
  notify();
  return is_filled;
}

// These three need the right to read.

ndv_apart void PeerLink::receive_timed(const Slot& slot, const u8* payload) {
  host::Lane* lane = lane_;
  const u32 length = has_payload(slot.header.op) ? slot.header.length : 0;
  const host::Arrival arrival = reader_.arrival();
  bool is_held = lane != nullptr && line_.first() != nullptr;
  if (lane != nullptr && !is_held && !lane->is_due(arrival, host::now())) {
    ndv_exchange(&reader_.layout()->held_until, arrival.time);
    is_held = !lane->is_due(arrival, host::now());
  }
  if (is_held) {
    ndv_span span{nullptr, reinterpret_cast<uintptr_t>(payload), length, 0};
    if (!line_.add(arrival, {slot.header, {&span, length != 0 ? 1U : 0U}, &reader_.path()})) {
      ndv_link_dropped(home_.device, slot.header.dest_qpn, "no memory for a frame in flight");
    }
    lane->expect_frame(arrival);
  } else {
    deliver_timed(slot.header, reader_.path(), {payload, length});
  }
  publish_first_held();
  reader_.release();
}

void PeerLink::deliver_timed(ndv_frame_header header, const ndv_path& path,
                             std::span<const u8> payload) {
  if (const host::Lane* lane = lane_; lane != nullptr && lane->is_cut_inwards()) {
    ndv_link_dropped(home_.device, header.dest_qpn, "a frame is lost to an injected fault");
    return;
  }
  header.flags |= NDV_FRAME_HELD;
  ndv_span span{nullptr, reinterpret_cast<uintptr_t>(payload.data()),
                static_cast<u32>(payload.size()), 0};
  const ndv_frame frame{header, {&span, payload.empty() ? 0U : 1U}, &path};
  ndv_receive(home_.device, this, &frame);
}

void PeerLink::publish_first_held() {
  const DelayLine::Held* first = line_.first();
  const u64 time = first != nullptr ? host::now() : 0;
  const u64 due =
      first != nullptr && !lane_.load()->is_due(first->arrival, time) ? first->arrival.time : time;
  holds_frames_ = first != nullptr;
  ndv_store_release(&reader_.layout()->held_until, due);
  if (first != nullptr) {
    home_.delays.expect(due);
  }
}

unsigned PeerLink::release() {
  if (!try_begin_reading()) {
    home_.delays.expect(host::now());
    return 0;
  }
  const u64 time = host::now();
  unsigned work = 0;
  for (const DelayLine::Held* held = line_.first();
       held != nullptr && work < kReleasesPerTurn && lane_.load()->is_due(held->arrival, time);
       held = line_.first(), ++work) {
    deliver_timed(held->header, held->path, held->payload);
    line_.remove_first();
  }
  publish_first_held();
  end_reading();
  return work;
}

// Needs the lock. A QP's timeout counts the latency, as on an adapter, but neither the wait for the
// link nor that for a processor.
bool PeerLink::is_held_up(host::Lane& lane, u32 qpn) const {
  const u64 due_at_peer = ndv_load_acquire(&writer_.layout()->held_until);
  return is_live() &&
         (lane.is_queueing(qpn) || (due_at_peer != 0 && due_at_peer + kOverdue < host::now()));
}

}  // namespace ndv::shm

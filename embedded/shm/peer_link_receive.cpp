// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The way of a frame, and of an acknowledgement, out of a link.
#include <mutex>

#include "embedded/shm/peer_link.hpp"

namespace ndv::shm {
namespace {

// Bounds the time that one poll spends on one peer: in frames, and pages that they carry.
constexpr unsigned kWorkPerTurn = 32;
constexpr u32 kBytesPerWork = 4096;

}  // namespace

bool PeerLink::has_work() const {
  return (waiters_.size() != 0 && has_room_for_waiter()) ||
         (!failed_.load(std::memory_order_relaxed) && (reader_.has_frame() || writer_.has_news()));
}

unsigned PeerLink::serve() {
  if (ndv_unlikely(!try_begin_reading())) {
    return 0;
  }
  unsigned work = 0;
  if (ndv_likely(!failed_.load(std::memory_order_relaxed))) {
    work = reader_.has_frame() ? take_frames() : take_count();
  }
  end_reading();
  if (ndv_unlikely(waiters_.size() != 0)) {
    work += resume_waiters();
  }
  return work;
}

ndv_hot unsigned PeerLink::take_frames() {
  unsigned work = 0;
  do {
    Slot slot;
    const u8* payload = reader_.take(slot);
    if (ndv_unlikely(payload == nullptr)) {
      fail();
      return work;
    }
    if (slot.consumed != writer_.retired()) {
      take_carried_count(slot.consumed);
    }
    if (ndv_unlikely((slot.flags & kFromWire) != 0 ||
                     !ndv_receive_short(home_.device, this, &slot.header, payload))) {
      receive_slowly(slot, payload);
    } else if (slot.header.op > NDV_FRAME_WRITE) {
      reader_.release();
    }
    work += 1 + slot.header.length / kBytesPerWork;
  } while (work < kWorkPerTurn && reader_.has_frame());
  first_skips_.store(kSkipsForReply, std::memory_order_relaxed);
  if (ndv_unlikely(needs_notice())) {
    report_count();
  }
  return work;
}

// Only a receipt, or a want of room, makes the count worth a wake.
ndv_apart void PeerLink::report_count() {
  // Pairs with the barrier in the peer's add_waiter().
  ndv_full_barrier();
  if (std::exchange(peer_awaits_count_, false) || reader_.waiting() != kNothingWaits) {
    const std::lock_guard guard(lock_);
    notify();
  }
}

ndv_apart void PeerLink::receive_slowly(const Slot& slot, const u8* payload) {
  const ndv_frame_header& header = slot.header;
  const bool from_wire = (slot.flags & kFromWire) != 0;
  const u32 length = has_payload(header.op) ? header.length : 0;
  ndv_span span{nullptr, reinterpret_cast<uintptr_t>(payload), length, 0};
  const ndv_frame frame{header, {&span, length != 0 ? 1U : 0U}, &reader_.path()};
  const Consumed before = reader_.consumed();
  if (ndv_link* way = from_wire ? home_.wire : this) {
    ndv_receive(home_.device, way, &frame);
  }
  if (reader_.consumed() != before) {
    return;
  }
  if (!from_wire && awaits_acknowledgement(header)) {
    reader_.refuse();
  } else {
    reader_.release();
  }
}

// A look at the ring may have overtaken the count that a frame carries.
ndv_hot void PeerLink::take_carried_count(Consumed consumed) {
  if (writer_.is_ahead(consumed)) {
    retire_up_to(consumed);
  }
}

ndv_hot unsigned PeerLink::take_count() {
  const Consumed consumed = writer_.consumed();
  if (ndv_unlikely(!writer_.is_ahead(consumed))) {
    if (consumed != writer_.retired()) {
      fail();
    }
    return 0;
  }
  first_skips_.store(0, std::memory_order_relaxed);
  retire_up_to(consumed);
  return 1;
}

inline void PeerLink::retire_up_to(Consumed consumed) {
  writer_.retire(consumed, [this](u64 receipt) { ndv_link_acknowledged(home_.device, receipt); });
}

}  // namespace ndv::shm

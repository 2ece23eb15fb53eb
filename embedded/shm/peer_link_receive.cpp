// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The way of a frame, and of an acknowledgement, out of a link.
#include <chrono>
#include <mutex>
#include <thread>

#include "embedded/shm/peer_link.hpp"

namespace ndv::shm {
namespace {

// Bounds the time that one poll spends on one peer: in frames, and pages that they carry.
constexpr unsigned kWorkPerTurn = 32;
constexpr u32 kBytesPerWork = 4096;

}  // namespace

bool PeerLink::has_work() const {
  return (has_waiters() && has_room_for_waiter()) ||
         (!failed_.load(std::memory_order_relaxed) && (reader_.has_frame() || writer_.has_news()));
}

unsigned PeerLink::poll() {
  if (reader_.has_frame()) {
    return take_frames();
  }
  const u32 in_use = writer_.in_use();
  if (const u32 skips = skips_.load(std::memory_order_relaxed); in_use != 0 && skips != 0) {
    skips_.store(skips - 1, std::memory_order_relaxed);
    return 0;
  }
  if (in_use != 0) {
    skips_.store(in_use - 1, std::memory_order_relaxed);
    if (writer_.has_news()) {
      return take_count();
    }
  }
  return ndv_unlikely(has_waiters()) ? resume_waiters(0) : 0;
}

unsigned PeerLink::serve() {
  if (failed_) {
    return resume_waiters(0);
  }
  if (reader_.has_frame()) {
    return take_frames();
  }
  return writer_.has_news() ? take_count() : resume_waiters(0);
}

inline bool PeerLink::begin_turn() {
  return !failed_.load(std::memory_order_relaxed) && try_begin_reading();
}

inline unsigned PeerLink::finish_turn(unsigned work) {
  end_reading();
  return ndv_unlikely(has_waiters()) ? resume_waiters(work) : work;
}

inline bool PeerLink::retire_up_to(Consumed consumed) {
  return writer_.retire(consumed,
                        [this](u64 receipt) { ndv_link_acknowledged(home_.device, receipt); });
}

// A frame may be held up for any time after it has taken its count, and counts wrap. So whenever
// looks have moved a quarter of the way round, the next ringful of frames is not believed.
ndv_hot void PeerLink::retire_by_look() {
  constexpr u16 kQuarter = 1 << 14;
  const Consumed before = writer_.retired();
  const Consumed consumed = writer_.consumed();
  if (ndv_unlikely(!retire_up_to(consumed) && consumed != before)) {
    fail();
  }
  if (ndv_unlikely((before.frames() ^ consumed.frames()) >= kQuarter)) {
    doubtful_counts_ = kSlots;
  }
}

inline void PeerLink::retire_by_frame(Consumed carried) {
  if (ndv_likely(doubtful_counts_ == 0)) {
    retire_up_to(carried);
  } else {
    --doubtful_counts_;
    retire_by_look();
  }
}

inline void PeerLink::receive(const Slot& slot, const u8* payload) {
  if (ndv_unlikely(!ndv_receive_short(home_.device, this, &slot.header, payload))) {
    receive_slowly(slot, payload);
  } else if (slot.header.op > NDV_FRAME_WRITE) {
    reader_.release();
  }
}

// Returns the pages copied, or a whole turn's work to end the turn.
ndv_apart unsigned PeerLink::receive_with_bulk(const Slot& slot) {
  const u8* payload = reader_.payload_of(slot);
  if (payload == nullptr) {
    fail();
    return kWorkPerTurn;
  }
  if ((slot.flags & (kFromWire | kTimed)) == 0) {
    receive(slot, payload);
  } else if ((slot.flags & kFromWire) != 0) {
    receive_slowly(slot, payload);
  } else {
    receive_timed(slot, payload);
  }
  return slot.header.length / kBytesPerWork;
}

ndv_hot unsigned PeerLink::take_frames() {
  if (ndv_unlikely(!begin_turn())) {
    return 0;
  }
  unsigned work = 0;
  for (Slot slot; work < kWorkPerTurn && reader_.take(slot, work != 0); ++work) {
    // A look at the ring may have overtaken the count that a frame carries.
    if (ndv_unlikely(slot.consumed != writer_.retired())) {
      retire_by_frame(slot.consumed);
    }
    if (ndv_unlikely(!RingReader::is_plain(slot))) {
      work += receive_with_bulk(slot);
    } else {
      receive(slot, RingReader::inline_payload(slot));
    }
  }
  first_skips_.store(kSkipsForReply, std::memory_order_relaxed);
  if (ndv_unlikely(needs_notice())) {
    report_count();
  }
  return finish_turn(work);
}

ndv_hot unsigned PeerLink::take_count() {
  if (ndv_unlikely(!begin_turn())) {
    return 0;
  }
  first_skips_.store(0, std::memory_order_relaxed);
  retire_by_look();
  return finish_turn(1);
}

// The right to read is held only by this process's threads, and for one turn.
void PeerLink::collect() {
  while (writer_.in_use() != 0 && writer_.has_news() && !failed_ && take_count() == 0) {
    std::this_thread::sleep_for(std::chrono::microseconds(20));
  }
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

}  // namespace ndv::shm

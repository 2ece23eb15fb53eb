// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The way of a frame into a link.
#include <mutex>

#include "embedded/shm/peer_link.hpp"
#include "engine/engine.h"

namespace ndv::shm {
namespace {

// A longer payload is copied without the link's lock, so that other QPs need not wait for it.
constexpr u32 kLongestLockedCopy = 1024;

PeerLink& peer_link_of(ndv_link* link) {
  return *static_cast<PeerLink*>(link);
}

}  // namespace

const ndv_link_ops PeerLink::kOps = {
    .send = [](ndv_link* link, const ndv_frame* frame,
               u64 receipt) noexcept { return peer_link_of(link).send(*frame, receipt); },
    .flush = nullptr,
    .send_short = send_short,
    .acknowledge =
        [](ndv_link* link) noexcept {
          peer_link_of(link).reader_.release();
          peer_link_of(link).peer_awaits_count_ = true;
        },
    .in_transit =
        [](ndv_link* link, u32 qpn, u32 dest_qpn) noexcept {
          return peer_link_of(link).in_transit(qpn, dest_qpn);
        },
};

// Whatever it calls, it calls last, and so it saves no register.
ndv_hot ndv_link_verdict PeerLink::send_short(ndv_link* link, const ndv_frame_header* header,
                                              void* bytes, u64 receipt) noexcept {
  PeerLink& self = peer_link_of(link);
  if (ndv_unlikely(!fits_inline(*header) || !self.lock_.try_lock())) {
    return self.send_as_frame(*header, bytes, receipt);
  }
  if (ndv_unlikely(self.writer_.in_use() >= self.short_limit_.load(std::memory_order_relaxed) ||
                   ((header->flags & NDV_FRAME_OLDEST) != 0 && !self.peer_listens()))) {
    self.lock_.unlock();
    return self.send_as_frame(*header, bytes, receipt);
  }
  self.writer_.put_inline(*header, bytes, receipt, self.reader_.consumed());
  self.skips_.store(self.first_skips_.load(std::memory_order_relaxed), std::memory_order_relaxed);
  if (ndv_unlikely(self.needs_notice())) {
    return self.notify_and_unlock();
  }
  self.lock_.unlock();
  return NDV_LINK_TAKEN;
}

ndv_apart ndv_link_verdict PeerLink::notify_and_unlock() noexcept {
  notify_slowly();
  lock_.unlock();
  return NDV_LINK_TAKEN;
}

// A link that is down sends the QP back to the long way, where it asks for its route again.
ndv_hot ndv_link_verdict PeerLink::send_as_frame(const ndv_frame_header& header, void* bytes,
                                                 u64 receipt) noexcept {
  if (!is_live()) {
    return NDV_LINK_BUSY;
  }
  ndv_span span{nullptr, reinterpret_cast<uintptr_t>(bytes), header.length, 0};
  return send({header, {&span, 1}, nullptr}, receipt);
}

ndv_link_verdict PeerLink::send(const ndv_frame& frame, u64 receipt) {
  std::unique_lock guard(lock_);
  // With nothing of this process left in the ring, the responder's record is at rest.
  if (DirectAccess::suits(frame.header) && direct_.is_usable() && !peer_listens() &&
      writer_.is_drained()) {
    guard.unlock();
    if (carry_out(frame)) {
      return NDV_LINK_DONE;
    }
    guard.lock();
  }
  const Room room = room_for(frame);
  if (ndv_unlikely(room != Room::kFree)) {
    return room == Room::kLost   ? NDV_LINK_TAKEN
           : room == Room::kFull ? NDV_LINK_FULL
                                 : NDV_LINK_BUSY;
  }
  if (host::Lane* lane = lane_.load(std::memory_order_relaxed); ndv_unlikely(lane != nullptr)) {
    if (is_timed_) {
      return put_timed(*lane, frame) ? NDV_LINK_TAKEN : NDV_LINK_BUSY;
    }
    lane->count(frame.header);
  }
  const auto reservation = writer_.reserve(frame, receipt, reader_.consumed());
  bool is_filled = true;
  if (frame.header.length <= kLongestLockedCopy || !has_payload(frame.header.op)) {
    is_filled = RingWriter::fill(reservation, frame);
  } else {
    const bool is_on_demand = ndv_payload_is_on_demand(&frame.payload);
    BulkCopier::Copy copy = is_on_demand ? BulkCopier::Copy{} : copier_.begin(frame.header.length);
    ++copying_;
    guard.unlock();
    if (is_on_demand) {
      is_filled = RingWriter::fill(reservation, frame);
    } else {
      copy.run(frame.payload, reservation.payload);
    }
    guard.lock();
    --copying_;
    copier_.end(copy);
  }
  RingWriter::publish(reservation);
  skips_.store(first_skips_.load(std::memory_order_relaxed), std::memory_order_relaxed);
  notify();
  return is_filled ? NDV_LINK_TAKEN : NDV_LINK_BUSY;
}

ndv_apart bool PeerLink::carry_out(const ndv_frame& frame) {
  const DirectAccess::Result result = direct_.carry_out(frame);
  if (result == DirectAccess::Result::kDoneInStream) {
    const std::lock_guard guard(lock_);
    const u64 attention = ndv_load(attention_.load());
    if (attention != host::kListening && std::exchange(woken_at_, attention) != attention) {
      wake_peer(host::kStreamBegins);
    }
  }
  return result != DirectAccess::Result::kDeclined;
}

PeerLink::Room PeerLink::room_for(const ndv_frame& frame) {
  // A frame that was cut for the peer that this object served before may be too long.
  if (ndv_unlikely(!is_live() ||
                   (has_payload(frame.header.op) && frame.header.length > writer_.max_payload()))) {
    return Room::kLost;
  }
  host::Lane* lane = lane_.load(std::memory_order_relaxed);
  is_timed_ = ndv_unlikely(lane != nullptr) && times_frames(*lane);
  const bool is_busy = is_timed_ && !lane->admits(frame.header);
  // Neither a full ring nor a busy link may keep a partition from using up a QP's retries.
  if (is_timed_ && (lane->is_cut_outwards() ||
                    (is_busy && lane->is_cut() && frame.header.transport == NDV_QPT_RC))) {
    lane->count_loss();
    ndv_link_dropped(home_.device, frame.header.src_qpn, "a frame is lost to a partition");
    return Room::kLost;
  }
  if (is_busy) {
    return Room::kBusy;
  }
  const u16 flags = is_timed_ ? kTimed : 0;
  if (ndv_likely(writer_.has_room_for(frame, flags))) {
    return Room::kFree;
  }
  add_waiter(frame.header);
  if (writer_.has_room_for(frame, flags)) {
    return Room::kFree;
  }
  if (frame.header.transport != NDV_QPT_UD ||
      blockage_.lasted(writer_.consumed()) < NDV_DATAGRAM_PATIENCE) {
    return Room::kFull;
  }
  ndv_link_dropped(home_.device, frame.header.src_qpn, "a process has stopped taking datagrams");
  return Room::kLost;
}

void PeerLink::put(const ndv_frame& frame) {
  host::Lane* lane = lane_.load(std::memory_order_relaxed);
  if (is_timed_) {
    put_timed(*lane, frame);
    return;
  }
  if (lane != nullptr) {
    lane->count(frame.header);
  }
  put_plainly(frame, 0);
}

void PeerLink::put_plainly(const ndv_frame& frame, u16 flags) {
  const auto reservation = writer_.reserve(frame, 0, reader_.consumed(), flags);
  RingWriter::fill(reservation, frame);
  RingWriter::publish(reservation);
  notify();
}

// Nothing else tells this process that the peer has read such frames.
void PeerLink::forward(const ndv_frame& frame) {
  const std::lock_guard guard(lock_);
  if (is_live() && writer_.has_room_for_any()) {
    put_plainly(frame, kFromWire);
  }
  ring_own_doorbell();
}

ndv_apart void PeerLink::add_waiter(const ndv_frame_header& header) {
  home_.progress.work_queue().add(waiters_, header.src_qpn);
  if (is_response(header)) {
    turns_until_responded_ = waiters_.size();
  }
  publish_waiting();
  // Pairs with report_count() in the peer: it sees the waiter, or this sees its count. A thread
  // that is retiring that count just now may miss the waiter, so the helper has to look.
  ndv_full_barrier();
  if (writer_.has_news()) {
    skips_.store(0, std::memory_order_relaxed);
    if (!is_watched()) {
      ring_own_doorbell();
    }
    home_.progress.wake_if_asleep();
  }
}

// Needs the lock.
void PeerLink::publish_waiting() {
  Waiting waiting = waiters_.size() == 0 ? kNothingWaits : kRequestsWait;
  if (turns_until_responded_ != 0) {
    waiting = kResponsesWait;
  }
  has_waiters_.store(waiting != kNothingWaits, std::memory_order_relaxed);
  if (ndv_load(&writer_.layout()->waiting) != waiting) {
    ndv_store_release(&writer_.layout()->waiting, waiting);
  }
}

// Returns `work` and its own. A waiter stays published until it has had its turn.
ndv_apart unsigned PeerLink::resume_waiters(unsigned work) {
  constexpr unsigned kWaitersPerTurn = 16;
  if (!has_room_for_waiter()) {
    return work;
  }
  unsigned count = 0;
  for (; count < kWaitersPerTurn && has_room_for_waiter(); ++count) {
    std::unique_lock guard(lock_);
    const auto qpn = home_.progress.work_queue().take(waiters_);
    if (!qpn) {
      break;
    }
    turns_until_responded_ -= std::min(turns_until_responded_, 1U);
    guard.unlock();
    ndv_qp_work(home_.device, *qpn);
  }
  const std::lock_guard guard(lock_);
  turns_until_responded_ = std::min(turns_until_responded_, waiters_.size());
  publish_waiting();
  return work + count;
}

// The checks follow a request and its response on their way, so neither can slip between two.
bool PeerLink::in_transit(u32 qpn, u32 dest_qpn) {
  const std::lock_guard guard(lock_);
  host::Lane* lane = lane_;
  if (failed_ || (lane != nullptr && lane->is_cut())) {
    return false;
  }
  // A peer that has never had this side's exports hangs up without a wake.
  if (is_live() && is_hung_up_on()) {
    home_.put_off();
  }
  // What a peer that has gone has not read, it never will.
  if (writer_.holds_request_of(qpn, is_live())) {
    return true;
  }
  if ((lane != nullptr && is_held_up(*lane, qpn)) ||
      (is_live() && (!is_attached() || reader_.waiting() == kResponsesWait))) {
    return true;
  }
  ndv_full_barrier();
  return reader_.has_response_from(dest_qpn) ||
         (holds_frames() && line_.has_late_response_from(dest_qpn));
}

}  // namespace ndv::shm

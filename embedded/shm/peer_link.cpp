// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/shm/peer_link.hpp"

#include <sys/mman.h>
#include <sys/socket.h>

#include <algorithm>
#include <chrono>
#include <mutex>
#include <thread>

#include "fabric/socket.hpp"

namespace ndv::shm {
namespace {

// Bounds the time that one poll spends on one peer.
constexpr unsigned kFramesPerTurn = 32;
// About what it costs to wake a helper.
constexpr u64 kStallNanoseconds = 30'000;

}  // namespace

void PeerLink::open(const fabric::Descriptor& ring, u32 bulk_size) {
  const std::lock_guard guard(lock_);
  writer_ = RingWriter(ring, bulk_size);
  nudged_at_ = kPolling;
  stall_ = {};
  blockage_ = {};
  failed_ = false;
  live_ = true;
}

void PeerLink::set_outgoing(fabric::Descriptor socket) {
  outgoing_ = std::move(socket);
  if (failed_) {
    ::shutdown(outgoing_.get(), SHUT_WR);
  }
}

void PeerLink::attach(Incoming& incoming, u32 bulk_size, bool may_place) {
  Mapping board(incoming.board, sizeof(ExportLayout), PROT_READ);
  const std::lock_guard guard(lock_);
  reader_.attach(incoming.ring, bulk_size);
  board_ = std::move(board);
  attention_ = &board_.as<ExportLayout>()->attention;
  incoming_ = std::move(incoming.socket);
  if (may_place && live_) {
    placer_.start(fabric::peer_pid(incoming_.get()), board_.as<ExportLayout>(), reader_.layout(),
                  writer_.layout());
  }
}

// The other side takes a hang-up to mean that this one has left its memory.
void PeerLink::close() {
  const std::lock_guard guard(lock_);
  live_ = false;
  placer_.stop();
  outgoing_.reset();
  incoming_.reset();
}

// The link stays until the other side hangs up in turn, since until then it may be placing data.
ndv_cold void PeerLink::fail() {
  debug("a peer's ring is corrupt; dropping the link");
  failed_ = true;
  live_ = false;
  placer_.stop();
  ::shutdown(outgoing_.get(), SHUT_WR);
}

void PeerLink::fail_if_corrupt() {
  if (live_ && writer_.is_corrupt()) {
    fail();
  }
}

bool PeerLink::retire() {
  const std::lock_guard guard(lock_);
  if (has_frame() || has_waiters() || !try_begin_reading()) {
    return false;
  }
  reader_.detach();
  offers_seen_ = 0;
  end_reading();
  writer_ = RingWriter();
  attention_ = nullptr;
  board_ = Mapping();
  return true;
}

// A link that is down takes everything.
bool PeerLink::has_room_for(const ndv_frame& frame) {
  if (!live_) {
    return true;
  }
  if (writer_.has_room_for(frame) && (is_answer(frame.header) || !reader_.is_backlogged())) {
    return true;
  }
  fail_if_corrupt();
  return !live_;
}

bool PeerLink::make_room(const ndv_frame& frame) {
  if (ndv_likely(has_room_for(frame))) {
    return true;
  }
  add_waiter(frame.header);
  // Pairs with end_reading(), here or in the peer: the reader sees the waiter, or this sees room.
  ndv_full_barrier();
  return has_room_for(frame);
}

ndv_apart bool PeerLink::gives_up_on(const ndv_frame& frame) {
  if (frame.header.transport != NDV_QPT_UD || writer_.has_room_for(frame)) {
    return false;
  }
  if (blockage_.since == 0 || blockage_.consumed != writer_.consumed()) {
    blockage_ = {writer_.consumed(), now()};
  }
  return now() - blockage_.since >= NDV_DATAGRAM_PATIENCE;
}

u32 PeerLink::put(const ndv_frame& frame) {
  if (ndv_unlikely(!live_)) {
    return 0;
  }
  const u32 ticket = writer_.put(frame);
  unconfirmed_.store(true, std::memory_order_relaxed);
  notify();
  return ticket;
}

void PeerLink::forward(const ndv_frame& frame) {
  const std::lock_guard guard(lock_);
  if (live_ && writer_.has_room_for_any()) {
    writer_.put(frame, true);
    notify();
  }
}

bool PeerLink::captures_to(u64 capture) {
  const std::lock_guard guard(lock_);
  return is_attached() && board_.as<ExportLayout>()->capture == capture;
}

void PeerLink::notify() {
  if (ndv_unlikely(attention_ == nullptr)) {
    nudge();
    return;
  }
  // No barrier is paid for here: a helper that stops polling looks once more, a tick later.
  ndv_compiler_barrier();
  if (ndv_likely(ndv_load(attention_) == kPolling)) {
    return;
  }
  // Pairs with the helper's barrier: it sees what was stored, or this sees that it sleeps anew.
  ndv_full_barrier();
  const u64 attention = ndv_load(attention_);
  if (attention != kPolling && std::exchange(nudged_at_, attention) != attention) {
    nudge();
  }
}

ndv_cold void PeerLink::nudge() {
  if (outgoing_) {
    const Uncancellable uncancellable;
    fabric::wake(outgoing_.get());
  }
}

ndv_apart void PeerLink::add_waiter(const ndv_frame_header& header) {
  waiters_.push(header.src_qpn);
  if (is_answer(header)) {
    turns_until_answered_ = waiters_.size();
  }
  publish_waiting();
}

void PeerLink::publish_waiting() {
  Waiting waiting = waiters_.empty() ? kNothingWaits : kRequestsWait;
  if (turns_until_answered_ != 0) {
    waiting = kAnswersWait;
  }
  u32* word = &writer_.layout()->waiting;
  if (ndv_load(word) != waiting) {
    ndv_store_release(word, waiting);
  }
  has_waiters_.store(waiting != kNothingWaits, std::memory_order_relaxed);
}

bool PeerLink::has_room_for_waiter() {
  if (live_ && writer_.has_room_for_any() && !reader_.is_backlogged()) {
    return true;
  }
  fail_if_corrupt();
  return !live_;
}

// A waiter stays published until the next call, by when it has had its turn.
std::optional<u32> PeerLink::next_waiter() {
  const std::lock_guard guard(lock_);
  if (!has_waiters()) {
    return std::nullopt;
  }
  publish_waiting();
  if (waiters_.empty() || !has_room_for_waiter()) {
    return std::nullopt;
  }
  turns_until_answered_ -= std::min<size_t>(turns_until_answered_, 1);
  return waiters_.pop();
}

bool PeerLink::can_resume() {
  const std::lock_guard guard(lock_);
  return has_waiters() && has_room_for_waiter();
}

// The checks follow a request and its answer on their way, so neither can slip between two.
bool PeerLink::in_transit(u32 dest_qpn, u32 ticket) {
  const std::lock_guard guard(lock_);
  if (live_) {
    writer_.refresh();
    fail_if_corrupt();
  }
  if (live_ && (writer_.holds(ticket) || !is_attached() || reader_.answers_wait())) {
    return true;
  }
  return !failed_ && reader_.has_answer_from(dest_qpn);
}

void PeerLink::prod_if_stalled() {
  if (!unconfirmed_.load(std::memory_order_relaxed)) {
    return;
  }
  const std::lock_guard guard(lock_);
  if (live_) {
    writer_.refresh();
  }
  if (!live_ || writer_.is_empty()) {
    unconfirmed_.store(false, std::memory_order_relaxed);
    stall_ = {};
  } else if (stall_.since == 0 || stall_.consumed != writer_.consumed()) {
    stall_ = {writer_.consumed(), now(), false};
  } else if (!stall_.prodded && now() - stall_.since > kStallNanoseconds) {
    stall_.prodded = true;
    nudge();
  }
}

ndv_hot unsigned PeerLink::receive(ndv_device* device, ndv_link* link, ndv_link* wire) {
  if (!try_begin_reading()) {
    return 0;
  }
  unsigned count = 0;
  for (Arrival arrival; count < kFramesPerTurn && has_frame(); ++count) {
    if (ndv_unlikely(!reader_.take(arrival))) {
      const std::lock_guard guard(lock_);
      fail();
      break;
    }
    if (arrival.span.length == kMaxFramePayload) {
      last_bulk_.store(now(), std::memory_order_relaxed);
    } else if (count + 1 < kFramesPerTurn && arrival.frame.header.length <= kLineSize &&
               reader_.is_followed_by_like(arrival.frame.header)) {
      arrival.frame.header.flags &= ~NDV_FRAME_WANTS_ACK;
    }
    if (ndv_link* way = (arrival.slot.flags & kFromWire) != 0 ? wire : link) {
      ndv_receive(device, way, &arrival.frame);
    }
    reader_.release();
  }
  end_reading();
  if (ndv_unlikely(reader_.writer_waits())) {
    const std::lock_guard guard(lock_);
    notify();
  }
  return count;
}

// With the right to read, so that no later frame of the peer overtakes the write.
void PeerLink::assist(const ExportLayout& own) {
  if (try_begin_reading()) {
    offers_seen_.store(reader_.offers(), std::memory_order_relaxed);
    placer_.assist(own);
    last_bulk_.store(now(), std::memory_order_relaxed);
    end_reading();
  }
}

bool PeerLink::can_fetch() {
  const std::lock_guard guard(lock_);
  return live_ && ndv_load(&writer_.layout()->fetches) != 0;
}

bool PeerLink::place(const ndv_frame& frame) {
  if (DirectAccess::is_worth_sharing(frame) && can_fetch()) {
    const std::lock_guard guard(lock_);
    notify();
  }
  return placer_.place(frame);
}

std::optional<u32> PeerLink::access_in_progress() {
  const std::lock_guard guard(lock_);
  if (writer_.layout() == nullptr) {
    return std::nullopt;
  }
  const u32 access = ndv_load_acquire(&writer_.layout()->accessing);
  if (access % 2 == 0 || !outgoing_ || fabric::has_hung_up(outgoing_.get())) {
    return std::nullopt;
  }
  return access;
}

void PeerLink::quiesce() {
  using std::chrono::microseconds;
  const Uncancellable uncancellable;
  placer_.await_assist();
  const auto access = access_in_progress();
  for (microseconds pause(10); access && access_in_progress() == access;) {
    std::this_thread::sleep_for(pause);
    pause = std::min(2 * pause, microseconds(10'000));
  }
}

}  // namespace ndv::shm

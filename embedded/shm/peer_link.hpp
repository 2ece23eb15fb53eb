// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// This process's end of its link to one other: a ring and a socket in each direction.
//
// The object outlives the link and is used again for another, so a stale pointer to it is safe.
// At worst a frame for a process that has gone reaches one that has no such QP.
//
// Locks, outermost first: the right to read, the engine's, the peer_table's, this object's, the
// placer's. The methods that change the link's state need the peer_table's lock.
#pragma once

#include <atomic>
#include <optional>

#include "embedded/host/qpn_queue.hpp"
#include "embedded/shm/direct_access.hpp"
#include "embedded/shm/ring.hpp"

namespace ndv::shm {
using namespace host;

class alignas(kWriterSpacing) PeerLink {
 public:
  // What the other process hands over when it connects.
  struct Incoming {
    fabric::Descriptor socket;
    fabric::Descriptor ring;
    fabric::Descriptor board;
  };

  // State.

  // From here on frames may be sent. They wait in the ring until the other side has it.
  void open(const fabric::Descriptor& ring, u32 bulk_size);
  // The socket by which the ring went to the other side. Needs the lock, taken before it went.
  void set_outgoing(fabric::Descriptor socket);
  // Takes the socket, unless it throws.
  void attach(Incoming& incoming, u32 bulk_size, bool may_place);
  // The other side has hung up. What it sent before is still delivered.
  void close();
  // Frees a closed link's memory, if nothing is left to do.
  bool retire();

  bool is_attached() const { return attention_ != nullptr; }
  std::array<int, 2> sockets() const { return {outgoing_.get(), incoming_.get()}; }

  // Sending. These need the lock.

  void lock() { lock_.lock(); }
  void unlock() { lock_.unlock(); }
  // On false, the frame's QP has joined those that next_waiter() returns.
  bool make_room(const ndv_frame& frame);
  // After make_room() has failed: whether this is a datagram, and the peer has left the ring full
  // for so long that it is lost.
  bool gives_up_on(const ndv_frame& frame);
  // Only after make_room(). Returns the ticket.
  u32 put(const ndv_frame& frame);

  // The rest lock for themselves.

  // Passes on a packet that was meant for the peer. It is lost if there is no room.
  void forward(const ndv_frame& frame);
  // Whether the peer writes its frames to the capture with this id.
  bool captures_to(u64 capture);
  // A QP whose turn it is, if there is room for it.
  std::optional<u32> next_waiter();
  bool has_waiters() const { return has_waiters_.load(std::memory_order_relaxed); }
  bool can_resume();
  bool in_transit(u32 dest_qpn, u32 ticket);
  // Nudges a peer that claims to be polling and takes no frames.
  void prod_if_stalled();

  bool has_frame() const { return reader_.has_frame() && !failed_.load(std::memory_order_relaxed); }
  // Hands frames to the engine, unless another thread is doing so. Returns how many.
  unsigned receive(ndv_device* device, ndv_link* link, ndv_link* wire);

  bool has_offer() const {
    return reader_.offers() != offers_seen_.load(std::memory_order_relaxed);
  }
  // Takes the peer's offer, unless another thread is reading.
  void assist(const ExportLayout& own);
  // When the peer last sent a full frame, or offered half a write.
  u64 last_bulk() const { return last_bulk_.load(std::memory_order_relaxed); }
  // Whether the peer can read this process's memory.
  bool can_fetch();
  bool place(const ndv_frame& frame);

  DirectAccess& placer() { return placer_; }
  // Waits for the peer to leave this process's memory, or to die.
  void quiesce();

 private:
  bool try_begin_reading() { return !reading_.exchange(true); }
  // A full barrier, which make_room() relies on.
  void end_reading() { reading_.exchange(false); }
  bool has_room_for(const ndv_frame& frame);
  bool has_room_for_waiter();
  void add_waiter(const ndv_frame_header& header);
  void publish_waiting();
  void notify();
  void nudge();
  void fail_if_corrupt();
  void fail();
  std::optional<u32> access_in_progress();

  // Read by every poll.
  RingReader reader_;
  std::atomic<u32> offers_seen_ = 0;
  std::atomic<bool> reading_ = false;
  std::atomic<bool> has_waiters_ = false;
  std::atomic<bool> unconfirmed_ = false;  // the peer may not have taken all that was sent
  std::atomic<bool> failed_ = false;
  std::atomic<u64> last_bulk_ = 0;

  Lock lock_;
  bool live_ = false;  // open, and neither failed nor closed
  RingWriter writer_;
  const u64* attention_ = nullptr;
  u64 nudged_at_ = kPolling;
  fabric::Descriptor outgoing_;
  fabric::Descriptor incoming_;
  Mapping board_;

  struct Stall {
    u32 consumed = 0;
    u64 since = 0;
    bool prodded = false;
  } stall_;

  struct Blockage {
    u32 consumed = 0;
    u64 since = 0;
  } blockage_;

  QpnQueue waiters_;
  size_t turns_until_answered_ = 0;
  DirectAccess placer_;
};

}  // namespace ndv::shm

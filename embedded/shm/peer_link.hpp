// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// This process's end of its link to one other: a ring in each direction.
//
// The object outlives the link and is used again for another, so a stale pointer to it is safe.
// Its generation tells a QP to ask for its route again.
//
// Locks, outermost first: the right to read, the engine's or the peer table's, this object's. The
// methods that change the link's state need the peer table's lock.
#pragma once

#include <atomic>
#include <optional>

#include "embedded/host/progress.hpp"
#include "embedded/shm/bulk_copier.hpp"
#include "embedded/shm/delay_line.hpp"
#include "embedded/shm/direct_access.hpp"
#include "embedded/shm/write_fence.hpp"

namespace ndv::shm {

// What holds for any peer, before it is known which.
inline ndv_link provisional_link(const ndv_link_ops& ops) {
  ndv_link link{};
  link.ops = &ops;
  link.max_payload = max_payload_for(kSmallBulk);
  link.max_read = 1024 * 1024;
  link.provisional = true;
  return link;
}

// These work on a peer's ring without mapping it. What cannot be read is zeros.
Pairing pairing_of(const fabric::Descriptor& ring);
void refuse_ring(const fabric::Descriptor& ring);

// What all the links of a process share.
struct LinkHome {
  // Has the event thread tend the links.
  void put_off() {
    if (!has_chores.exchange(true)) {
      progress.sleeper().wake();
    }
  }

  host::Progress& progress;
  ExportLayout& exports;
  host::Lanes& lanes;
  ndv_device* device = nullptr;
  ndv_link* wire = nullptr;  // the link by which the packets count that peers pass on
  std::atomic<bool> has_chores = false;
  Delays delays{progress};
};

class alignas(host::kWriterSpacing) PeerLink : public ndv_link {
 public:
  // What the other process hands over when it connects.
  struct Incoming {
    fabric::Descriptor ring;
    fabric::Descriptor exports;
    u32 doorbell = 0;  // this link's number over there
    pid_t pid = 0;     // 0 unless both processes know each other by the same ids
  };

  PeerLink(LinkHome& home, u32 number);

  // Also its bit in this process's doorbell bitmap.
  u32 number() const { return number_; }

  // State.

  // From here on frames may be sent. They wait in the ring until the other side has it.
  // `lane` is null within a node.
  void open(const fabric::Descriptor& ring, u32 bulk_size, unsigned node, host::Lane* lane);
  // After its lane's faults have changed.
  void follow_faults();
  // False if the ring has been given up, or belongs with one that this side has given up.
  bool pair_with(const fabric::Descriptor& ring);
  void attach(const Incoming& incoming, u32 bulk_size, bool may_access);
  // Hangs up. What the other side sent before is still delivered.
  void close();
  // Frees a closed link's memory, if nothing is left to do.
  bool retire();
  // Looks whether the link is corrupt, or the other side has hung up.
  void inspect();

  unsigned node() const { return node_.load(std::memory_order_relaxed); }
  bool is_hung_up_on() const {
    return peek(writer_.layout()->pairing.reader_hung_up) != 0 ||
           peek(reader_.layout()->pairing.writer_hung_up) != 0;
  }
  bool is_attached() const { return peer_exports_.load(std::memory_order_acquire) != nullptr; }
  // Whether the peer writes its frames to the capture with this id.
  bool captures_to(u64 capture);
  const WriteFence& fence() const { return fence_; }

  // Sending.

  ndv_link_verdict send(const ndv_frame& frame, u64 receipt);
  // Passes on a packet that was meant for the peer. It is lost if there is no room.
  void forward(const ndv_frame& frame);
  bool in_transit(u32 qpn, u32 dest_qpn);

  // The steps of send(), for a frame that goes to several peers or to none. They need the lock.
  enum class Room { kFree, kFull, kBusy, kLost };
  void lock() { lock_.lock(); }
  void unlock() { lock_.unlock(); }
  // If it is full, the frame's QP gets a turn once there is room. A datagram is lost if the peer
  // has left the ring full for long. A link of limited bandwidth can be busy.
  Room room_for(const ndv_frame& frame);
  void put(const ndv_frame& frame);

  // Receiving.

  // As serve(). Reading the peer's count slows the peer down, so this does not do it every time.
  unsigned poll();
  bool has_work() const;
  // Hands the engine a turn's worth of frames, acknowledgements, and QPs that now have room, unless
  // another thread is doing so. Returns how much, as in PolledLink.
  unsigned serve();
  // As in PolledLink.
  void collect();
  unsigned release();
  bool holds_frames() const { return holds_frames_; }
  // Changes with each frame that is taken.
  u32 frames_taken() const { return reader_.consumed().frames(); }
  // Changes with each frame in either direction.
  u32 activity() const { return reader_.consumed().word + writer_.retired().frames(); }

  // Tells the peer whether each poll looks at this link.
  void set_watched(bool watched);
  bool is_watched() const { return is_watched_.load(std::memory_order_relaxed); }
  // Wakes a peer that claims to be listening and takes no frames.
  void wake_if_stalled();

 private:
  // Between two looks at the peer's count, a poll passes for each further frame in flight. And so
  // many pass before the first, where the last frame got a reply: that brings the count along.
  static constexpr u32 kSkipsForReply = 48;
  static const ndv_link_ops kOps;

  static ndv_link_verdict send_short(ndv_link* link, const ndv_frame_header* header, void* bytes,
                                     u64 receipt) noexcept;
  ndv_link_verdict send_as_frame(const ndv_frame_header& header, void* bytes, u64 receipt) noexcept;
  ndv_link_verdict notify_and_unlock() noexcept;
  bool carry_out(const ndv_frame& frame);
  void put_plainly(const ndv_frame& frame, u16 flags);
  bool is_live() const { return is_live_.load(std::memory_order_relaxed); }
  // Needs the lock, or the right to read.
  bool peer_listens() const {
    return ndv_load(attention_.load(std::memory_order_acquire)) == host::kListening;
  }
  bool has_waiters() const { return has_waiters_.load(std::memory_order_relaxed); }
  bool has_room_for_waiter() const { return !is_live() || writer_.has_room_for_any(); }
  void add_waiter(const ndv_frame_header& header);
  void publish_waiting();
  unsigned resume_waiters(unsigned work);

  // Tells the peer of what has just been stored. No barrier is paid for where it is looking anyway:
  // a process that stops looking does so once more, a tick later.
  bool needs_notice() const {
    ndv_compiler_barrier();
    return ndv_load(&writer_.layout()->is_watched) == 0 || !peer_listens();
  }
  void notify() {
    if (ndv_unlikely(needs_notice())) {
      notify_slowly();
    }
  }
  void notify_slowly();
  void wake_peer(u32 reasons);
  void ring_own_doorbell() const { home_.exports.doorbell_bitmap.ring(number_); }

  bool try_begin_reading() { return !reading_.exchange(true); }
  void end_reading() { reading_.store(false, std::memory_order_release); }
  unsigned take_frames();
  unsigned receive_with_bulk(const Slot& slot);
  void receive(const Slot& slot, const u8* payload);
  void receive_slowly(const Slot& slot, const u8* payload);
  void report_count();
  bool begin_turn();
  unsigned finish_turn(unsigned work);
  unsigned take_count();
  bool retire_up_to(Consumed consumed);
  void retire_by_look();
  void retire_by_frame(Consumed carried);
  void end_life();
  void hang_up();
  void fail();

  // peer_link_faults.cpp
  void fit_payload();
  bool times_frames(const host::Lane& lane);
  bool put_timed(host::Lane& lane, const ndv_frame& frame);
  void receive_timed(const Slot& slot, const u8* payload);
  void deliver_timed(ndv_frame_header header, const ndv_path& path, std::span<const u8> payload);
  void publish_first_held();
  bool is_held_up(host::Lane& lane, u32 qpn) const;

  // Read by every poll.
  RingReader reader_;
  std::atomic<u32> skips_ = 0;
  std::atomic<u32> first_skips_ = 0;
  std::atomic<bool> reading_ = false;
  std::atomic<bool> is_watched_ = false;
  bool peer_awaits_count_ = false;  // a frame has been acknowledged since the last report
  // As published. A waiter may leave the list unnoticed, for a turn that is due anyway.
  std::atomic<bool> has_waiters_ = false;
  u16 doubtful_counts_ = 0;  // so many frames to come may carry one that is too old to compare

  host::Lock lock_;
  // The slots that send_short() may fill. It leaves the frames between nodes to send().
  std::atomic<u32> short_limit_ = 0;
  std::atomic<bool> is_live_ = false;  // open, and neither failed nor closed
  // While the peer's exports are not known, it points to a word that asks for a wake.
  std::atomic<const u64*> attention_;
  LinkHome& home_;
  RingWriter writer_;

  std::atomic<bool> failed_ = false;
  std::atomic<bool> is_closed_ = false;
  const u32 number_;
  u32 doorbell_ = 0;
  u32 copying_ = 0;  // threads that fill a frame without the lock
  u64 woken_at_ = host::kListening;
  host::WorkQueue::List waiters_;
  u32 turns_until_responded_ = 0;
  host::Mapping exports_mapping_;
  std::atomic<ExportLayout*> peer_exports_ = nullptr;

  std::atomic<unsigned> node_ = 0;
  std::atomic<host::Lane*> lane_ = nullptr;
  bool is_timed_ = false;  // the frame for which room_for() was asked last
  u64 last_arrival_ = 0;   // of the frames sent; 0 once none of them can be held
  DelayLine line_{home_.delays};
  std::atomic<bool> holds_frames_ = false;

  // Since when the peer's count has stood still.
  struct Standstill {
    u64 lasted(Consumed now_at);

    Consumed consumed{};
    u64 since = 0;
  };
  Standstill blockage_;
  Standstill stall_;
  u64 stall_reported_ = 0;

  BulkCopier copier_;
  DirectAccess direct_;
  WriteFence fence_{*reader_.layout()};
};

}  // namespace ndv::shm

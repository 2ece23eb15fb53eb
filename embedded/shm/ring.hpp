// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A ring of frames in shared memory, with one writer and one reader.
//
// Each frame takes one slot, which is one cache line and says by its stamp that it is there. A
// payload that does not fit beside the header goes to the bulk area, whose positions both sides
// work out alike. Either side keeps its own positions and trusts nothing that the other wrote.
//
// The reader's count of consumed frames is also their acknowledgement, unless it has marked one as
// refused. The writer keeps each frame's receipt until the count has passed it.
#pragma once

#include <sys/uio.h>

#include <array>
#include <atomic>

#include "abi/geometry.h"
#include "embedded/host/lanes.hpp"
#include "embedded/host/mapping.hpp"
#include "embedded/host/support.hpp"
#include "engine/link.h"

namespace ndv::shm {

inline constexpr u32 kLineSize = 64;
inline constexpr u32 kSlots = 256;
// The others are kept for NAKs, since one that waits for room is lost if its QP goes meanwhile.
inline constexpr u32 kDataSlots = 192;
inline constexpr u32 kSmallBulk = 64 * 1024;
inline constexpr u32 kLargeBulk = 256 * 1024;

constexpr u32 max_payload_for(u32 bulk_size) {
  return bulk_size == kLargeBulk ? 32 * 1024 : 16 * 1024;
}

inline bool is_response(const ndv_frame_header& header) {
  return header.op >= NDV_FRAME_ACK;
}

// Whether the frame was sent with a receipt.
inline bool awaits_acknowledgement(const ndv_frame_header& header) {
  return header.transport == NDV_QPT_RC && header.op <= NDV_FRAME_WRITE;
}

// How far a reader has come: its consumed frames in the upper half, and the refused ones among them
// in the lower. Both counts wrap.
struct Consumed {
  static constexpr u32 kFrame = 1 << 16;

  u16 frames() const { return word >> 16; }
  u16 refusals() const { return word; }
  bool operator==(const Consumed&) const = default;

  u32 word;
};

enum SlotFlag : u16 {
  kNewPath = 1 << 0,   // the bulk area has this frame's path; otherwise that of the last one holds
  kFromWire = 1 << 1,  // the writer received it, and is only passing it on
  kTimed = 1 << 2,     // its arrival follows the path
  kSlotFlags = kNewPath | kFromWire | kTimed,
};

struct Slot {
  u16 stamp;  // the frame's number, from 1; stored last
  u16 flags;
  Consumed consumed;        // of the opposite ring, which saves its writer a cache miss
  ndv_frame_header header;  // a small payload lies over the fields that the operation leaves out
};
static_assert(sizeof(Slot) == kLineSize);

// Where in the header a small payload starts.
constexpr u32 inline_offset(u8 op) {
  return op == NDV_FRAME_WRITE ? offsetof(ndv_frame_header, operand)
                               : offsetof(ndv_frame_header, address);
}

constexpr bool has_payload(u8 op) {
  return op <= NDV_FRAME_WRITE || op == NDV_FRAME_READ_DATA;
}

inline bool fits_inline(const ndv_frame_header& header) {
  return header.length <= sizeof(header) - inline_offset(header.op) || !has_payload(header.op);
}

enum Waiting : u32 {
  kNothingWaits,
  kRequestsWait,
  kResponsesWait,
};

// The direct write that a ring's writer is making in the reader's memory.
struct DirectWrite {
  u64 claim;  // its key, and above that the target QP; 0 for none
  u32 serial;
  pid_t thread;
  // What the system calls are given as their remote ranges. The reader cancels the write by taking
  // the lengths of the second ones away.
  std::array<std::array<iovec, 2>, 2> calls;
};

// A frame carries the count of the opposite ring, so both sides must agree on which ring that is.
struct Pairing {
  alignas(8) u64 id;  // by the writer, which never uses it again
  u64 opposite;       // by the writer: the id of the ring that it reads, or 0
  u32 writer_hung_up;
  u32 reader_hung_up;
};

// The bulk area follows.
struct RingLayout {
  alignas(host::kWriterSpacing) Waiting waiting;  // by the writer: what it has no room for
  u32 is_watched;    // by the reader: each poll looks here, so the doorbell can be left alone
  u32 takes_writes;  // by the reader: it can tell where a direct write of the writer stands
  Pairing pairing;
  alignas(host::kWriterSpacing) Consumed consumed;
  // By the reader: when the first of the frames that it holds back is due; 0 if it holds none.
  alignas(host::kWriterSpacing) u64 held_until;
  // By the reader, before it counts a refused frame: that frame's stamp, and a bit above it.
  alignas(host::kWriterSpacing) std::array<u32, kSlots> refused;
  alignas(host::kWriterSpacing) DirectWrite direct;
  alignas(host::kWriterSpacing) std::array<Slot, kSlots> slots;
};

constexpr size_t ring_size(u32 bulk_size) {
  return sizeof(RingLayout) + bulk_size;
}

// To the sanitizer, attaching and detaching a ring are writes that race with this.
template <typename Word>
__attribute__((no_sanitize("thread"))) Word peek(const Word& word) {
  return *static_cast<const volatile Word*>(&word);
}

// The address of a ring never changes, and reads as zeros while none is attached. So the const
// methods of both its ends may be called by any thread at any time.
class RingEnd {
 public:
  RingLayout* layout() const { return memory_.as<RingLayout>(); }

 protected:
  // Moves `position` past `bytes` of the bulk area, and returns their address.
  u8* advance_bulk(u32& position, u32 bytes) const;
  u32 bulk_end(u32 position, u32 bytes) const;
  u32 bulk_size() const { return bulk_size_.load(std::memory_order_acquire); }
  Slot& slot_at(u32 count) const { return layout()->slots[count % kSlots]; }

  host::Mapping memory_{ring_size(kLargeBulk)};
  std::atomic<u32> bulk_size_ = kSmallBulk;
};

// One thread at a time puts frames, and one at a time retires them.
class RingWriter : public RingEnd {
 public:
  // A frame that has its room, and is not yet there for the reader.
  struct Reservation {
    Slot* slot;
    u16 stamp;
    u8* payload;
  };

  void attach(const fabric::Descriptor& file, u32 bulk_size);
  void detach();

  u16 in_use() const { return produced() - retired().frames(); }
  bool is_drained() const { return in_use() == 0 || consumed().frames() == produced(); }
  u32 max_payload() const { return max_payload_for(bulk_size()); }
  bool has_room_for(const ndv_frame& frame, u16 flags = 0) const;
  bool has_room_for_any() const;

  // Only after has_room_for(), or for a frame from the wire, has_room_for_any().
  Reservation reserve(const ndv_frame& frame, u64 receipt, Consumed opposite, u16 flags = 0,
                      const host::Arrival* arrival = nullptr);
  // False if a page is missing. The frame is then for no QP, and its reader refuses it.
  static bool fill(const Reservation& reservation, const ndv_frame& frame);
  static void publish(const Reservation& reservation) {
    ndv_store_release(&reservation.slot->stamp, reservation.stamp);
  }

  // All three in one, for an RC frame that fits_inline(), while fewer than kDataSlots are in use.
  void put_inline(const ndv_frame_header& header, const void* bytes, u64 receipt,
                  Consumed opposite);

  // Reading it costs both sides a cache miss.
  Consumed consumed() const { return {ndv_load_acquire(&layout()->consumed.word)}; }
  bool has_news() const { return peek(layout()->consumed.word) != retired().word; }
  Consumed retired() const { return {retired_.load(std::memory_order_acquire)}; }
  // Gives `acknowledged` the receipts that no later one covers. False, and nothing is done, unless
  // the reader has come further than before, and can have come so far.
  template <typename Handler>
  bool retire(Consumed consumed, Handler acknowledged);

  // Whether the acknowledgement of a request of the QP is yet to be retired; or `or_unread`, the
  // request yet to be read.
  bool holds_request_of(u32 qpn, bool or_unread) const;

 private:
  struct Sent {
    u64 receipt;
    u32 bulk_end;
  };

  u16 produced() const { return produced_.load(std::memory_order_acquire); }
  bool is_refused(u16 count) const;
  bool is_new_path(const ndv_frame& frame, u16 flags) const;
  bool has_room(u32 slot_limit, u32 bulk_bytes) const;
  // The reader had this line last. In a stream, taking it back now keeps that wait off a later
  // frame's way. A reader that keeps up would only have to fetch it again.
  void fetch_ahead(const Slot& slot, u16 count) const {
    if (static_cast<u16>(count - retired().frames()) > 1) {
      __builtin_prefetch(&slot + 2, 1);
    }
  }
  u16 take_slot(u64 receipt);
  template <typename Handler>
  void retire_each(u16 first, u16 end, bool has_refusals, Handler acknowledged);

  std::atomic<u16> produced_ = 0;
  std::atomic<u32> retired_ = 0;
  std::atomic<u32> bulk_produced_ = 0;
  std::atomic<u32> bulk_retired_ = 0;
  ndv_path path_{};
  std::array<Sent, kSlots> sent_{};
};

// One thread at a time takes frames.
class RingReader : public RingEnd {
 public:
  void attach(const fabric::Descriptor& file, u32 bulk_size);
  void detach();

  Consumed consumed() const { return {consumed_.load(std::memory_order_relaxed)}; }
  bool has_frame() const { return is_written(consumed().frames()); }
  // The next slot is neither the next frame nor the one that it will replace.
  bool is_corrupt() const;
  bool has_response_from(u32 qpn) const;
  Waiting waiting() const { return peek(layout()->waiting); }

  // Makes a private copy of the next slot, if a frame is there. In a stream, the one after it is
  // likely to be there too, and is fetched.
  bool take(Slot& copy, bool is_stream = false) const;
  // Once for each frame taken: where its payload is, in that copy or in the bulk area. Null if the
  // ring is corrupt.
  const u8* payload_of(const Slot& copy);
  // payload_of() may be left out for a frame that is plainly all in its slot.
  static bool is_plain(const Slot& copy) {
    return copy.flags == 0 &&
           copy.header.length <= sizeof(copy.header) - inline_offset(NDV_FRAME_WRITE);
  }
  static const u8* inline_payload(const Slot& copy) {
    return reinterpret_cast<const u8*>(&copy.header) + inline_offset(copy.header.op);
  }
  // Of the last datagram that was taken.
  const ndv_path& path() const { return path_; }
  // Of the last frame that had one.
  const host::Arrival& arrival() const { return arrival_; }
  // Both give the room of the frame that was taken back to the writer.
  void release() { advance({consumed().word + Consumed::kFrame}); }
  void refuse();

 private:
  bool is_written(u16 count) const {
    return peek(slot_at(count).stamp) == static_cast<u16>(count + 1);
  }
  void advance(Consumed consumed) {
    ndv_store_release(&layout()->consumed.word, consumed.word);
    consumed_.store(consumed.word, std::memory_order_relaxed);
  }

  std::atomic<u32> consumed_ = 0;
  u32 bulk_position_ = 0;
  ndv_path path_{};
  host::Arrival arrival_{};
};

inline u16 RingWriter::take_slot(u64 receipt) {
  const u16 count = produced_.load(std::memory_order_relaxed);
  sent_[count % kSlots] = {receipt, bulk_produced_.load(std::memory_order_relaxed)};
  produced_.store(count + 1, std::memory_order_release);
  return count;
}

inline void RingWriter::put_inline(const ndv_frame_header& header, const void* bytes, u64 receipt,
                                   Consumed opposite) {
  constexpr size_t kWord = sizeof(u64);
  const u32 length = header.length;
  const u8 op = header.op;
  const u16 count = take_slot(receipt);
  Slot& slot = slot_at(count);
  fetch_ahead(slot, count);
  slot.flags = 0;
  slot.consumed = opposite;
  std::memcpy(&slot.header, &header, offsetof(ndv_frame_header, operand));
  if (op != NDV_FRAME_READ) {
    u8* to = reinterpret_cast<u8*>(&slot.header) + inline_offset(op);
    const auto* from = static_cast<const u8*>(bytes);
    if (ndv_unlikely(length < kWord)) {
      for (u32 i = 0; i < length; ++i) {
        ndv_store(&to[i], from[i]);  // so that no call to memcpy() takes the loop's place
      }
    } else {
      std::memcpy(to, from, kWord);
      if (length > kWord) {
        std::memcpy(to + length / 2 - kWord / 2, from + length / 2 - kWord / 2, kWord);
        std::memcpy(to + length - kWord, from + length - kWord, kWord);
      }
    }
  }
  ndv_store_release(&slot.stamp, static_cast<u16>(count + 1));
}

template <typename Handler>
bool RingWriter::retire(Consumed consumed, Handler acknowledged) {
  const Consumed before = retired();
  const u16 frames = consumed.frames() - before.frames();
  if (ndv_unlikely(static_cast<u16>(frames - 1) >=
                   static_cast<u16>(produced() - before.frames()))) {
    return false;
  }
  const Sent& last = sent_[(consumed.frames() - 1U) % kSlots];
  if (consumed.word != before.word + Consumed::kFrame) {
    retire_each(before.frames(), consumed.frames(), consumed.refusals() != before.refusals(),
                acknowledged);
  } else if (last.receipt != 0) {
    acknowledged(last.receipt);
  }
  bulk_retired_.store(last.bulk_end, std::memory_order_release);
  retired_.store(consumed.word, std::memory_order_release);
  return true;
}

template <typename Handler>
ndv_hot void RingWriter::retire_each(u16 first, u16 end, bool has_refusals, Handler acknowledged) {
  u64 pending = 0;
  for (u16 count = first; count != end; ++count) {
    u64 receipt = sent_[count % kSlots].receipt;
    if (ndv_unlikely(has_refusals) && is_refused(count)) {
      ndv_store(&layout()->refused[count % kSlots], 0U);
      receipt = 0;
    }
    // A frame that was sent again has a lower number, and covers less.
    if ((receipt < pending || (receipt ^ pending) > NDV_RECEIPT_PSN_MASK) && pending != 0) {
      acknowledged(pending);
    }
    pending = receipt;
  }
  if (pending != 0) {
    acknowledged(pending);
  }
}

inline bool RingReader::take(Slot& copy, bool is_stream) const {
  const u16 count = consumed().frames();
  const Slot& shared = slot_at(count);
  if (ndv_load_acquire(&shared.stamp) != static_cast<u16>(count + 1)) {
    return false;
  }
  copy = shared;
  if (is_stream) {
    __builtin_prefetch(&shared + 1);
  }
  // Keeps the compiler from reading the ring again in place of the copy.
  ndv_compiler_barrier();
  return true;
}

}  // namespace ndv::shm

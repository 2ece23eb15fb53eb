// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A ring of frames in shared memory, with one writer and one reader.
//
// Each frame takes one slot, which is one cache line and says by its stamp that it is there. A
// payload that does not fit beside the header goes to the bulk area, whose positions both sides
// work out alike. Either side keeps its own positions and trusts nothing that the other wrote.
#pragma once

#include <array>
#include <atomic>

#include "embedded/host/mapping.hpp"
#include "embedded/host/support.hpp"
#include "engine/link.h"

namespace ndv::shm {
using namespace host;

inline constexpr u32 kLineSize = 64;
inline constexpr u32 kSlots = 256;
inline constexpr u32 kMaxFramePayload = 16 * 1024;
inline constexpr u32 kSmallBulk = 4 * kMaxFramePayload;
inline constexpr u32 kLargeBulk = 16 * kMaxFramePayload;

// An acknowledgement that had to wait would be lost if its QP were destroyed meanwhile, so there
// is always a slot for one. Other frames are sent only while fewer than this many slots are in
// use, and requests only while the same holds for the opposite ring.
inline constexpr u32 kDataSlots = kSlots / 2 - 8;

inline bool is_answer(const ndv_frame_header& header) {
  return header.op >= NDV_FRAME_ACK;
}

enum SlotFlag : u32 {
  kNewPath = 1 << 0,   // the bulk area has this frame's path; otherwise that of the last one holds
  kFromWire = 1 << 1,  // the writer received it, and is only passing it on
  kSlotFlags = kNewPath | kFromWire,
};

struct alignas(kLineSize) Slot {
  u32 stamp;  // the number of the pass through the ring, from 1; stored last
  u32 flags;
  ndv_frame_header header;  // a small payload lies over the fields that the operation leaves out
};
static_assert(sizeof(Slot) == kLineSize);

enum Waiting : u32 {
  kNothingWaits,
  kRequestsWait,
  kAnswersWait,
};

// The second half of a long direct write, which the writer offers to the reader's processor.
struct Share {
  // kTaken -> kReaderDone, and the writer stores the tail; or
  // kTaken -> kWriterDone -> kFinishing -> kComplete, and the reader does; or
  // kTaken -> kWriterDone -> kAbandoned -> kFailed, and nobody does.
  enum State : u32 {
    kWithdrawn,
    kOffered,
    kTaken,
    kWriterDone,
    kFinishing,
    kAbandoned,
    kReaderDone,
    kComplete,
    kFailed
  };

  u32 state;
  u32 offers;              // so far
  u64 source;              // in the writer's memory
  u64 tail;                // the bytes that have to land last, by whoever is done last
  ndv_frame_header write;  // of the half
};

// The bulk area follows.
struct RingLayout {
  alignas(kWriterSpacing) u32 waiting;  // by the writer: what it has no room for
  u32 fetches;                          // by the reader: whether it can read the writer's memory
  alignas(kWriterSpacing) Share share;
  alignas(kWriterSpacing) u64 consumed;   // by the reader: slots, and above them bulk bytes
  alignas(kWriterSpacing) u32 accessing;  // by the reader: odd while it is in the writer's memory
  alignas(kWriterSpacing) std::array<Slot, kSlots> slots;
};

constexpr size_t ring_size(u32 bulk_size) {
  return sizeof(RingLayout) + bulk_size;
}

// For one thread at a time.
class RingWriter {
 public:
  RingWriter() = default;
  RingWriter(const fabric::Descriptor& file, u32 bulk_size);

  RingLayout* layout() const { return memory_.as<RingLayout>(); }

  bool has_room_for(const ndv_frame& frame);
  bool has_room_for_any();
  // Only after has_room_for(), or for a frame from the wire, has_room_for_any(). Returns its
  // ticket.
  u32 put(const ndv_frame& frame, bool from_wire = false);

  // Reads the reader's position, which costs both sides a cache miss.
  void refresh();
  // These go by the last refresh.
  bool is_corrupt() const { return corrupt_; }
  u32 consumed() const { return consumed_; }
  bool is_empty() const { return in_use() == 0; }
  bool holds(u32 ticket) const { return static_cast<u32>(produced_) - ticket < in_use(); }

 private:
  u32 in_use() const { return static_cast<u32>(produced_) - consumed_; }
  bool is_new_path(const ndv_frame& frame) const;
  bool has_room(u32 slot_limit, u32 bulk_bytes);

  Mapping memory_;
  u64 produced_ = 0;
  u32 consumed_ = 0;
  u32 bulk_size_ = 0;
  u32 bulk_produced_ = 0;
  u32 bulk_consumed_ = 0;
  bool corrupt_ = false;
  ndv_path path_{};
};

// A frame on its way out of a ring. The header is a private copy; a large payload is not.
struct Arrival {
  Slot slot;
  ndv_span span;
  ndv_frame frame;
};

// Its address never changes, and reads as an empty ring while none is attached. So the const
// methods may be called by any thread. The others are for one thread at a time.
class RingReader {
 public:
  RingReader() : memory_(ring_size(kLargeBulk)) {}

  void attach(const fabric::Descriptor& file, u32 bulk_size);
  void detach();

  RingLayout* layout() const { return memory_.as<RingLayout>(); }

  bool has_frame() const { return bulk_size() != 0 && is_written(position()); }
  bool is_backlogged() const { return is_written(position() + kDataSlots - 1); }
  bool has_answer_from(u32 qpn) const;
  u32 offers() const { return peek(layout()->share.offers); }
  bool writer_waits() const { return peek(layout()->waiting) != kNothingWaits; }
  bool answers_wait() const { return ndv_load_acquire(&layout()->waiting) == kAnswersWait; }

  // Only after has_frame(). False if the ring is corrupt.
  bool take(Arrival& arrival);
  // Whether the next frame is for the same QP, and will have both acknowledged.
  bool is_followed_by_like(const ndv_frame_header& request) const;
  // Gives the room of the frame that was taken back to the writer.
  void release();

 private:
  // To the sanitizer, attach() and detach() are writes that race with this.
  template <typename Word>
  __attribute__((no_sanitize("thread"))) static Word peek(const Word& word) {
    return *static_cast<const volatile Word*>(&word);
  }

  u32 bulk_size() const { return bulk_size_.load(std::memory_order_acquire); }
  u64 position() const { return position_.load(std::memory_order_relaxed); }
  const Slot& slot_at(u64 position) const { return layout()->slots[position % kSlots]; }
  bool is_written(u64 position) const {
    return peek(slot_at(position).stamp) != static_cast<u32>(position / kSlots);
  }

  Mapping memory_;
  std::atomic<u64> position_ = 0;
  std::atomic<u32> bulk_size_ = 0;  // 0 while no ring is attached
  u32 bulk_position_ = 0;
  ndv_path path_{};
};

}  // namespace ndv::shm

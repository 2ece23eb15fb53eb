// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/shm/ring.hpp"

#include <sys/mman.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <cstddef>
#include <cstring>

#include "abi/geometry.h"

namespace ndv::shm {
namespace {

static_assert(sizeof(ndv_path) <= kLineSize);
static_assert(std::has_unique_object_representations_v<ndv_path>);

constexpr u32 kSlotsFetchedAhead = 4;

u32 stamp_for(u64 position) {
  return static_cast<u32>(position / kSlots) + 1;
}

u32 payload_size(const ndv_frame_header& header) {
  const bool has_payload = header.op == NDV_FRAME_SEND || header.op == NDV_FRAME_WRITE ||
                           header.op == NDV_FRAME_READ_DATA;
  return has_payload ? ndv_frame_payload_size(&header) : 0;
}

// Where in the header a small payload starts.
size_t inline_offset(const ndv_frame_header& header) {
  return header.op == NDV_FRAME_WRITE ? offsetof(ndv_frame_header, operand)
                                      : offsetof(ndv_frame_header, address);
}

bool fits_inline(const ndv_frame_header& header) {
  return payload_size(header) <= sizeof(header) - inline_offset(header);
}

u8* inline_payload(Slot& slot) {
  return reinterpret_cast<u8*>(&slot.header) + inline_offset(slot.header);
}

u32 bulk_bytes(const ndv_frame_header& header, bool new_path) {
  const u32 lines = fits_inline(header) ? 0 : (header.length + kLineSize - 1) / kLineSize;
  return (lines + (new_path ? 1 : 0)) * kLineSize;
}

// A frame's bytes never wrap: what is too short at the end of the area is skipped.
u32 bulk_end(u32 position, u32 bytes, u32 bulk_size) {
  const u32 left = bulk_size - (position & (bulk_size - 1));
  return position + bytes + (bytes > left ? left : 0);
}

// Moves `position` past a frame's bytes, and returns their address.
u8* advance_bulk(RingLayout* ring, u32 bulk_size, u32& position, u32 bytes) {
  position = bulk_end(position, bytes, bulk_size);
  return reinterpret_cast<u8*>(ring + 1) + ((position - bytes) & (bulk_size - 1));
}

// Past the caches, where the processor can. The reader had these lines last, and taking each back
// from its cache is slower than going through memory.
ndv_apart void stream(const ndv_payload& payload, u8* to) {
#ifdef __SSE2__
  if (const ndv_span& span = payload.spans[0]; payload.count == 1 && span.memory != nullptr) {
    const auto* source = static_cast<const __m128i*>(ndv_memory_map(span.memory, span.offset));
    for (u32 i = 0; i < kMaxFramePayload / sizeof(__m128i); ++i) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(to) + i, _mm_loadu_si128(source + i));
    }
    _mm_sfence();
    return;
  }
#endif
  ndv_payload_read(&payload, to);
}

}  // namespace

RingWriter::RingWriter(const fabric::Descriptor& file, u32 bulk_size)
    : memory_(file, ring_size(bulk_size), PROT_READ | PROT_WRITE), bulk_size_(bulk_size) {}

bool RingWriter::is_new_path(const ndv_frame& frame) const {
  return frame.header.transport == NDV_QPT_UD &&
         std::memcmp(frame.path, &path_, sizeof(path_)) != 0;
}

bool RingWriter::has_room_for(const ndv_frame& frame) {
  const bool is_acknowledgement = is_answer(frame.header) && frame.header.op != NDV_FRAME_READ_DATA;
  return has_room(is_acknowledgement ? kSlots : kDataSlots,
                  bulk_bytes(frame.header, is_new_path(frame)));
}

bool RingWriter::has_room_for_any() {
  return has_room(kDataSlots, kMaxFramePayload + kLineSize);
}

bool RingWriter::has_room(u32 slot_limit, u32 bulk_bytes) {
  const u32 end = bulk_end(bulk_produced_, bulk_bytes, bulk_size_);
  const auto fits = [&] { return in_use() < slot_limit && end - bulk_consumed_ <= bulk_size_; };
  if (ndv_likely(fits())) {
    return true;
  }
  refresh();
  return fits();
}

void RingWriter::refresh() {
  const u64 word = ndv_load_acquire(&layout()->consumed);
  const auto slots = static_cast<u32>(word);
  const auto bulk = static_cast<u32>(word >> 32);
  const bool left_bulk_behind = slots == static_cast<u32>(produced_) && bulk != bulk_produced_;
  if (slots - consumed_ > in_use() || bulk - bulk_consumed_ > bulk_produced_ - bulk_consumed_ ||
      left_bulk_behind) {
    corrupt_ = true;
    return;
  }
  consumed_ = slots;
  bulk_consumed_ = bulk;
}

u32 RingWriter::put(const ndv_frame& frame, bool from_wire) {
  // The reader is spinning on the slot's line, so the slot is made here and stored in one burst.
  const bool new_path = from_wire || is_new_path(frame);
  Slot made{0, (new_path ? kNewPath : 0U) | (from_wire ? kFromWire : 0U), frame.header};
  u8* bulk = advance_bulk(layout(), bulk_size_, bulk_produced_, bulk_bytes(frame.header, new_path));
  if (new_path) {
    path_ = *frame.path;
    std::memcpy(bulk, &path_, sizeof(path_));
    bulk += kLineSize;
  }
  if (const u32 size = payload_size(frame.header); size == kMaxFramePayload) {
    stream(frame.payload, bulk);
  } else if (size != 0) {
    ndv_payload_read(&frame.payload, fits_inline(frame.header) ? inline_payload(made) : bulk);
  }
  Slot& slot = layout()->slots[produced_ % kSlots];
  slot.flags = made.flags;
  slot.header = made.header;
  ndv_store_release(&slot.stamp, stamp_for(produced_));
  // The reader had this line last. Taking it back now keeps that wait off a later frame's way.
  __builtin_prefetch(&layout()->slots[(produced_ + kSlotsFetchedAhead) % kSlots], 1);
  return static_cast<u32>(++produced_);
}

void RingReader::attach(const fabric::Descriptor& file, u32 bulk_size) {
  memory_.overlay(file, ring_size(bulk_size));
  bulk_size_ = bulk_size;
}

void RingReader::detach() {
  bulk_size_ = 0;
  memory_.blank();
  position_ = 0;
  bulk_position_ = 0;
  path_ = {};
}

// Slots may be released and written again meanwhile, so a gap does not end the search.
bool RingReader::has_answer_from(u32 qpn) const {
  const u64 first = position();
  for (u64 at = first; at < first + kSlots; ++at) {
    const Slot& slot = slot_at(at);
    if (ndv_load_acquire(&slot.stamp) == stamp_for(at) && peek(slot.header.src_qpn) == qpn &&
        peek(slot.header.op) >= NDV_FRAME_ACK) {
      return true;
    }
  }
  return false;
}

bool RingReader::take(Arrival& arrival) {
  const Slot& shared = slot_at(position());
  if (ndv_load_acquire(&shared.stamp) != stamp_for(position())) {
    return false;
  }
  Slot& slot = arrival.slot;
  slot = shared;
  // Keeps the compiler from reading the ring again in place of the copy.
  ndv_compiler_barrier();
  const u32 size = payload_size(slot.header);
  if (size > kMaxFramePayload || (slot.flags & ~kSlotFlags) != 0) {
    return false;
  }
  const u8* bulk = advance_bulk(layout(), bulk_size(), bulk_position_,
                                bulk_bytes(slot.header, (slot.flags & kNewPath) != 0));
  if ((slot.flags & kNewPath) != 0) {
    std::memcpy(&path_, bulk, sizeof(path_));
    bulk += kLineSize;
  }
  const u8* payload = fits_inline(slot.header) ? inline_payload(slot) : bulk;
  arrival.span = {nullptr, reinterpret_cast<uintptr_t>(payload), size, 0};
  arrival.frame = {slot.header, {&arrival.span, size != 0 ? 1U : 0U}, &path_};
  return true;
}

// A hint, on which nothing depends but the sender's own wait.
bool RingReader::is_followed_by_like(const ndv_frame_header& request) const {
  const Slot& next = slot_at(position() + 1);
  return peek(next.stamp) == stamp_for(position() + 1) && peek(next.header.op) == request.op &&
         peek(next.header.dest_qpn) == request.dest_qpn &&
         (peek(next.header.flags) & NDV_FRAME_WANTS_ACK) != 0;
}

void RingReader::release() {
  const u64 next = position() + 1;
  position_.store(next, std::memory_order_relaxed);
  ndv_store_release(&layout()->consumed, u64{bulk_position_} << 32 | static_cast<u32>(next));
}

}  // namespace ndv::shm

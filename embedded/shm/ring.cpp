// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/shm/ring.hpp"

#include <cstring>

namespace ndv::shm {
namespace {

static_assert(sizeof(ndv_path) + sizeof(host::Arrival) <= kLineSize);
static_assert(std::has_unique_object_representations_v<ndv_path>);

u32 bulk_bytes(const ndv_frame_header& header, bool new_path) {
  const u32 lines = fits_inline(header) ? 0 : (header.length + kLineSize - 1) / kLineSize;
  return (lines + (new_path ? 1 : 0)) * kLineSize;
}

u32 refusal_mark(u16 count) {
  return Consumed::kFrame | static_cast<u16>(count + 1);
}

}  // namespace

// A frame's bytes never wrap: what is too short at the end of the area is skipped.
u32 RingEnd::bulk_end(u32 position, u32 bytes) const {
  const u32 left = bulk_size() - (position & (bulk_size() - 1));
  return position + bytes + (bytes > left ? left : 0);
}

u8* RingEnd::advance_bulk(u32& position, u32 bytes) const {
  position = bulk_end(position, bytes);
  return reinterpret_cast<u8*>(layout() + 1) + ((position - bytes) & (bulk_size() - 1));
}

void RingWriter::attach(const fabric::Descriptor& file, u32 bulk_size) {
  memory_.overlay(file, ring_size(bulk_size));
  bulk_size_ = bulk_size;
}

void RingWriter::detach() {
  memory_.blank();
  produced_ = 0;
  retired_ = 0;
  bulk_produced_ = 0;
  bulk_retired_ = 0;
  path_ = {};
}

bool RingWriter::is_new_path(const ndv_frame& frame, u16 flags) const {
  return flags != 0 || (frame.header.transport == NDV_QPT_UD &&
                        std::memcmp(frame.path, &path_, sizeof(path_)) != 0);
}

bool RingWriter::has_room_for(const ndv_frame& frame, u16 flags) const {
  const bool is_nak = frame.header.op == NDV_FRAME_ACK;
  return has_room(is_nak ? kSlots : kDataSlots,
                  bulk_bytes(frame.header, is_new_path(frame, flags)));
}

bool RingWriter::has_room_for_any() const {
  return has_room(kDataSlots, max_payload_for(bulk_size()) + kLineSize);
}

bool RingWriter::has_room(u32 slot_limit, u32 bulk_bytes) const {
  const u32 end = bulk_end(bulk_produced_.load(std::memory_order_relaxed), bulk_bytes);
  return in_use() < slot_limit &&
         end - bulk_retired_.load(std::memory_order_acquire) <= bulk_size();
}

RingWriter::Reservation RingWriter::reserve(const ndv_frame& frame, u64 receipt, Consumed opposite,
                                            u16 flags, const host::Arrival* arrival) {
  const bool new_path = is_new_path(frame, flags);
  u32 position = bulk_produced_.load(std::memory_order_relaxed);
  u8* bulk = advance_bulk(position, bulk_bytes(frame.header, new_path));
  bulk_produced_.store(position, std::memory_order_relaxed);
  if (new_path) {
    path_ = frame.path != nullptr ? *frame.path : ndv_path{};
    std::memcpy(bulk, &path_, sizeof(path_));
    if (arrival != nullptr) {
      std::memcpy(bulk + sizeof(path_), arrival, sizeof(*arrival));
    }
    bulk += kLineSize;
  }
  const u16 count = take_slot(receipt);
  Slot& slot = slot_at(count);
  fetch_ahead(slot, count);
  slot.flags = flags | (new_path ? kNewPath : 0);
  slot.consumed = opposite;
  slot.header = frame.header;
  u8* beside = reinterpret_cast<u8*>(&slot.header) + inline_offset(frame.header.op);
  return {&slot, static_cast<u16>(count + 1), fits_inline(frame.header) ? beside : bulk};
}

bool RingWriter::fill(const Reservation& reservation, const ndv_frame& frame) {
  if (!has_payload(frame.header.op) || ndv_payload_read(&frame.payload, reservation.payload)) {
    return true;
  }
  reservation.slot->header.dest_qpn = 0;
  return false;
}

bool RingWriter::is_refused(u16 count) const {
  return ndv_load(&layout()->refused[count % kSlots]) == refusal_mark(count);
}

bool RingWriter::holds_request_of(u32 qpn, bool or_unread) const {
  const u16 first = retired().frames();
  const u16 read = consumed().frames() - first;
  for (u16 age = 0; age < static_cast<u16>(produced() - first); ++age) {
    const u16 count = first + age;
    const ndv_frame_header& header = slot_at(count).header;
    if (peek(header.src_qpn) == qpn && peek(header.op) < NDV_FRAME_ACK &&
        (age >= read ? or_unread : sent_[count % kSlots].receipt != 0 && !is_refused(count))) {
      return true;
    }
  }
  return false;
}

// A poller may take a frame as soon as the memory is there, and needs the size then.
void RingReader::attach(const fabric::Descriptor& file, u32 bulk_size) {
  bulk_size_ = bulk_size;
  memory_.overlay(file, ring_size(bulk_size));
}

void RingReader::detach() {
  memory_.blank();
  consumed_ = 0;
  bulk_position_ = 0;
  path_ = {};
}

bool RingReader::is_corrupt() const {
  const u16 next = consumed().frames() + 1;
  const u16 stamp = peek(slot_at(next - 1U).stamp);
  return stamp != next && stamp != static_cast<u16>(next - kSlots) && stamp != 0;
}

// Slots may be released and written again meanwhile, so a gap does not end the search.
bool RingReader::has_response_from(u32 qpn) const {
  const u16 first = consumed().frames();
  for (u32 age = 0; age < kSlots; ++age) {
    const ndv_frame_header& header = slot_at(first + age).header;
    if (is_written(first + age) && peek(header.src_qpn) == qpn &&
        peek(header.op) >= NDV_FRAME_ACK) {
      return true;
    }
  }
  return false;
}

const u8* RingReader::payload_of(const Slot& copy) {
  const bool new_path = (copy.flags & kNewPath) != 0;
  if ((!fits_inline(copy.header) && copy.header.length > max_payload_for(bulk_size())) ||
      (copy.flags & ~kSlotFlags) != 0) {
    return nullptr;
  }
  const u8* bulk = advance_bulk(bulk_position_, bulk_bytes(copy.header, new_path));
  if (new_path) {
    std::memcpy(&path_, bulk, sizeof(path_));
    std::memcpy(&arrival_, bulk + sizeof(path_), sizeof(arrival_));
    bulk += kLineSize;
  }
  return fits_inline(copy.header) ? inline_payload(copy) : bulk;
}

void RingReader::refuse() {
  const Consumed before = consumed();
  ndv_store(&layout()->refused[before.frames() % kSlots], refusal_mark(before.frames()));
  advance({(before.frames() + 1U) * Consumed::kFrame | static_cast<u16>(before.refusals() + 1)});
}

}  // namespace ndv::shm

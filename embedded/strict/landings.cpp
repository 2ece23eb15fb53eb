// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/strict/landings.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

namespace ndv::strict {
namespace {

constexpr size_t kPiece = 32 * 1024;
constexpr size_t kMostPending = 256;

// The compiler cannot replace a call through this.
void* (*volatile const checked_copy)(void*, const void*, size_t) = std::memcpy;

ndv_span plain_span(const void* bytes, size_t length) {
  return {nullptr, reinterpret_cast<uintptr_t>(bytes), static_cast<u32>(length), 0};
}

}  // namespace

Landings::Landings(std::pmr::memory_resource* arena, std::function<void(AddressRange)> on_write)
    : on_write_(std::move(on_write)), pending_(arena) {
  const fabric::Descriptor file = host::make_shared_file("ndverbs-strict", kPiece);
  entrance_ = host::Mapping(file, kPiece, PROT_READ | PROT_WRITE);
  exit_ = host::Mapping(file, kPiece, PROT_READ);
}

u32 Landings::read(AddressRange range, u32 crc) {
  for (; !range.is_empty(); range.start += kPiece) {
    const size_t length = std::min(range.length(), kPiece);
    checked_copy(entrance_.as<void>(), range.pointer(), length);
    crc = ndv_crc32(crc, exit_.as<void>(), length);
  }
  return crc;
}

template <typename Take>
void Landings::in_pieces(AddressRange range, ndv_source from, Take take) {
  for (; !range.is_empty(); range.start += kPiece, from.offset += kPiece) {
    const size_t length = std::min(range.length(), kPiece);
    ndv_span span = plain_span(entrance_.as<void>(), length);
    const ndv_payload entrance{&span, 1};
    ndv_payload_copy(&entrance, from, span.length);
    take(AddressRange{range.start, range.start + length}, exit_.as<std::byte>());
  }
}

void Landings::write(AddressRange range, ndv_source from) {
  in_pieces(range, from,
            [this](AddressRange piece, const std::byte* bytes) { store(piece, bytes); });
}

void Landings::put_off(AddressRange range, ndv_source from, const Moment& latest) {
  in_pieces(range, from, [&](AddressRange piece, const std::byte* bytes) {
    if (pending_.size() == kMostPending) {
      land();
    }
    due_ = is_empty() ? latest
                      : Moment{std::min(due_.poll, latest.poll), std::min(due_.time, latest.time)};
    pending_.push_back({piece, {bytes, bytes + piece.length(), pending_.get_allocator()}});
  });
}

void Landings::land() {
  for (const Pending& pending : pending_) {
    store(pending.range, pending.bytes.data());
  }
  pending_.clear();
}

bool Landings::overlap(AddressRange range) const {
  return std::ranges::any_of(pending_,
                             [&](const Pending& pending) { return pending.range.overlaps(range); });
}

// The last word is the engine's to store, once and last. A sanitizer sees it being read instead.
void Landings::store(AddressRange range, const std::byte* bytes) {
  const size_t body = range.length() - std::min(range.length(), sizeof(u64));
  auto* const start = static_cast<std::byte*>(range.pointer());
  ndv_span to = plain_span(start + body, range.length() - body);
  ndv_span from = plain_span(bytes + body, to.length);
  const ndv_payload sink{&to, 1};
  const ndv_payload source{&from, 1};
  u64 former = 0;
  on_write_(range);
  checked_copy(start, bytes, body);
  checked_copy(&former, start + body, to.length);
  ndv_payload_copy(&sink, {&source, 0}, to.length);
}

}  // namespace ndv::strict

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/shm/bulk_copier.hpp"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <algorithm>
#include <tuple>

#include "embedded/shm/ring.hpp"

namespace ndv::shm {
namespace {

// A trial takes four passes through the ring: two for each way, of which the first only brings the
// lines to where that way leaves them.
constexpr u32 kPassesOfTrial = 4;
constexpr u32 kPassesBetweenTrials = 128;

// False if this processor, or this payload, is not made for it.
bool stream(const ndv_payload& payload, u8* to) {
#ifdef __SSE2__
  if (const ndv_span& span = payload.spans[0]; payload.count == 1) {
    const u8* from = span.memory != nullptr
                         ? static_cast<u8*>(ndv_memory_map(span.memory, span.offset))
                         : reinterpret_cast<u8*>(static_cast<uintptr_t>(span.offset));
    const u32 lines = span.length / kLineSize * kLineSize;
    for (u32 line = 0; line < lines; line += kLineSize) {
#pragma GCC unroll 4
      for (u32 i = 0; i < kLineSize / sizeof(__m128i); ++i) {
        _mm_stream_si128(reinterpret_cast<__m128i*>(to + line) + i,
                         _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + line) + i));
      }
    }
    std::memcpy(to + lines, from + lines, span.length - lines);
    _mm_sfence();
    return true;
  }
#else
  std::ignore = std::tie(payload, to);
#endif
  return false;
}

}  // namespace

BulkCopier::Copy BulkCopier::begin(u32 length) {
  const u32 pass = position_ / kLargeBulk;
  position_ += length;
  if (pass >= kPassesBetweenTrials) {
    position_ = 0;
    costs_ = {};
  }
  if (pass < kPassesOfTrial) {
    return {length, pass < kPassesOfTrial / 2 ? streams_ : !streams_, pass % 2 == 1};
  }
  // The reader pays for a line that comes from memory too, so streaming has to win clearly.
  if (costs_[0] != 0 && costs_[1] != 0) {
    streams_ = 2 * costs_[0] > 3 * costs_[1];
  }
  return {length, streams_, false};
}

void BulkCopier::Copy::run(const ndv_payload& payload, u8* to) {
  const u64 start = is_timed ? host::now() : 0;
  streams = streams && stream(payload, to);
  if (!streams) {
    ndv_payload_read(&payload, to);
  }
  nanoseconds = is_timed ? host::now() - start : 0;
}

void BulkCopier::end(const Copy& copy) {
  if (copy.is_timed) {
    const u64 cost = (copy.nanoseconds << 20) / copy.length;
    u64& least = costs_[copy.streams ? 1 : 0];
    least = least == 0 ? cost : std::min(least, cost);
  }
}

}  // namespace ndv::shm

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/shm/direct_access.hpp"

#include <algorithm>

namespace ndv::shm {
namespace {

constexpr u32 kShortestShared = 64 * 1024;
// A reader that has taken its half and is then stopped does not hold the writer for longer.
constexpr u64 kLongestWaitNanoseconds = 10'000'000;
constexpr u64 kSpinNanoseconds = 200'000;
#if defined(__x86_64__) || defined(__i386__)
constexpr bool kKeepsStoresInOrder = true;
#else
constexpr bool kKeepsStoresInOrder = false;
#endif

iovec vector_at(u64 address, size_t length) {
  return {reinterpret_cast<void*>(static_cast<uintptr_t>(address)), length};
}

u64 address_of(const iovec& vector) {
  return reinterpret_cast<uintptr_t>(vector.iov_base);
}

iovec vector_of(const ndv_span& span) {
  if (span.memory == nullptr) {
    return vector_at(span.offset, span.length);
  }
  return {ndv_memory_map(span.memory, span.offset), span.length};
}

struct Vectors : std::array<iovec, NDV_MAX_SGE> {
  std::span<const iovec> of(const ndv_payload& payload) {
    return {begin(),
            std::transform(payload.spans, payload.spans + payload.count, begin(), vector_of)};
  }
};

// The bytes of a range that lie in its last aligned word.
u32 tail_length(u64 address, u32 length) {
  return std::min(length, static_cast<u32>((address + length - 1) % sizeof(u64)) + 1);
}

void store_tail(u8* end, u64 bytes, u32 length) {
  if (length == sizeof(u64)) {
    ndv_store_release(reinterpret_cast<u64*>(end - length), bytes);
    return;
  }
  for (u32 i = 0; i < length; ++i) {
    ndv_store_release(end - length + i, reinterpret_cast<const u8*>(&bytes)[i]);
  }
}

bool advance(Share& share, u32 from, u32 to) {
  return ndv_compare_exchange(&share.state, from, to) == from;
}

bool is_with_reader(u32 state) {
  return state >= Share::kTaken && state <= Share::kAbandoned;
}

}  // namespace

void DirectAccess::start(pid_t pid, const ExportLayout* board, RingLayout* incoming,
                         RingLayout* outgoing) {
  const std::scoped_lock guard(lock_, assisting_);
  pid_ = pid;
  board_ = board;
  incoming_ = incoming;
  outgoing_ = outgoing;
  usable_ = pid > 0;
  ndv_store(&incoming_->fetches,
            is_usable() && transfer(Direction::kFromPeer, {}, 0, 0, 0) ? 1U : 0U);
}

void DirectAccess::stop() {
  usable_ = false;
  const std::scoped_lock guard(lock_, assisting_);
}

template <typename Action>
bool DirectAccess::access(const ndv_frame_header& request, Action action) {
  const std::lock_guard guard(lock_);
  if (!is_usable()) {
    return false;
  }
  // Pairs with the barrier in quiesce(): the peer sees this access, or this sees its concealment.
  ndv_store(&incoming_->accessing, ++accesses_);
  ndv_full_barrier();
  const auto address = find_exposed(*board_, request);
  const bool done = address && action(*address);
  ndv_store_release(&incoming_->accessing, ++accesses_);
  return done;
}

bool DirectAccess::is_worth_sharing(const ndv_frame& frame) {
  return frame.header.length >= kShortestShared && frame.header.op == NDV_FRAME_WRITE &&
         frame.payload.count == 1;
}

bool DirectAccess::place(const ndv_frame& frame) {
  return frame.payload.count <= NDV_MAX_SGE && access(frame.header, [&](u64 address) {
           const u32 length = frame.header.length;
           Vectors vectors;
           const std::span<const iovec> local = vectors.of(frame.payload);
           if (frame.header.op == NDV_FRAME_READ) {
             return transfer(Direction::kFromPeer, local, address, length, 0);
           }
           if (is_worth_sharing(frame) && ndv_load(&outgoing_->fetches) != 0 &&
               !is_with_reader(ndv_load_acquire(&outgoing_->share.state))) {
             return write_together(frame, local[0], address);
           }
           return transfer(Direction::kToPeer, local, address, length,
                           tail_length(address, length));
         });
}

bool DirectAccess::fetch(const ndv_frame& frame, const ndv_payload& sink) {
  ndv_frame_header request = frame.header;
  std::swap(request.src_qpn, request.dest_qpn);
  return sink.count != 0 && access(request, [&](u64 address) {
           Vectors vectors;
           const std::span<const iovec> local = vectors.of(sink);
           return transfer(Direction::kFromPeer, local, address, request.length,
                           tail_length(address_of(local.back()), local.back().iov_len));
         });
}

// The tail lands last because it is a range of its own: a local one, since each remote one is
// pinned apart. Where a processor may reorder stores, it takes a call of its own.
bool DirectAccess::transfer(Direction direction, std::span<const iovec> local, u64 address,
                            u32 length, u32 tail) {
  std::array<iovec, NDV_MAX_SGE + 2> ranges;
  iovec* const first = &ranges[1];
  iovec* end = std::ranges::copy(local, first).out;
  if (iovec& last = end[-1]; tail != 0 && last.iov_len > tail) {
    last.iov_len -= tail;
    *end++ = vector_at(address_of(last) + last.iov_len, tail);
  }
  if (kKeepsStoresInOrder || tail == 0 || end - first == 1) {
    return move(direction, {ranges.data(), end}, address, length);
  }
  const auto body = static_cast<u32>(length - end[-1].iov_len);
  if (!move(direction, {ranges.data(), end - 1}, address, body)) {
    return false;
  }
  ndv_full_barrier();
  return move(direction, {end - 2, end}, address + body, length - body);
}

// The first of `ranges` is free for the guard. The kernel takes the ranges in order and stops at
// one that is not mapped, so the guard fails the call if the process id now means another program.
bool DirectAccess::move(Direction direction, std::span<iovec> ranges, u64 address, u32 length) {
  u8 guard_byte = 0;
  ranges.front() = {&guard_byte, 1};
  const std::array remote{vector_at(board_->guard, 1), vector_at(address, length)};

  const auto call = direction == Direction::kToPeer ? ::process_vm_writev : ::process_vm_readv;
  const ssize_t moved = call(pid_, ranges.data(), ranges.size(), remote.data(), remote.size(), 0);
  if (moved <= 0) {
    usable_ = false;
    ndv_store(&incoming_->fetches, 0U);
    debug("cannot reach a peer's memory directly; using the rings");
  }
  return moved == static_cast<ssize_t>(length) + 1;
}

// Each processor keeps to its half, which then stays in its own cache.
bool DirectAccess::write_together(const ndv_frame& frame, iovec source, u64 address) {
  const u32 length = frame.header.length;
  const u32 own = length / 2 / kLineSize * kLineSize;
  const u32 tail = tail_length(address, length);
  const auto write_part = [&](u32 from, u32 to, u32 last) {
    const iovec part = vector_at(address_of(source) + from, to - from);
    return transfer(Direction::kToPeer, {&part, 1}, address + from, to - from, last);
  };
  Share& share = outgoing_->share;
  share.source = address_of(source) + own;
  share.write = frame.header;
  share.write.address += own;
  share.write.length = share.write.total = length - own;
  std::memcpy(&share.tail, static_cast<const u8*>(source.iov_base) + length - tail, tail);
  ndv_store_release(&share.state, u32{Share::kOffered});
  ndv_store_release(&share.offers, ndv_load(&share.offers) + 1);

  const bool wrote = write_part(0, own, 0);
  if (advance(share, Share::kOffered, Share::kWithdrawn)) {
    return wrote && write_part(own, length, tail);
  }
  if (wrote) {
    advance(share, Share::kTaken, Share::kWriterDone);
  }
  const u32 state = await_reader(share);
  if (!wrote || is_with_reader(state)) {
    return false;
  }
  if (state == Share::kReaderDone) {
    return write_part(length - tail, length, 0);
  }
  return state == Share::kComplete || write_part(own, length, tail);
}

// If this gives up, the write goes through the ring, which the reader reads only after its half.
// Its tail must not land twice, so a reader that is storing it, which takes a moment, is waited
// for.
u32 DirectAccess::await_reader(Share& share) const {
  u32 state = 0;
  for (const u64 start = now(); is_with_reader(state = ndv_load_acquire(&share.state));) {
    const u64 waited = now() - start;
    if (!is_usable() ||
        (waited > kLongestWaitNanoseconds &&
         (state == Share::kTaken || advance(share, Share::kWriterDone, Share::kAbandoned)))) {
      break;
    }
    if (waited > kSpinNanoseconds) {
      ndv_yield();
    }
  }
  return state;
}

void DirectAccess::assist(const ExportLayout& own) {
  const std::lock_guard guard(assisting_);
  if (!is_usable() || !advance(incoming_->share, Share::kOffered, Share::kTaken)) {
    return;
  }
  Share& share = incoming_->share;
  ndv_frame_header write = share.write;
  write.op = NDV_FRAME_WRITE;
  const u64 tail_bytes = share.tail;
  ndv_compiler_barrier();
  const auto address = write.length != 0 ? find_exposed(own, write) : std::nullopt;
  const u32 tail = tail_length(address.value_or(0), write.length);
  const iovec body = vector_at(address.value_or(0), write.length - tail);
  const bool fetched =
      address && transfer(Direction::kFromPeer, {&body, 1}, share.source, body.iov_len, 0);
  if (fetched && advance(share, Share::kTaken, Share::kReaderDone)) {
    return;
  }
  const bool finishes = fetched && advance(share, Share::kWriterDone, Share::kFinishing);
  if (finishes) {
    store_tail(static_cast<u8*>(body.iov_base) + write.length, tail_bytes, tail);
  }
  ndv_store_release(&share.state, u32{finishes ? Share::kComplete : Share::kFailed});
}

}  // namespace ndv::shm

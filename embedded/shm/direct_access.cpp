// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/shm/direct_access.hpp"

#include <algorithm>
#include <ctime>
#include <mutex>

namespace ndv::shm {
namespace {

// The clock is read around one access in so many.
constexpr u32 kAccessesPerSample = 8;
#if defined(__x86_64__) || defined(__i386__)
constexpr bool kKeepsStoresInOrder = true;
#else
constexpr bool kKeepsStoresInOrder = false;
#endif

iovec vector_at(u64 address, size_t length) {
  return {reinterpret_cast<void*>(static_cast<uintptr_t>(address)), length};
}

iovec vector_of(const ndv_span& span) {
  if (span.memory == nullptr) {
    return vector_at(span.offset, span.length);
  }
  return {ndv_memory_map(span.memory, span.offset), span.length};
}

// Programs poll the end of a buffer, so the bytes in the last aligned word of the one that ends at
// `end` have to land last. They do if they are a range of their own: a local one, since each remote
// one is pinned apart. `ranges` has room for one more.
std::span<iovec> split_tail(std::span<iovec> ranges, uintptr_t end) {
  const size_t tail = (end - 1) % sizeof(u64) + 1;
  iovec& last = ranges.back();
  if (last.iov_len <= tail) {
    return ranges;
  }
  last.iov_len -= tail;
  (&last)[1] = {static_cast<u8*>(last.iov_base) + last.iov_len, tail};
  return {ranges.data(), ranges.size() + 1};
}

// Linux makes the number of a thread's clock from its id, and libc knows that without asking.
pid_t own_thread_id() {
  clockid_t clock = 0;
  ::pthread_getcpuclockid(::pthread_self(), &clock);
  return ~(clock >> 3);
}

}  // namespace

void DirectAccess::start(pid_t pid, ExportLayout* exports, RingLayout* outgoing,
                         const RingLayout* incoming) {
  const std::lock_guard guard(lock_);
  pid_ = pid;
  exports_ = exports;
  outgoing_ = outgoing;
  incoming_ = incoming;
  usable_ = true;
}

void DirectAccess::stop() {
  usable_ = false;
  const std::lock_guard guard(lock_);
}

bool DirectAccess::suits(const ndv_frame_header& request) {
  constexpr u8 kAlone = NDV_FRAME_WHOLE | NDV_FRAME_OLDEST;
  return (request.flags & (kAlone | NDV_FRAME_IMM)) == kAlone && request.length != 0 &&
         (request.op == NDV_FRAME_WRITE || request.op == NDV_FRAME_READ);
}

DirectAccess::Result DirectAccess::carry_out(const ndv_frame& frame) {
  const std::unique_lock guard(lock_, std::try_to_lock);
  if (!guard || !is_usable()) {
    return Result::kDeclined;
  }
  // The first is the guard's, and the one behind the payload's is for its tail.
  std::array<iovec, NDV_MAX_SGE + 2> ranges;
  const std::span spans(frame.payload.spans, frame.payload.count);
  const std::span<iovec> local(ranges.begin(),
                               std::ranges::transform(spans, &ranges[1], vector_of).out);
  const u32 phase = ++accesses_ % kAccessesPerSample;
  const u64 start = phase == 0 ? host::now() : 0;
  if (!(frame.header.op == NDV_FRAME_READ ? read(frame.header, local)
                                          : write(frame.header, local))) {
    return Result::kDeclined;
  }
  if (phase == kAccessesPerSample - 1) {
    sampled_end_ = host::now();
  }
  return phase == 0 && is_stream(start) ? Result::kDoneInStream : Result::kDone;
}

// A peer that writes back between two accesses is spinning on its memory, and a thread that was
// woken there would only be in its way. But then half of the time passes between the accesses.
bool DirectAccess::is_stream(u64 start) {
  const u64 duration = host::now() - start;
  const u64 gap = start - sampled_end_;
  const u32 peers_writes = peek(incoming_->direct.serial);
  const bool takes_turns = std::exchange(peers_writes_, peers_writes) != peers_writes;
  return takes_turns ? 8 * gap < duration : gap < 4 * duration;
}

bool DirectAccess::read(const ndv_frame_header& request, std::span<iovec> local) {
  const auto permit = Permit::find(*exports_, request);
  if (!permit) {
    return false;
  }
  local =
      split_tail(local, reinterpret_cast<uintptr_t>(local.back().iov_base) + local.back().iov_len);
  std::array remote{iovec{}, vector_at(permit->address(), request.length)};
  return move(::process_vm_readv, local, remote, request.length) && permit->still_holds() &&
         permit->settle(request);
}

bool DirectAccess::write(const ndv_frame_header& request, std::span<iovec> local) {
  if (ndv_load(&outgoing_->takes_writes) == 0) {
    return false;
  }
  // The lengths are set before the claim shows, so that a cancellation cannot be undone.
  DirectWrite& shared = outgoing_->direct;
  for (auto& remote : shared.calls) {
    ndv_store(&remote[1].iov_len, size_t{request.length});
  }
  ndv_store(&shared.thread, own_thread_id());
  ndv_store(&shared.serial, ndv_load(&shared.serial) + 1);
  // A full barrier: the owner sees the claim, or this sees what it has revoked.
  ndv_exchange(&shared.claim, claim_of(request.dest_qpn, request.key));
  const auto permit = Permit::find(*exports_, request);
  const bool landed = permit && write_permitted(permit->address(), local, request.length);
  if (landed) {
    permit->settle(request);
  }
  ndv_store_release(&shared.claim, u64{0});
  return landed;
}

// A call ends with its local ranges, so the remote length of each may be that of the whole.
bool DirectAccess::write_permitted(u64 address, std::span<iovec> local, u32 length) {
  auto& [first, second] = outgoing_->direct.calls;
  local = split_tail(local, address + length);
  first[1].iov_base = vector_at(address, 0).iov_base;
  if (kKeepsStoresInOrder || local.size() == 2) {
    return move(::process_vm_writev, local, first, length);
  }
  // This processor may reorder stores, so the tail takes a call of its own.
  const auto tail = static_cast<u32>(local.back().iov_len);
  second[1].iov_base = vector_at(address + length - tail, 0).iov_base;
  if (!move(::process_vm_writev, local.first(local.size() - 1), first, length - tail)) {
    return false;
  }
  ndv_full_barrier();
  return move(::process_vm_writev, local.last(2), second, tail);
}

// The first of either list is free for the guard. The kernel takes the ranges in order and stops at
// one that is not mapped, so the guard fails the call if the process id now means another program.
template <typename Call>
bool DirectAccess::move(Call call, std::span<iovec> local, std::array<iovec, 2>& remote,
                        u32 length) {
  u8 guard_byte = 0;
  local.front() = {&guard_byte, 1};
  remote.front() = vector_at(exports_->guard, 1);
  const int saved_errno = errno;
  const ssize_t moved = call(pid_, local.data(), local.size(), remote.data(), remote.size(), 0);
  if (moved <= 0) {
    errno = saved_errno;
    usable_ = false;
    host::debug("cannot reach a peer's memory directly; using the rings");
  }
  return moved == static_cast<ssize_t>(length) + 1;
}

}  // namespace ndv::shm

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/device/placer.hpp"

#include <sys/uio.h>

#include <algorithm>
#include <mutex>

namespace ndv::device {
namespace {

iovec vector_at(u64 address, size_t length) {
  return {reinterpret_cast<void*>(static_cast<uintptr_t>(address)), length};
}

iovec vector_of(const ndv_span& span) {
  if (span.memory == nullptr) {
    return vector_at(span.offset, span.length);
  }
  return {ndv_memory_map(span.memory, span.offset), span.length};
}

// The bytes of a range that lie in its last aligned word.
u32 tail_length(u64 address, u32 length) {
  return std::min(length, static_cast<u32>((address + length - 1) % sizeof(u64)) + 1);
}

}  // namespace

void Placer::start(pid_t pid, const BoardLayout* board, u32* accessing) {
  const std::lock_guard guard(lock_);
  pid_ = pid;
  board_ = board;
  accessing_ = accessing;
  usable_ = pid > 0;
}

void Placer::stop() {
  usable_ = false;
  const std::lock_guard guard(lock_);
}

bool Placer::place(const ndv_frame& frame) {
  const std::lock_guard guard(lock_);
  if (!is_usable() || frame.payload.count > NDV_MAX_SGE) {
    return false;
  }
  // Pairs with the barrier in quiesce(): the peer sees this access, or this sees its concealment.
  ndv_store(accessing_, ++accesses_);
  ndv_full_barrier();
  const auto address = find_exposed(*board_, frame.header);
  const bool placed = address && transfer(frame, *address);
  ndv_store_release(accessing_, ++accesses_);
  return placed;
}

// The kernel takes the remote ranges in order and stops at the first that is not mapped. So the
// guard, which goes first, fails the call if the process id has come to mean another program, and
// the tail of a write, in a range of its own, lands last.
bool Placer::transfer(const ndv_frame& frame, u64 address) {
  u8 guard_byte = 0;
  std::array<iovec, 1 + NDV_MAX_SGE> local;
  local[0] = {&guard_byte, 1};
  std::transform(frame.payload.spans, frame.payload.spans + frame.payload.count, &local[1],
                 vector_of);

  const bool is_read = frame.header.op == NDV_FRAME_READ;
  const u32 length = frame.header.length;
  const u32 body = is_read ? length : length - tail_length(address, length);
  const std::array remote{vector_at(board_->guard, 1), vector_at(address, body),
                          vector_at(address + body, length - body)};

  const auto call = is_read ? ::process_vm_readv : ::process_vm_writev;
  const ssize_t moved =
      call(pid_, local.data(), 1 + frame.payload.count, remote.data(), remote.size(), 0);
  if (moved <= 0) {
    usable_ = false;
    debug("cannot reach a peer's memory directly; using the rings");
  }
  return moved == static_cast<ssize_t>(length) + 1;
}

}  // namespace ndv::device

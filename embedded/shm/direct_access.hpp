// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Writes and reads the memory of a peer that is not listening, which saves waking a thread there.
//
// A read checks its permit again after the copy, so the owner never waits for one. A write first
// publishes its key and QP; see write_fence.hpp for what the owner does then.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <span>

#include "embedded/shm/export_table.hpp"
#include "embedded/shm/ring.hpp"

namespace ndv::shm {

constexpr u64 claim_of(u32 qpn, u32 key) {
  return u64{qpn} << 32 | key;
}

class DirectAccess {
 public:
  enum class Result {
    kDeclined,  // it is left to the ring, and part of it may have been done
    kDone,
    kDoneInStream,  // and so many follow that they are better served by the ring
  };

  // `incoming` is only read, to see whether the peer makes direct writes of its own.
  void start(pid_t pid, ExportLayout* exports, RingLayout* outgoing, const RingLayout* incoming);
  // Returns once no thread is using what start() was given.
  void stop();

  bool is_usable() const { return usable_.load(std::memory_order_relaxed); }
  // Whether the request is of a kind that needs nothing of its responder but memory.
  static bool suits(const ndv_frame_header& request);
  // For a frame that suits(), and has none of its QP's ahead of it. It waits for nobody.
  Result carry_out(const ndv_frame& frame);

 private:
  bool read(const ndv_frame_header& request, std::span<iovec> local);
  bool write(const ndv_frame_header& request, std::span<iovec> local);
  bool write_permitted(u64 address, std::span<iovec> local, u32 length);
  template <typename Call>
  bool move(Call call, std::span<iovec> local, std::array<iovec, 2>& remote, u32 length);
  bool is_stream(u64 start);

  host::Lock lock_;
  std::atomic<bool> usable_ = false;
  pid_t pid_ = 0;
  ExportLayout* exports_ = nullptr;
  RingLayout* outgoing_ = nullptr;
  const RingLayout* incoming_ = nullptr;

  u32 accesses_ = 0;
  u64 sampled_end_ = 0;
  u32 peers_writes_ = 0;
};

}  // namespace ndv::shm

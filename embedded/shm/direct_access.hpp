// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Writes and reads a peer's memory directly.
//
// One processor copies no faster than the kernel pins pages. So the writer of a long message offers
// its second half to the peer, whose idle thread may fetch it meanwhile. Otherwise, or if the peer
// is slow to begin, the writer takes the offer back.
#pragma once

#include <sys/types.h>
#include <sys/uio.h>

#include <atomic>
#include <mutex>
#include <span>

#include "embedded/shm/export_table.hpp"
#include "embedded/shm/ring.hpp"

namespace ndv::shm {
using namespace host;

// Set to keep a process from ever calling process_vm_writev or process_vm_readv.
inline constexpr const char* kNoPlacementVariable = "NDV_NO_PLACEMENT";

class DirectAccess {
 public:
  // `incoming` has the word that the peer's quiesce() watches. `outgoing` takes this side's offers.
  void start(pid_t pid, const ExportLayout* board, RingLayout* incoming, RingLayout* outgoing);
  // Returns once no thread is using what start() was given.
  void stop();

  bool is_usable() const { return usable_.load(std::memory_order_relaxed); }
  static bool is_worth_sharing(const ndv_frame& frame);
  // As in ndv_link_ops.
  bool place(const ndv_frame& frame);
  bool fetch(const ndv_frame& frame, const ndv_payload& sink);

  // Carries out the peer's offer, if it stands and `own` allows it. It waits for nobody.
  void assist(const ExportLayout& own);
  // Returns once an assist() that has begun is over.
  void await_assist() { const std::lock_guard guard(assisting_); }

 private:
  enum class Direction { kToPeer, kFromPeer };

  template <typename Action>
  bool access(const ndv_frame_header& request, Action action);
  bool transfer(Direction direction, std::span<const iovec> local, u64 address, u32 length,
                u32 tail);
  bool move(Direction direction, std::span<iovec> ranges, u64 address, u32 length);
  bool write_together(const ndv_frame& frame, iovec source, u64 address);
  u32 await_reader(Share& share) const;

  Lock lock_;
  Lock assisting_;
  std::atomic<bool> usable_ = false;
  pid_t pid_ = 0;
  const ExportLayout* board_ = nullptr;
  RingLayout* incoming_ = nullptr;
  RingLayout* outgoing_ = nullptr;
  u32 accesses_ = 0;
};

}  // namespace ndv::shm

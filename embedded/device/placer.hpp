// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Writes and reads a peer's memory without its help.
#pragma once

#include <sys/types.h>

#include <atomic>

#include "embedded/device/board.hpp"

namespace ndv::device {

// Set to keep a process from ever calling process_vm_writev or process_vm_readv.
inline constexpr const char* kNoPlacementVariable = "NDV_NO_PLACEMENT";

class Placer {
 public:
  // `accessing` is the word that the peer's quiesce() watches.
  void start(pid_t pid, const BoardLayout* board, u32* accessing);
  // Returns once no thread is using what start() was given.
  void stop();

  bool is_usable() const { return usable_.load(std::memory_order_relaxed); }
  // As ndv_link_ops.place.
  bool place(const ndv_frame& frame);

 private:
  bool transfer(const ndv_frame& frame, u64 address);

  Lock lock_;
  std::atomic<bool> usable_ = false;
  pid_t pid_ = 0;
  const BoardLayout* board_ = nullptr;
  u32* accessing_ = nullptr;
  u32 accesses_ = 0;
};

}  // namespace ndv::device

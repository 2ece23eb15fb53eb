// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Tells the device of work: by a function call if it is in this process, and else by the UAR page
// or a system call. A device in this process does the work at once, so hold no queue's lock.
#pragma once

#include <sys/types.h>

#include <cstdint>

#include "abi/commands.h"
#include "abi/direct.h"
#include "abi/doorbell.h"
#include "providers/ndverbs/ordering.hpp"

namespace ndv::provider {

class Doorbell {
 public:
  static ndv_mapping describe_uar();
  // Returns 0 or an errno.
  int map(int command_fd, const ndv_context_response& response);
  void unmap();

  bool is_direct() const { return direct_.doorbell != nullptr; }
  bool device_removed() const { return load_acquire(uar_->state) == NDV_UAR_REMOVED; }

  // Both are null in an ordinary run.
  const ndv_trial* trial() const { return trial_; }
  const ndv_strict_calls* strict() const { return trial_ ? trial_->strict : nullptr; }
  // For a verb of the data path: counts the call, and returns the errno that it is to fail with.
  int planned_error(const char* verb) const { return trial_ ? trial_->planned_error(verb) : 0; }

  // What ring() needs to know of a QP.
  uint64_t find_queue(uint32_t qpn, uint32_t bit) const {
    return is_direct() ? direct_.find_queue(direct_context_, qpn) : uint64_t{bit} << 32 | qpn;
  }

  void ring(uint64_t queue) const {
    if (is_direct()) {
      direct_.doorbell(queue);
    } else {
      ring_kernel(queue, queue >> 32);
    }
  }

  // Gives a device in this process a turn, and returns whether it had anything to do.
  bool progress() const { return direct_.progress && direct_.progress(direct_context_) != 0; }

  void waiting() const {
    if (is_direct() && !device_removed()) {
      direct_.waiting(direct_context_);
    }
  }

  void armed() const {
    if (is_direct() && !device_removed()) {
      direct_.armed(direct_context_);
    }
  }

 private:
  void ring_kernel(uint32_t qpn, uint32_t bit) const;

  ndv_direct_calls direct_{};
  uint64_t direct_context_ = 0;
  ndv_uar* uar_ = nullptr;
  const ndv_trial* trial_ = nullptr;
  int command_fd_ = -1;
  pid_t mapped_by_ = 0;
};

}  // namespace ndv::provider

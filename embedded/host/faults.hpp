// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The faults that `ndv fault` has put in force, frame by frame. Any thread may call.
#pragma once

#include <mutex>
#include <random>

#include "embedded/host/support.hpp"
#include "fabric/roster.hpp"

namespace ndv::host {

class Faults {
 public:
  // The random choices start afresh, from the seed and this process's member index.
  void set(const fabric::Conditions& conditions, u32 member_index) {
    const std::lock_guard guard(lock_);
    conditions_ = conditions;
    std::seed_seq seed{static_cast<u32>(conditions.seed), static_cast<u32>(conditions.seed >> 32),
                       member_index};
    random_.seed(seed);
  }

  bool allows(fabric::PortId port, bool arriving) {
    constexpr u32 kMillion = 1'000'000;
    const std::lock_guard guard(lock_);
    // A QP that has no port yet takes no frame anyway.
    if (port.number != 0 && (conditions_.down_ports & port.bit()) != 0) {
      return false;
    }
    return arriving || random_() % kMillion >= conditions_.drops_per_million;
  }

  u64 delay() {
    const std::lock_guard guard(lock_);
    return conditions_.delay_nanoseconds;
  }

 private:
  Lock lock_;
  fabric::Conditions conditions_;
  std::mt19937 random_;  // NOLINT(cert-msc32-c,cert-msc51-cpp): set() seeds it
};

}  // namespace ndv::host

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Frames as RoCEv2 packets in a pcap file.
//
// Any number of processes add to one file, each frame with a single write. libpcap's writer is a
// buffered stream that one process owns, so the two small headers of the format are laid out here.
#pragma once

#include <string>

#include "engine/link.h"
#include "fabric/posix.hpp"

namespace ndv::host {

class Capture {
 public:
  // Throws std::system_error.
  explicit Capture(const std::string& path);

  // The same in every process that has this file, and never 0.
  u64 id() const { return id_; }
  // A frame longer than `mtu` becomes as many packets as it takes PSNs. Any thread may call.
  void add(const ndv_frame& frame, u32 mtu) const noexcept;

 private:
  fabric::Descriptor file_;
  u64 id_ = 0;
};

}  // namespace ndv::host

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Frames as RoCEv2 packets in a pcap file.
//
// Any number of processes add to one file, and each write holds whole packets. libpcap's writer is
// a buffered stream that one process owns, so a packet's small header is laid out here.
#pragma once

#include <memory>
#include <string>

#include "engine/link.h"
#include "fabric/posix.hpp"

namespace ndv::host {

class Capture {
 public:
  // Throws std::system_error.
  explicit Capture(const std::string& path);
  ~Capture();

  // The same in every process that has this file, and never 0.
  u64 id() const { return id_; }
  // A frame longer than `mtu` becomes as many packets as it takes PSNs. Any thread may call. It
  // does not allocate.
  void add(const ndv_frame& frame, u32 mtu) const noexcept;

 private:
  struct Workspace;

  fabric::Descriptor file_;
  const std::unique_ptr<Workspace> workspace_;
  u64 id_ = 0;
};

}  // namespace ndv::host

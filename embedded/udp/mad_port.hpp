// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// QP1 on the wire: management datagrams to and from other hosts.
#pragma once

#include <functional>
#include <span>

#include "abi/geometry.h"
#include "engine/link.h"

namespace ndv::udp {

inline constexpr size_t kMadSize = 256;
using Mad = std::span<const u8, kMadSize>;

inline constexpr u32 kManagementQp = 1;
inline constexpr u32 kManagementQkey = 0x80010000;

// The high bits of a communication id are the member index of its process.
inline constexpr unsigned kMemberShift = 20;

inline ndv_frame frame_of_mad(const ndv_path& path, Mad mad, ndv_span& span) {
  span = {nullptr, reinterpret_cast<uintptr_t>(mad.data()), kMadSize, 0};
  ndv_frame frame{{}, {&span, 1}, &path};
  frame.header.op = NDV_FRAME_SEND;
  frame.header.flags = NDV_FRAME_FIRST | NDV_FRAME_LAST;
  frame.header.transport = NDV_QPT_UD;
  frame.header.dest_qpn = kManagementQp;
  frame.header.src_qpn = kManagementQp;
  frame.header.length = kMadSize;
  frame.header.key = kManagementQkey;
  return frame;
}

class MadPort {
 public:
  // `path` is as the sender saw it: sgid is the other host's, and dgid is a local address.
  using Handler = std::function<void(const ndv_path& path, Mad mad)>;

  // To QP1 at path.dgid, from the local address path.sgid. The datagram may be lost. Any thread may
  // call, the handler too.
  virtual void send_mad(const ndv_path& path, Mad mad) noexcept = 0;

  // The handler gets the datagrams for this process's communication ids, and some of those that are
  // for no process or another. It runs on any thread, with no engine lock held, and must not throw.
  // An empty handler ends this. The former one is not running when the call returns, so the caller
  // must hold no lock that it takes.
  virtual void set_mad_handler(Handler handler) = 0;

  // Has the requests for a port of the connection manager come straight to this process, or no
  // more.
  virtual void attract_port(u16 port, bool attract) noexcept = 0;

 protected:
  ~MadPort() = default;
};

}  // namespace ndv::udp

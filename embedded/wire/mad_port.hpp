// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// QP1 on the wire: management datagrams to and from other hosts.
#pragma once

#include <functional>
#include <span>

#include "engine/host.h"

namespace ndv::wire {

inline constexpr size_t kMadSize = 256;
using Mad = std::span<const u8, kMadSize>;

class MadPort {
 public:
  // `path` is as the sender saw it: sgid is the other host's, and dgid is a local address.
  using Handler = std::function<void(const ndv_path& path, Mad mad)>;

  // To QP1 at path.dgid, from the local address path.sgid. It never waits, and the datagram may be
  // lost. Any thread may call, the handler too.
  virtual void send_mad(const ndv_path& path, Mad mad) noexcept = 0;

  // Each datagram that arrives goes to one of the fabric's running processes that have a handler.
  // It runs on the helper thread with no engine lock held, and must not throw or wait for long.
  // An empty handler ends this. The former one is not running when the call returns, so the
  // caller must hold no lock that it takes.
  virtual void set_mad_handler(Handler handler) = 0;

 protected:
  ~MadPort() = default;
};

}  // namespace ndv::wire

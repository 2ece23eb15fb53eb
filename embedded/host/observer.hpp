// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What strict mode has to hear of besides the data path. Each call comes from the program's own
// thread, so that its stack shows who has acted.
#pragma once

#include "embedded/host/user_memory.hpp"
#include "engine/engine.h"

namespace ndv::host {

// A queue is known by its user handle.
struct QpOrigin {
  u32 qpn;
  u64 receive_queue;  // its own, or its SRQ
  u64 send_cq;
  u64 recv_cq;
};

class Observer {
 public:
  virtual void cq_created(u64 cq) noexcept = 0;
  virtual void qp_created(const QpOrigin& qp) noexcept = 0;
  // `peer_exists` is false if a new connection leads to a QP that surely does not exist.
  virtual void qp_modified(u32 qpn, const ndv_qp_attr& attr, u32 mask,
                           bool peer_exists) noexcept = 0;
  virtual void qp_destroying(u32 qpn) noexcept = 0;
  // For a CQ, an SRQ, or a QP's receive queue.
  virtual void queue_destroyed(u64 queue) noexcept = 0;
  // A path is refused, since its two GIDs are of different IP versions.
  virtual void families_differ(bool source_is_ipv4) noexcept = 0;

  // An allocator may be behind the rest, with its locks held.

  virtual void region_opened(u32 key, u32 access) noexcept = 0;
  virtual void region_closed(u32 key) noexcept = 0;
  // Pages of the region are about to be taken away, and the engine no longer reaches them.
  virtual void pages_revoked(u32 key, bool for_good) noexcept = 0;
  // Takes over a heap block that is being freed, and has registered bytes. Returns the blocks that
  // are really to be freed: each has the address of the next, or null, in its first word.
  virtual void* quarantine(AddressRange block) noexcept = 0;

 protected:
  ~Observer() = default;
};

}  // namespace ndv::host

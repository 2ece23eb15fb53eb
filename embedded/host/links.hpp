// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What the host asks of its two links, and what they ask of each other.
#pragma once

#include "embedded/host/wake_counter.hpp"
#include "engine/link.h"
#include "fabric/membership.hpp"

namespace ndv::host {

// Any other value of a process's attention asks for a wake. It changes each time the helper goes to
// sleep, so one wake for each value is enough.
inline constexpr u64 kListening = 0;

// Why a peer has woken a process, beyond having something for it.
enum WakeReason : u32 {
  kStreamBegins = 1 << 0,  // many requests are coming
  kFramesStall = 1 << 1,   // the process says that it listens, and takes nothing
};

// Shared memory, whose senders can see whether anybody is looking.
class PolledLink {
 public:
  // Both give the engine a turn's worth of what has come, and return how much that was: one for
  // each frame, and for each page copied. poll() may put off a look that would slow a peer down.
  virtual unsigned poll() = 0;
  virtual unsigned serve() = 0;
  // Part of serve(), and not of poll(): the frames that a slow link has held back, and are due.
  virtual unsigned release() = 0;
  // Returns once the engine has each acknowledgement that was given before the call.
  virtual void collect() = 0;
  virtual bool has_work() = 0;
  // How many frames have come so far; only a change matters.
  virtual u32 frames_taken() const = 0;

  virtual void set_attention(u64 attention) = 0;
  virtual WakeCounter& wake_counter() = 0;
  virtual u32 take_wake_reasons() = 0;
  // Once a tick, for as long as the application polls.
  virtual void tick() = 0;

  // One of the descriptors that it watches is ready.
  virtual void handle(int fd) = 0;
  // Does what had to be put off. Returns in how many milliseconds it wants the next call.
  virtual int tend() = 0;

 protected:
  ~PolledLink() = default;
};

// A socket, whose senders cannot. The event thread always listens to it.
class SocketLink {
 public:
  // Readable when packets wait.
  virtual int fd() const = 0;
  // Both hand a turn's worth of them to the engine. poll() leaves it to a thread that is at it.
  virtual void poll() = 0;
  virtual void serve() = 0;
  // Does what had to be put off. True if it wants another call soon.
  virtual bool tend() = 0;

 protected:
  ~SocketLink() = default;
};

// The other processes of the fabric, as one that shares a UDP port with them needs them.
class Neighbours {
 public:
  // Links to each, so that departures() tells when one has gone.
  virtual void meet(fabric::Group group) = 0;
  virtual unsigned departures() const = 0;
  // Passes on a packet that was meant for another. False if no process has its QP.
  virtual bool forward(const ndv_frame& frame) = 0;
  virtual ndv_link_verdict send_to_group(const ndv_frame& frame) = 0;

 protected:
  ~Neighbours() = default;
};

}  // namespace ndv::host

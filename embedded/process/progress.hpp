// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Who does the device's work: the application while it polls, and otherwise the helper thread.
//
// The board tells peers which it is. While it says "polling", peers make no system call, and the
// helper looks every tick at whether the application is still finding work. If it is not, or if it
// arms a CQ, the board asks for nudges and the helper takes over. So no frame waits for more than
// two ticks, and an idle helper sleeps for good.
#pragma once

#include <thread>

#include "embedded/host/timer_queue.hpp"
#include "embedded/shm/fabric_link.hpp"
#include "embedded/udp/wire.hpp"

namespace ndv {
using namespace host;
using namespace shm;

class Progress {
 public:
  Progress(ExportTable& board, Sleeper& sleeper, PeerTable& peer_table, FabricLink& link);

  // The helper always listens to a wire, whose senders cannot tell whether anybody polls.
  void start(ndv_device* device, udp::Wire* wire);
  void stop();

  // From the application's threads.
  // Looking at the rings costs a cache miss while answers stream in, so not every post does.
  void posted() {
    constexpr unsigned kPostsPerLook = 16;
    const unsigned posts = posts_.load(std::memory_order_relaxed) + 1;
    posts_.store(posts, std::memory_order_relaxed);
    if (posts % kPostsPerLook == 0) {
      credit(link_.serve());
    }
  }
  void poll();
  void armed();
  // Gives the frames that have arrived a short while to be handled, by whichever thread.
  void catch_up();

  // From the engine.
  void schedule(u32 qpn);
  void set_timer(u32 qpn, u64 deadline) { agenda_.add_at(qpn, deadline); }

 private:
  // Threads may lose each other's counts, since only a change matters.
  void credit(unsigned work) {
    if (work != 0) {
      polled_.store(polled_.load(std::memory_order_relaxed) + work, std::memory_order_relaxed);
    }
  }

  unsigned work();
  bool has_work() const { return link_.has_work() || !agenda_.is_empty(); }
  void ask_for_nudges();

  void run_helper();
  int help(bool roused);
  bool leave_to_application();

  ExportTable& board_;
  Sleeper& sleeper_;
  PeerTable& peer_table_;
  FabricLink& link_;
  ndv_device* device_ = nullptr;
  udp::Wire* wire_ = nullptr;
  std::atomic<u64> polled_ = 0;  // the work that the application has done
  std::atomic<unsigned> posts_ = 0;
  TimerQueue agenda_;

  Lock mode_lock_;
  bool polling_ = false;
  u64 sleeps_ = 0;
  u64 trusted_from_ = 0;  // the value of polled_ from which the application counts as polling
  std::atomic<bool> wants_wake_ = false;

  // The helper's own.
  u64 polled_at_last_look_ = 0;
  enum class Watch { kNone, kTicking, kLastTick } watch_ = Watch::kNone;

  std::atomic<bool> stopping_ = false;
  std::thread helper_;
};

}  // namespace ndv

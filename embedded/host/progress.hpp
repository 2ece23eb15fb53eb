// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Who does the device's work: the application while it polls, and otherwise the helper thread.
//
// The process's attention tells peers which it is. While it says "listening", peers make no system
// call, and the helper looks every tick at whether the application is still polling. If it is not,
// or if it arms a CQ, the attention asks for wakes and the helper takes over. So no frame waits for
// more than two ticks, and an idle helper sleeps for good.
//
// Peers wake the helper through shared memory, so it cannot wait for descriptors too. The event
// thread does that: for timers, packets, new links, and peers that have gone.
#pragma once

#include <thread>

#include "embedded/host/links.hpp"
#include "embedded/host/peer_watch.hpp"
#include "embedded/host/timer_queue.hpp"

namespace ndv::host {

class Progress {
 public:
  void start(ndv_device* device, PolledLink& fabric, SocketLink* wire, PeerWatch& peers);
  void stop();
  // Before a QP of the block exists.
  void add_block(u32 block);

  // The event thread's.
  Sleeper& sleeper() { return sleeper_; }
  WorkQueue& work_queue() { return work_; }

  // From the application's threads.

  // Returns how much work there was. `fabric` is that of start(), as its own type, so that a poll
  // makes no virtual call.
  template <typename Link>
  unsigned poll(Link& fabric) {
    count_poll();
    return ndv_unlikely(polls_everything_.load(std::memory_order_relaxed) || work_.has_due())
               ? poll_everything()
               : fabric.poll();
  }
  void armed();
  void collect() { fabric_->collect(); }
  // Gives the frames that have arrived a short while to be handled, by whichever thread.
  void catch_up();
  // Keeps both threads running although the calling thread may spin at a real-time priority.
  void follow_caller() {
    outrank_caller(helper_);
    outrank_caller(event_thread_);
  }

  // From the engine and the links.

  void schedule(u32 qpn);
  void set_timer(u32 qpn, u64 deadline) { timers_.set(qpn, deadline); }
  // Has the event thread look for work at that time.
  void wake_at(u64 time) { timers_.wake_at(time); }
  // While it does, each poll calls the link's release().
  void set_holding(bool holds) { polls_everything_ = holds || wire_ != nullptr; }
  // For work that the helper finds if it looks.
  void wake_if_asleep();

 private:
  // What the application has to earn by polling: within a tick, to go on counting as a poller; and
  // altogether, to count as one again after it has armed a CQ or left frames waiting.
  static constexpr u32 kLeastCredit = 8;
  static constexpr u32 kFullCredit = 4096;

  // Threads may lose each other's counts, and soon stop sharing this line.
  void count_poll() {
    if (const u32 polls = credit_.load(std::memory_order_relaxed); polls < kFullCredit) {
      credit_.store(polls + 1, std::memory_order_relaxed);
    }
  }
  unsigned poll_everything();
  unsigned run_due();
  unsigned work() { return fabric_->serve() + run_due(); }
  bool has_work() { return fabric_->has_work() || work_.has_due(); }
  void ask_for_wakes();
  void distrust();

  void wake_helper();

  void run_event_thread();
  int work_off_events();

  void run_helper();
  int help();
  bool application_polls(u32 reasons);
  bool is_worth_lingering(u32 reasons, unsigned work_done);
  bool linger();

  PolledLink* fabric_ = nullptr;
  SocketLink* wire_ = nullptr;
  std::atomic<bool> polls_everything_ = false;
  std::atomic<u32> credit_ = 0;  // since the helper last judged it
  WorkQueue work_;
  TimerQueue timers_;
  Sleeper sleeper_;
  ndv_device* device_ = nullptr;
  PeerWatch* peers_ = nullptr;

  Lock mode_lock_;
  bool left_to_application_ = false;
  bool trusted_ = true;
  u64 sleeps_ = 0;
  std::atomic<u64> watch_until_ = 0;  // a frame may come unannounced until then
  std::atomic<bool> wants_wake_ = false;

  // The helper's own.
  u64 judged_at_ = 0;
  u64 worked_at_ = 0;
  u32 credit_at_last_look_ = 0;
  struct {
    u64 time = 0;
    u32 frames_taken = 0;
  } last_stall_;

  std::atomic<bool> stopping_ = false;
  std::atomic<std::thread::id> helper_id_;
  std::atomic<std::thread::id> event_thread_id_;
  std::thread helper_;
  std::thread event_thread_;
};

}  // namespace ndv::host

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/host/progress.hpp"

#include <mutex>

#include "engine/engine.h"

namespace ndv::host {
namespace {

constexpr int kTickMilliseconds = 1;
constexpr u64 kTickNanoseconds = 1'000'000;
constexpr unsigned kTurnsPerPass = 4;
// A few times what it costs to wake the helper.
constexpr u64 kLingerNanoseconds = 50'000;
constexpr unsigned kWorkOfAStream = 4;

}  // namespace

void Progress::start(ndv_device* device, PolledLink& fabric, SocketLink* wire, PeerWatch& peers) {
  device_ = device;
  fabric_ = &fabric;
  wire_ = wire;
  peers_ = &peers;
  set_holding(false);
  sleeper_.watch(timers_.alarm());
  if (wire != nullptr) {
    sleeper_.watch(wire->fd());
  }
  ask_for_wakes();
  try {
    helper_ = start_thread("ndverbs", [this] { run_helper(); });
    event_thread_ = start_thread("ndverbs-events", [this] { run_event_thread(); });
  } catch (const std::exception&) {
    stop();
    throw;
  }
}

void Progress::stop() {
  stopping_ = true;
  if (event_thread_.joinable()) {
    sleeper_.wake();
    event_thread_.join();
  }
  if (helper_.joinable()) {
    fabric_->wake_counter().wake();
    helper_.join();
  }
}

void Progress::add_block(u32 block) {
  work_.add_block(block);
  timers_.add_block(block);
}

unsigned Progress::poll_everything() {
  if (wire_ != nullptr) {
    wire_->poll();
  }
  unsigned work = fabric_->poll();
  work += fabric_->release();
  return work + run_due();
}

// After the frames, so that a response that has come is seen before its timeout.
unsigned Progress::run_due() {
  unsigned count = 0;
  for (; count < kTurnsPerPass && work_.has_due(); ++count) {
    if (const auto qpn = work_.take_due()) {
      ndv_qp_work(device_, *qpn);
    }
  }
  return count;
}

// An application that sleeps on events polls a little after each arming, and then blocks.
void Progress::armed() {
  {
    const std::lock_guard guard(mode_lock_);
    distrust();
    if (!left_to_application_) {
      return;
    }
    ask_for_wakes();
  }
  if (has_work()) {
    fabric_->wake_counter().wake();
  }
}

void Progress::catch_up() {
  constexpr unsigned kPasses = 256;
  for (unsigned pass = 0; pass < kPasses && fabric_->has_work(); ++pass) {
    if (work() == 0) {
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
  }
}

void Progress::schedule(u32 qpn) {
  work_.add_due(qpn);
  wake_if_asleep();
}

// The device's own threads look for work before they sleep. A helper that woke itself would keep
// spinning, perhaps on the processor of the thread that holds that work.
void Progress::wake_if_asleep() {
  if (const auto thread = std::this_thread::get_id();
      thread != helper_id_ && thread != event_thread_id_) {
    wake_helper();
  }
}

void Progress::wake_helper() {
  // Pairs with ask_for_wakes(): the helper sees the work, or this sees its wish.
  ndv_full_barrier();
  if (wants_wake_ && wants_wake_.exchange(false)) {
    fabric_->wake_counter().wake();
  }
}

// These two need the mode lock.

void Progress::distrust() {
  trusted_ = false;
  credit_.store(0, std::memory_order_relaxed);
}

// The caller must then look for work, for which nobody may have woken the helper.
void Progress::ask_for_wakes() {
  // A peer that saw "listening" used no barrier, so its frame may come into view only later.
  if (std::exchange(left_to_application_, false)) {
    watch_until_ = now() + kTickNanoseconds / 2;
  }
  fabric_->set_attention(++sleeps_);
  wants_wake_ = true;
  ndv_full_barrier();
}

void Progress::run_event_thread() {
  event_thread_id_ = std::this_thread::get_id();
  const auto on_ready = [this](int fd) {
    if (fd == timers_.alarm()) {
      timers_.expire(work_);
    } else if (wire_ != nullptr && fd == wire_->fd()) {
      wire_->serve();
    } else if (!peers_->handle(fd)) {
      fabric_->handle(fd);
    }
  };
  for (int timeout = Sleeper::kForever; !stopping_;) {
    sleeper_.sleep(timeout, on_ready);
    timeout = peers_->tend();
    if (wire_ != nullptr && wire_->tend()) {
      timeout = Sleeper::sooner(timeout, kTickMilliseconds);
    }
    timeout = Sleeper::sooner(timeout, fabric_->tend());
    timeout = Sleeper::sooner(timeout, work_off_events());
  }
}

// Returns how long to sleep. This thread goes on with what packets and timers have started, since
// the helper would only compete with it. The rest is the helper's, or a polling application's.
int Progress::work_off_events() {
  if (!has_work()) {
    return Sleeper::kForever;
  }
  if (work() != 0 && work_.has_due() && wants_wake_) {
    return 0;
  }
  if (has_work()) {
    wake_helper();
  }
  return Sleeper::kForever;
}

void Progress::run_helper() {
  helper_id_ = std::this_thread::get_id();
  WakeCounter& wakes = fabric_->wake_counter();
  for (u32 seen = wakes.count(); !stopping_; seen = wakes.count()) {
    wakes.sleep(seen, help());
  }
}

// Returns how long to sleep.
int Progress::help() {
  wants_wake_ = false;
  const u32 reasons = fabric_->take_wake_reasons();
  if (application_polls(reasons)) {
    // One turn, for what the application has put off or left behind.
    work();
    last_stall_.frames_taken = fabric_->frames_taken();
    return kTickMilliseconds;
  }
  const unsigned work_done = work();
  if (is_worth_lingering(reasons, work_done) ? linger() : work_done != 0 && has_work()) {
    return 0;
  }
  {
    const std::lock_guard guard(mode_lock_);
    ask_for_wakes();
  }
  const bool is_watching = now() < watch_until_;
  if (work() != 0) {
    return 0;
  }
  // Work that could not be taken is in the hands of a thread that may leave some of it.
  return is_watching || has_work() ? kTickMilliseconds : Sleeper::kForever;
}

bool Progress::application_polls(u32 reasons) {
  const u64 time = now();
  const std::lock_guard guard(mode_lock_);
  if ((reasons & kFramesStall) != 0) {
    // Twice running: it polls for its own completions, and then waits somewhere else.
    if (time - std::exchange(last_stall_.time, time) < kTickNanoseconds &&
        last_stall_.frames_taken == fabric_->frames_taken()) {
      distrust();
      return false;
    }
  }
  if (left_to_application_ && time - judged_at_ < kTickNanoseconds) {
    return true;
  }
  if (credit_.load(std::memory_order_relaxed) < (trusted_ ? kLeastCredit : kFullCredit)) {
    return false;
  }
  trusted_ = true;
  judged_at_ = time;
  credit_.store(0, std::memory_order_relaxed);
  if (!std::exchange(left_to_application_, true)) {
    fabric_->set_attention(kListening);
  }
  fabric_->tick();
  return true;
}

// An application that polls at all may need this very processor.
bool Progress::is_worth_lingering(u32 reasons, unsigned work_done) {
  const u32 credit = credit_.load(std::memory_order_relaxed);
  const bool has_polled = std::exchange(credit_at_last_look_, credit) != credit;
  bool streams = (reasons & kStreamBegins) != 0 || work_done >= kWorkOfAStream;
  if (work_done != 0) {
    const u64 time = now();
    streams |= time - std::exchange(worked_at_, time) < kLingerNanoseconds;
  }
  return streams && !has_polled;
}

// Polls in the application's place. True if the stream is still going when a tick has passed.
bool Progress::linger() {
  constexpr unsigned kPollsPerLook = 64;
  fabric_->set_attention(kListening);
  const u64 start = now();
  u64 time = start;
  for (worked_at_ = start; time - worked_at_ < kLingerNanoseconds &&
                           time - start < kTickNanoseconds &&
                           credit_.load(std::memory_order_relaxed) == credit_at_last_look_;) {
    unsigned work_done = 0;
    for (unsigned poll = 0; poll < kPollsPerLook && work_done < kPollsPerLook; ++poll) {
      work_done += fabric_->poll() + fabric_->release() + run_due();
    }
    time = now();
    worked_at_ = work_done != 0 ? time : worked_at_;
  }
  watch_until_ = time + kTickNanoseconds / 2;
  return time - start >= kTickNanoseconds;
}

}  // namespace ndv::host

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

void Progress::start(ndv_device* device, PolledLink& fabric, SocketLink* wire) {
  device_ = device;
  fabric_ = &fabric;
  wire_ = wire;
  sleeper_.watch(timers_.alarm());
  if (wire != nullptr) {
    sleeper_.watch(wire->fd());
  }
  ask_for_wakes();
  helper_ = start_thread("ndverbs", [this] { run_helper(); });
}

void Progress::stop() {
  if (helper_.joinable()) {
    stopping_ = true;
    sleeper_.wake();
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
  const unsigned work = fabric_->poll();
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
    sleeper_.wake();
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

void Progress::wake_if_asleep() {
  // Pairs with ask_for_wakes(): the helper sees the work, or this sees its wish.
  ndv_full_barrier();
  // The helper looks for work before it sleeps. Waking itself would keep it spinning, perhaps on
  // the processor of the thread that holds that work.
  if (wants_wake_ && std::this_thread::get_id() != helper_id_ && wants_wake_.exchange(false)) {
    sleeper_.wake();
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

void Progress::run_helper() {
  helper_id_ = std::this_thread::get_id();
  const auto on_ready = [this](int fd) {
    if (fd == timers_.alarm()) {
      timers_.expire(work_);
    } else if (wire_ != nullptr && fd == wire_->fd()) {
      wire_->serve();
    } else {
      fabric_->handle(fd);
    }
  };
  for (int timeout = Sleeper::kForever; !stopping_;) {
    sleeper_.sleep(timeout, on_ready);
    const bool wire_is_unsettled = wire_ != nullptr && wire_->tend();
    const bool has_chores = fabric_->tend() || wire_is_unsettled;
    timeout = help();
    if (has_chores && timeout == Sleeper::kForever) {
      timeout = kTickMilliseconds;
    }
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
      work_done += fabric_->poll() + run_due();
    }
    time = now();
    worked_at_ = work_done != 0 ? time : worked_at_;
  }
  watch_until_ = time + kTickNanoseconds / 2;
  return time - start >= kTickNanoseconds;
}

}  // namespace ndv::host

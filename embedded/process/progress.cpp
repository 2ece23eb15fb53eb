// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/process/progress.hpp"

#include "engine/engine.h"

namespace ndv {
using namespace host;
using namespace shm;
namespace {

constexpr int kTickMilliseconds = 1;
constexpr unsigned kTurnsPerPass = 4;
// Some microseconds of polling: longer than an answer from a polling peer takes.
constexpr unsigned kIdlePollsPerCheck = 256;
// An application that sleeps on events polls a little after each arming, and then blocks.
constexpr u64 kWorkToOutliveArming = 64;

}  // namespace

Progress::Progress(ExportTable& board, Sleeper& sleeper, PeerTable& peer_table, FabricLink& link)
    : board_(board), sleeper_(sleeper), peer_table_(peer_table), link_(link) {
  sleeper_.watch(agenda_.alarm());
  ask_for_nudges();
}

void Progress::start(ndv_device* device, udp::Wire* wire) {
  device_ = device;
  wire_ = wire;
  link_.set_device(device);
  helper_ = start_thread("ndverbs", [this] { run_helper(); });
}

void Progress::stop() {
  if (helper_.joinable()) {
    stopping_ = true;
    sleeper_.wake();
    helper_.join();
  }
}

// Frames go first, so that an answer that has come is seen before its timeout.
unsigned Progress::work() {
  unsigned count = link_.serve();
  for (unsigned turn = 0; turn < kTurnsPerPass && !agenda_.is_empty(); ++turn) {
    if (const auto qpn = agenda_.take()) {
      ndv_qp_work(device_, *qpn);
      ++count;
    }
  }
  return count;
}

void Progress::poll() {
  static thread_local unsigned idle_polls = 0;
  if (ndv_unlikely(wire_ != nullptr)) {
    wire_->poll();
  }
  if (const unsigned count = work()) {
    credit(count);
    idle_polls = 0;
  } else if (++idle_polls % kIdlePollsPerCheck == 0) {
    link_.prod_stalled_peers();
  }
}

void Progress::armed() {
  {
    const std::lock_guard guard(mode_lock_);
    trusted_from_ = polled_ + kWorkToOutliveArming;
    if (!polling_) {
      return;
    }
    ask_for_nudges();
  }
  if (has_work()) {
    sleeper_.wake();
  }
}

void Progress::catch_up() {
  constexpr unsigned kPasses = 256;
  for (unsigned pass = 0; pass < kPasses && link_.has_work(); ++pass) {
    if (work() == 0) {
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
  }
}

void Progress::schedule(u32 qpn) {
  agenda_.add(qpn);
  if (wants_wake_ && wants_wake_.exchange(false)) {
    sleeper_.wake();
  }
}

// Needs the mode lock. The caller must then look for work, for which nobody may have nudged.
void Progress::ask_for_nudges() {
  polling_ = false;
  board_.set_attention(++sleeps_);
  wants_wake_ = true;
  ndv_full_barrier();
}

void Progress::run_helper() {
  const auto on_ready = [this](int fd) {
    if (fd == agenda_.alarm()) {
      agenda_.expire();
    } else if (wire_ != nullptr && fd == wire_->fd()) {
      wire_->serve();
    } else {
      peer_table_.handle(fd);
    }
  };
  for (int timeout = Sleeper::kForever; !stopping_;) {
    const bool woken = sleeper_.sleep(timeout, on_ready);
    timeout = help(woken || timeout == 0);
    const bool wire_is_unsettled = wire_ != nullptr && wire_->tend();
    if ((peer_table_.tend() || wire_is_unsettled) && timeout == Sleeper::kForever) {
      timeout = kTickMilliseconds;
    }
  }
}

// Returns how long to sleep. `roused` is false after a whole tick in which nothing happened.
int Progress::help(bool roused) {
  wants_wake_ = false;
  if (leave_to_application()) {
    watch_ = Watch::kTicking;
    if (roused) {
      work();
    }
    return kTickMilliseconds;
  }
  if (watch_ == Watch::kLastTick && !roused) {
    watch_ = Watch::kNone;
  }
  do {
    if (work() != 0) {
      return 0;
    }
  } while (link_.expects_bulk());
  {
    const std::lock_guard guard(mode_lock_);
    ask_for_nudges();
  }
  // A peer that saw "polling" used no barrier, so its frame may come into view only later.
  if (watch_ == Watch::kTicking) {
    watch_ = Watch::kLastTick;
  }
  if (work() != 0) {
    return 0;
  }
  // Work that could not be taken is in the hands of a thread that may leave some of it.
  return watch_ != Watch::kNone || has_work() ? kTickMilliseconds : Sleeper::kForever;
}

bool Progress::leave_to_application() {
  const std::lock_guard guard(mode_lock_);
  const u64 polled = polled_;
  if (std::exchange(polled_at_last_look_, polled) == polled || polled < trusted_from_) {
    return false;
  }
  if (!std::exchange(polling_, true)) {
    board_.set_attention(kPolling);
  }
  return true;
}

}  // namespace ndv

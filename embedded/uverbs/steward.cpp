// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/uverbs/steward.hpp"

#include <chrono>

#include "embedded/device/support.hpp"

namespace ndv::uverbs {
namespace {

constexpr std::chrono::milliseconds kLongestExit{500};
// What made a task fail, such as a lack of descriptors, leaves its own readable.
constexpr std::chrono::milliseconds kPauseAfterFailure{10};

void perform(const Steward::Task& task) {
  try {
    if (task) {
      task();
    }
  } catch (const std::exception& error) {
    device::debug(error.what());
    std::this_thread::sleep_for(kPauseAfterFailure);
  }
}

}  // namespace

Steward::Duty::Duty(Steward& steward, int fd, Task when_readable, Task at_exit)
    : steward_(steward),
      fd_(fd),
      when_readable_(std::move(when_readable)),
      at_exit_(std::move(at_exit)) {
  const std::lock_guard guard(steward_);
  steward_.sleeper_.watch(fd);
  steward_.duties_[fd] = this;
}

Steward::Duty::~Duty() {
  const std::lock_guard guard(steward_);
  steward_.sleeper_.forget(fd_);
  steward_.duties_.erase(fd_);
}

Steward::Steward() : thread_(device::start_thread("ndverbs-steward", [this] { run(); })) {}

Steward::~Steward() {
  stopping_ = true;
  sleeper_.wake();
  thread_.join();
}

void Steward::run_exit_tasks() {
  std::unique_lock guard(state_mutex_);
  exiting_ = true;
  sleeper_.wake();
  state_changed_.wait_for(guard, kLongestExit, [this] { return !exiting_; });
}

void Steward::run() {
  while (!stopping_) {
    sleeper_.sleep(device::Sleeper::kForever, [this](int fd) {
      const std::lock_guard guard(*this);
      if (const auto found = duties_.find(fd); found != duties_.end()) {
        perform(found->second->when_readable_);
      }
    });
    if (std::unique_lock state(state_mutex_); exiting_) {
      state.unlock();
      const std::lock_guard guard(*this);
      for (const auto& [fd, duty] : duties_) {
        perform(duty->at_exit_);
      }
      state.lock();
      exiting_ = false;
      state_changed_.notify_all();
    }
  }
}

}  // namespace ndv::uverbs

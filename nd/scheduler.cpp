// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "nd/scheduler.hpp"

namespace ndv::nd {
inline namespace v0 {
namespace detail {

Pending::~Pending() {
  auto guard = scheduler.lock();
  scheduler.forget_coroutine(*this);
  scheduler.cancel(*this);
  scheduler.changes().wait(guard, [this] { return stage == Stage::kDone; });
}

Scheduler::~Scheduler() {
  if (worker_.joinable()) {
    auto guard = lock();
    stopping_ = true;
    job_queued_.notify_one();
    guard.unlock();
    worker_.join();
  }
}

std::unique_ptr<Pending> Scheduler::start(std::shared_ptr<void> owner, const Topic& topic,
                                          const char* what,
                                          const std::function<int(Pending&)>& begin) {
  auto pending = std::make_unique<Pending>(*this, std::move(owner), topic, what);
  const auto guard = lock();
  waiting_.emplace(&topic, pending.get());
  if (const int error = removed_ ? ENODEV : begin(*pending)) {
    finish(*pending, error);
  }
  return pending;
}

std::unique_ptr<Pending> Scheduler::start_job(std::shared_ptr<void> owner, const char* what,
                                              std::function<int()> job) {
  return start(std::move(owner), jobs_, what, [&](Pending& pending) {
    pending.job = std::move(job);
    if (!worker_.joinable()) {
      worker_ = start_thread([this] { run_jobs(); });
    }
    job_queued_.notify_one();
    return 0;
  });
}

void Scheduler::run_jobs() {
  auto guard = lock();
  while (!stopping_) {
    Pending* pending = oldest(jobs_);
    if (pending == nullptr) {
      job_queued_.wait(guard);
      continue;
    }
    pending->stage = Pending::Stage::kRunning;
    guard.unlock();
    const int error = pending->job();
    guard.lock();
    finish(*pending, removed_ ? ENODEV : error);
  }
}

// Those that become ready meanwhile are left for the next call, so that the caller's loop turns.
size_t Scheduler::resume_coroutines() {
  auto guard = lock();
  const size_t most = to_resume_.size();
  size_t resumed = 0;
  for (; resumed < most && !to_resume_.empty(); ++resumed) {
    const auto coroutine = std::exchange(to_resume_.front()->coroutine, {});
    to_resume_.pop_front();
    guard.unlock();
    coroutine.resume();
    guard.lock();
  }
  if (to_resume_.empty()) {
    finished_.lower();
  }
  return resumed;
}

Pending* Scheduler::oldest(const Topic& topic) const {
  const auto entry = waiting_.lower_bound(&topic);
  return entry != waiting_.end() && entry->first == &topic ? entry->second : nullptr;
}

void Scheduler::finish(Pending& pending, int error) {
  for (auto [entry, end] = waiting_.equal_range(&pending.topic); entry != end; ++entry) {
    if (entry->second == &pending) {
      waiting_.erase(entry);
      break;
    }
  }
  pending.stage = Pending::Stage::kDone;
  pending.error = error;
  if (pending.coroutine) {
    to_resume_.push_back(&pending);
  }
  finished_.raise();
  changes_.notify_all();
}

void Scheduler::finish_all(const Topic& topic, int error) {
  while (Pending* pending = oldest(topic)) {
    finish(*pending, error);
  }
}

void Scheduler::cancel(Pending& pending) {
  if (pending.stage != Pending::Stage::kWaiting) {
    return;
  }
  finish(pending, ECANCELED);
  if (pending.on_cancel) {
    pending.on_cancel();
  }
}

void Scheduler::forget_coroutine(Pending& pending) {
  if (std::exchange(pending.coroutine, {})) {
    std::erase(to_resume_, &pending);
  }
}

void Scheduler::on_device_removed() {
  removed_ = true;
  for (auto entry = waiting_.begin(); entry != waiting_.end();) {
    Pending& pending = *(entry++)->second;
    if (pending.stage == Pending::Stage::kWaiting) {
      finish(pending, ENODEV);
    }
  }
}

}  // namespace detail
}  // namespace v0
}  // namespace ndv::nd

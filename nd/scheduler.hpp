// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// An adapter's unfinished operations.
//
// Invariants:
// - One lock guards the operations and all that an event can reach. Posting and polling do not
//   take it.
// - Ownership runs one way: operation -> object -> parents -> adapter. The background threads own
//   nothing, so they never destroy an object, and the adapter can always join them.
// - The application's code never runs under the lock, or on a background thread.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <mutex>

#include "nd/threads.hpp"

namespace ndv::nd {
inline namespace v0 {
namespace detail {

class Scheduler;

// Something that operations wait for. Only its address matters.
struct Topic {};

struct Pending {
  enum class Stage { kWaiting, kRunning, kDone };

  Pending(Scheduler& scheduler, std::shared_ptr<void> owner, const Topic& topic, const char* what)
      : scheduler(scheduler), owner(std::move(owner)), topic(topic), what(what) {}
  ~Pending();

  Scheduler& scheduler;
  const std::shared_ptr<void> owner;  // keeps the scheduler and the topic alive
  const Topic& topic;
  const char* const what;

  Stage stage = Stage::kWaiting;
  int error = 0;
  std::coroutine_handle<> coroutine;
  std::function<void()> on_cancel;
  std::function<int()> job;
  std::shared_ptr<ConnectorState> connector;  // that a listener is to fill in
};

class Scheduler {
 public:
  using Guard = std::unique_lock<std::mutex>;

  Scheduler() = default;
  ~Scheduler();

  Guard lock() { return Guard(lock_); }
  int descriptor() const { return finished_.fd(); }
  bool device_is_removed() const { return removed_; }

  // `begin` runs under the lock. It returns an errno value to fail the operation.
  std::unique_ptr<Pending> start(std::shared_ptr<void> owner, const Topic& topic, const char* what,
                                 const std::function<int(Pending&)>& begin);
  // `job` runs without the lock, on a thread that handles no events, and returns an errno value.
  std::unique_ptr<Pending> start_job(std::shared_ptr<void> owner, const char* what,
                                     std::function<int()> job);
  size_t resume_coroutines();

  // The rest need the lock.
  Pending* oldest(const Topic& topic) const;
  void finish(Pending& pending, int error);
  void finish_all(const Topic& topic, int error);
  void cancel(Pending& pending);
  void forget_coroutine(Pending& pending);
  void on_device_removed();
  std::condition_variable& changes() { return changes_; }

 private:
  void run_jobs();

  std::mutex lock_;
  std::condition_variable changes_;
  std::multimap<const Topic*, Pending*> waiting_;
  std::deque<Pending*> to_resume_;
  Flag finished_;
  std::atomic<bool> removed_ = false;

  Topic jobs_;
  std::condition_variable job_queued_;
  bool stopping_ = false;
  std::thread worker_;
};

}  // namespace detail
}  // namespace v0
}  // namespace ndv::nd

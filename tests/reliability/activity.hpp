// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What a process is busy with when something happens to it or to its device.
#pragma once

#include <atomic>
#include <functional>
#include <thread>

#include "tests/verbs/fixture/endpoint.hpp"

namespace ndv::test {

// A thread that repeats a step until the step throws or is told to end.
class Repeater {
 public:
  explicit Repeater(std::function<void()> step);
  ~Repeater();

  uint64_t steps() const { return steps_; }
  bool has_failed() const { return failed_; }

 private:
  std::atomic<uint64_t> steps_ = 0;
  std::atomic<bool> failed_ = false;
  std::atomic<bool> ending_ = false;
  std::thread thread_;
};

// A Repeater in the process of a host. The step travels as Peer::run() describes.
class Activity {
 public:
  template <class Step>
  Activity(Host& host, const Step& step)
      : host_(host), repeater_(host.run([=] { return new Repeater(step); })) {}
  ~Activity();
  Activity(const Activity&) = delete;
  Activity& operator=(const Activity&) = delete;

  // These wait: for another step to succeed, and for one to throw.
  bool advances() const;
  bool fails() const;

 private:
  Host& host_;
  Repeater* repeater_;
};

// Posts a burst of `request` and takes its completions. It throws if a request is refused or
// fails, and aborts the process unless each that was accepted completes, once and in order.
struct Burst {
  Burst(const Endpoint& from, const Request& each) : qp(from.qp), cq(from.send_cq), request(each) {}
  void operator()() const;

  ibv_qp* qp;
  ibv_cq* cq;
  Request request;
};

// Opens the device, makes an object of each kind, and closes it. For a peer.
void churn();

// Runs `function` in a forked child that exits with its result. Returns the status of waitpid().
int in_child(const std::function<int()>& function);

// Waits up to two milliseconds, as Catch2's seed decides.
void pause_at_random();

}  // namespace ndv::test

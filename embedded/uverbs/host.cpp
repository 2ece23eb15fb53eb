// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/uverbs/host.hpp"

#include <cstdio>
#include <mutex>
#include <system_error>

namespace ndv::uverbs {
namespace {

// Nothing here has a destructor, so the device keeps working while the process exits.
struct SharedHost {
  std::mutex mutex;
  unsigned shares = 0;
  Adapter* adapter = nullptr;
  pid_t process = 0;
} shared_host;

}  // namespace

Host::Host() {
  const std::lock_guard lock(shared_host.mutex);
  try {
    if (shared_host.shares == 0) {
      shared_host.adapter = new Adapter;
      shared_host.process = ::getpid();
    }
  } catch (const std::system_error& error) {
    // An errno value alone would not tell the user what to put right.
    std::fprintf(stderr, "ndverbs: %s\n", error.what());
    throw;
  }
  ++shared_host.shares;
  adapter_ = shared_host.adapter;
}

Host::~Host() {
  const std::lock_guard lock(shared_host.mutex);
  if (--shared_host.shares == 0) {
    delete shared_host.adapter;
  }
}

void Host::before_fork() {
  shared_host.mutex.lock();
  if (shared_host.shares != 0) {
    shared_host.adapter->control_thread().lock();
    shared_host.adapter->device().before_fork();
  }
}

void Host::after_fork_in_parent() {
  if (shared_host.shares != 0) {
    shared_host.adapter->device().after_fork_in_parent();
    shared_host.adapter->control_thread().unlock();
  }
  shared_host.mutex.unlock();
}

// The inherited shares are never given back, since their contexts are abandoned too.
void Host::after_fork_in_child() {
  if (shared_host.shares != 0) {
    shared_host.adapter->device().abandon_in_child();
    shared_host.shares = 0;
  }
  shared_host.mutex.unlock();
}

void Host::at_exit() {
  const std::unique_lock lock(shared_host.mutex, std::try_to_lock);
  if (lock && shared_host.shares != 0 && shared_host.process == ::getpid()) {
    shared_host.adapter->control_thread().run_exit_tasks();
  }
}

}  // namespace ndv::uverbs

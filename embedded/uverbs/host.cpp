// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/uverbs/host.hpp"

#include <cstdio>
#include <mutex>
#include <system_error>

#include "embedded/uverbs/io_pages.hpp"
#include "embedded/uverbs/objects.hpp"
#include "embedded/uverbs/sysfs/device_tree.hpp"
#include "embedded/uverbs/user_memory.hpp"

namespace ndv::uverbs {
namespace {

// Nothing here has a destructor, so the device keeps working while the process exits.
struct SharedHost {
  std::mutex mutex;
  unsigned shares = 0;
  const sysfs::GidTable* gids = nullptr;
  Device* device = nullptr;
} shared_host;

// A context's owner is its IoPages, and that of a CQ, QP or SRQ is its EventObject.
constexpr DeviceServices kServices{
    .event = [](void* owner,
                ndv_event event) { static_cast<EventObject*>(owner)->events.post(event); },
    .completion_event =
        [](void* owner) {
          static_cast<Cq*>(static_cast<EventObject*>(owner))->completions.post(0);
        },
    .pin =
        [](void*, u64 address, u32 length, ndv_pin* pin) {
          *pin = {reinterpret_cast<void*>(static_cast<uintptr_t>(address)), nullptr};
          return check_memory(address, length, true);
        },
    .create_io_page =
        [](void* owner, u64 offset, ndv_pin* page) {
          return static_cast<IoPages*>(owner)->create(offset, *page);
        },
    .destroy_io_page = [](void* owner,
                          ndv_pin* page) { static_cast<IoPages*>(owner)->destroy(*page); },
    .is_local_gid = [](const u8* gid) { return shared_host.gids->contains(gid); },
};

void join_fabric() {
  const fabric::Directory directory(fabric::default_path());
  auto gids = std::make_unique<sysfs::GidTable>();
  // The addresses may have changed since `ndv run` began.
  sysfs::publish_tree(directory, *gids);
  shared_host.gids = gids.get();
  shared_host.device = new Device(directory, kServices);
  shared_host.gids = gids.release();
}

}  // namespace

Host::Host() {
  const std::lock_guard lock(shared_host.mutex);
  try {
    if (shared_host.shares == 0) {
      join_fabric();
    }
  } catch (const std::system_error& error) {
    // An errno value alone would not tell the user what to put right.
    std::fprintf(stderr, "ndverbs: %s\n", error.what());
    throw;
  }
  ++shared_host.shares;
  device_ = shared_host.device;
  gids_ = shared_host.gids;
}

Host::~Host() {
  const std::lock_guard lock(shared_host.mutex);
  if (--shared_host.shares == 0) {
    delete shared_host.device;
    delete shared_host.gids;
  }
}

void Host::before_fork() {
  shared_host.mutex.lock();
  if (shared_host.shares != 0) {
    shared_host.device->before_fork();
  }
}

void Host::after_fork_in_parent() {
  if (shared_host.shares != 0) {
    shared_host.device->after_fork_in_parent();
  }
  shared_host.mutex.unlock();
}

// The inherited shares are never given back, since their contexts are abandoned too.
void Host::after_fork_in_child() {
  if (shared_host.shares != 0) {
    shared_host.device->abandon_in_child();
    shared_host.shares = 0;
  }
  shared_host.mutex.unlock();
}

}  // namespace ndv::uverbs

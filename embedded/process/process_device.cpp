// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/process/process_device.hpp"

#include <cstdio>
#include <mutex>
#include <system_error>

#include "embedded/host/ptracer.hpp"
#include "embedded/host/user_memory.hpp"
#include "embedded/sysfs/device_tree.hpp"
#include "embedded/uverbs/io_pages.hpp"
#include "embedded/uverbs/objects.hpp"

namespace ndv {
namespace {

using uverbs::Cq;
using uverbs::EventObject;
using uverbs::IoPages;
using uverbs::Qp;

// Nothing here has a destructor, so the device keeps working while the process exits.
struct SharedDevice {
  std::mutex mutex;
  unsigned shares = 0;
  ProcessDevice* device = nullptr;
  pid_t process = 0;
} shared_device;

}  // namespace

uverbs::DeviceShare ProcessDevice::share() {
  host::name_ptracer();
  const std::lock_guard lock(shared_device.mutex);
  try {
    if (shared_device.shares == 0) {
      shared_device.device = new ProcessDevice;
      shared_device.process = ::getpid();
    }
  } catch (const std::system_error& error) {
    // An errno value alone would not tell the user what to put right.
    const char* limit = fabric::limit_behind(error);
    std::fprintf(stderr, "ndverbs: %s%s%s\n", error.what(), limit ? "; the limit is on " : "",
                 limit ? limit : "");
    throw;
  }
  ++shared_device.shares;
  return {static_cast<uverbs::Device*>(shared_device.device), give_back};
}

void ProcessDevice::give_back(uverbs::Device* /*share*/) {
  const std::lock_guard lock(shared_device.mutex);
  if (--shared_device.shares == 0) {
    delete shared_device.device;
  }
}

void ProcessDevice::before_fork() {
  shared_device.mutex.lock();
  if (shared_device.shares != 0) {
    shared_device.device->control_thread_.lock();
    shared_device.device->data_path_.before_fork();
  }
}

void ProcessDevice::after_fork_in_parent() {
  if (shared_device.shares != 0) {
    shared_device.device->data_path_.after_fork_in_parent();
    shared_device.device->control_thread_.unlock();
  }
  shared_device.mutex.unlock();
}

// The inherited device is neither used nor destroyed, and its shares are never given back.
void ProcessDevice::after_fork_in_child() {
  shared_device.shares = 0;
  shared_device.mutex.unlock();
}

void ProcessDevice::at_exit() {
  const std::unique_lock lock(shared_device.mutex, std::try_to_lock);
  if (lock && shared_device.shares != 0 && shared_device.process == ::getpid()) {
    shared_device.device->control_thread_.run_exit_tasks();
    shared_device.device->data_path_.at_exit();
  }
}

ProcessDevice::ProcessDevice() {
  follow_conditions(false);
  control_duty_.emplace(
      control_thread_, control_.get(), [this] { admit_caller(); }, [this] { report_to_witness(); });
  if (network_.changes() >= 0) {
    network_duty_.emplace(control_thread_, network_.changes(),
                          [this] { follow_conditions(network_.refresh()); });
  }
}

ProcessDevice::~ProcessDevice() {
  network_duty_.reset();
  control_duty_.reset();
  report_to_witness();
}

// A peer's direct access is in that peer's ledger, so this process's does not show it.
void ProcessDevice::report_to_witness() noexcept try {
  ndv_counts counts{};
  if (witnessed_run_ != 0) {
    ndv_device_counts(data_path_.engine(), &counts);
  }
  if (ndv_carried_requests(&counts.tally) != 0) {
    fabric::report_traffic(directory_, witnessed_run_);
  }
} catch (const std::exception& error) {
  host::debug(error.what());
}

// Nothing is really locked. The errors are those of Linux.
int ProcessDevice::lock_memory(u64 bytes) noexcept {
  if (locked_memory_.take(bytes)) {
    return 0;
  }
  if (!has_named_memlock_.exchange(true)) {
    std::fprintf(
        stderr,
        "ndverbs: cannot pin %llu more bytes: %llu are pinned, and the locked-memory limit "
        "(ndv run --limit memlock) is %llu bytes.\n",
        bytes, u64{locked_memory_.used()}, u64{locked_memory_.limit()});
  }
  return locked_memory_.limit() == 0 ? EPERM : ENOMEM;
}

host::Quota::Share ProcessDevice::count_as_locked(host::AddressRange bytes) {
  const u64 length = bytes.is_empty() ? 0 : bytes.touched_pages().length();
  const int error = lock_memory(length);
  uverbs::require(error == 0, error, "the locked-memory limit has been reached");
  return {locked_memory_, length};
}

host::Quota::Share ProcessDevice::count_qp() {
  if (!qps_.take(1)) {
    uverbs::refuse(ENOMEM, "the process has max_qp QPs already: %llu", u64{qps_.limit()});
  }
  return {qps_, 1};
}

bool ProcessDevice::dooms_connection() {
  const auto take = [this](std::optional<unsigned> node) {
    return ::unlinkat(directory_.fd(), fabric::doomed_connection(node).c_str(), 0) == 0;
  };
  return dooms_connections_ && (take(shape_.node_number) || take(std::nullopt));
}

unsigned ProcessDevice::active_mtu() const {
  return std::min<u64>(network_.gids()->path_mtu(), host::device_limits().active_mtu);
}

// A context's owner is its IoPages, and that of a CQ, QP or SRQ is its EventObject. A pin's cookie
// is its length.
DataPathServices ProcessDevice::services() {
  return {
      .event = [](void* owner,
                  ndv_event event) { static_cast<EventObject*>(owner)->events.post(event); },
      .completion_event =
          [](void* owner) {
            static_cast<Cq*>(static_cast<EventObject*>(owner))->completions.post(0);
          },
      .pin =
          [](void*, u64 address, u32 length, ndv_pin* pin) {
            const uintptr_t bytes = host::AddressRange::round_up(length);
            *pin = {reinterpret_cast<void*>(static_cast<uintptr_t>(address)),
                    reinterpret_cast<void*>(bytes)};
            const int error = host::check_memory(address, length, true);
            return error != 0 ? error : -shared_device.device->lock_memory(bytes);
          },
      .unpin =
          [](void*, ndv_pin* pin) {
            shared_device.device->locked_memory_.give_back(
                reinterpret_cast<uintptr_t>(pin->cookie));
          },
      .create_io_page =
          [](void* owner, u64 offset, ndv_pin* page) {
            return static_cast<IoPages*>(owner)->create(offset, *page);
          },
      .destroy_io_page = [](void* owner,
                            ndv_pin* page) { static_cast<IoPages*>(owner)->destroy(*page); },
      .device_of =
          [](void* owner) { return static_cast<Qp*>(static_cast<EventObject*>(owner))->device; },
      .is_local_address = [this](const fabric::Gid& gid) { return network_.is_local(gid); },
      .is_in_fabric = [this](const fabric::Gid& gid) { return network_.is_in_fabric(gid); },
  };
}

std::shared_ptr<ndv_context> ProcessDevice::create_context(IoPages& pages,
                                                           const ndv_context_request& request,
                                                           ndv_context_response& response) {
  ndv_context* context = nullptr;
  uverbs::require_success(
      ndv_context_create(data_path_.engine(), &pages, false, &request, &response, &context));
  data_path_.offer_direct_calls(response);
  return {context, ndv_context_destroy};
}

u64 ProcessDevice::counter(ndv_counter which) const {
  return ndv_device_counter(data_path_.engine(), which);
}

void ProcessDevice::add_user(uverbs::DeviceUser& user) {
  const std::lock_guard guard(control_thread_);
  users_.insert(&user);
}

void ProcessDevice::remove_user(uverbs::DeviceUser& user) {
  const std::lock_guard guard(control_thread_);
  users_.erase(&user);
}

// By the time of an event, the queries and sysfs agree with it.
void ProcessDevice::follow_conditions(bool gids_changed) {
  const fabric::Conditions conditions = fabric::Roster(directory_).conditions();
  const auto standing = fabric::StandingFaults::read(directory_);
  const auto table = network_.gids();
  const u32 down = table->has_carrier() ? conditions.down_ports[shape_.node_number] : UINT32_MAX;
  const u32 changed = down_ports_.exchange(down) ^ down;
  unplugged_ = standing.unplugged_on(shape_.node);
  dooms_connections_ = conditions.dooms_connections != 0;
  data_path_.set_faults(conditions, standing);
  ndv_device_set_mtu(data_path_.engine(), active_mtu());
  sysfs::publish_tree(directory_, shape_, *table, {down, unplugged_});
  for (uverbs::DeviceUser* user : users_) {
    user->follow_lanes();
  }

  using enum uverbs::DeviceUser::PortChange;
  for (const fabric::PortId port : shape_.all_ports()) {
    for (uverbs::DeviceUser* user : users_) {
      if (gids_changed && !shape_.infiniband) {
        user->follow(port, kGids);
      }
      if ((changed & port.bit()) != 0) {
        user->follow(port, is_up(port) ? kUp : kDown);
      }
    }
  }
}

}  // namespace ndv

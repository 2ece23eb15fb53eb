// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/uverbs/adapter.hpp"

#include <poll.h>

#include <algorithm>

#include "embedded/host/mapping.hpp"
#include "embedded/host/user_memory.hpp"
#include "embedded/sysfs/device_tree.hpp"
#include "embedded/uverbs/io_pages.hpp"
#include "embedded/uverbs/objects.hpp"
#include "fabric/socket.hpp"

namespace ndv::uverbs {
namespace {

using fabric::control::Order;

// `ndv` sends its request as soon as it has connected.
constexpr int kRequestMilliseconds = 200;

static_assert(NDV_COUNTERS <= std::tuple_size_v<fabric::Counters>);

fabric::Descriptor file_of(const Report& report) {
  const auto qps = std::as_bytes(std::span(report.qps));
  const auto regions = std::as_bytes(std::span(report.regions));
  fabric::Descriptor file = host::make_shared_file("ndverbs-report", qps.size() + regions.size());
  for (const auto& part : {qps, regions}) {
    if (::write(file.get(), part.data(), part.size()) != std::ssize(part)) {
      fabric::fail(ENOSPC, "cannot write a report");
    }
  }
  return file;
}

}  // namespace

Adapter::Adapter() {
  follow_conditions(false);
  control_duty_.emplace(
      control_thread_, control_.get(), [this] { admit_caller(); }, [this] { hand_in_counters(); });
  if (network_.changes() >= 0) {
    network_duty_.emplace(control_thread_, network_.changes(),
                          [this] { follow_conditions(network_.refresh()); });
  }
}

Adapter::~Adapter() {
  network_duty_.reset();
  control_duty_.reset();
  try {
    hand_in_counters();
  } catch (const std::exception& error) {
    host::debug(error.what());
  }
}

// A context's owner is its IoPages, and that of a CQ, QP or SRQ is its EventObject.
DeviceServices Adapter::services() {
  return {
      .event = [](void* owner,
                  ndv_event event) { static_cast<EventObject*>(owner)->events.post(event); },
      .completion_event =
          [](void* owner) {
            static_cast<Cq*>(static_cast<EventObject*>(owner))->completions.post(0);
          },
      .pin =
          [](void*, u64 address, u32 length, ndv_pin* pin) {
            *pin = {reinterpret_cast<void*>(static_cast<uintptr_t>(address)), nullptr};
            return host::check_memory(address, length, true);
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

void Adapter::add_user(AdapterUser& user) {
  const std::lock_guard guard(control_thread_);
  users_.insert(&user);
}

void Adapter::remove_user(AdapterUser& user) {
  const std::lock_guard guard(control_thread_);
  users_.erase(&user);
}

// By the time of an event, the queries and sysfs agree with it.
void Adapter::follow_conditions(bool gids_changed) {
  const fabric::Conditions conditions = fabric::Roster(directory_).conditions();
  const auto gids = network_.gids();
  const u32 down = gids->has_carrier() ? conditions.down_ports : UINT32_MAX;
  const u32 changed = down_ports_.exchange(down) ^ down;
  device_.set_conditions(conditions);
  ndv_device_set_mtu(device_.engine(), gids->path_mtu());
  sysfs::publish_tree(directory_, shape_, *gids, down);

  using enum AdapterUser::PortChange;
  for (const fabric::PortId port : shape_.all_ports()) {
    for (AdapterUser* user : users_) {
      if (gids_changed && !shape_.infiniband) {
        user->follow(port, kGids);
      }
      if ((changed & port.bit()) != 0) {
        user->follow(port, is_up(port) ? kUp : kDown);
      }
    }
  }
}

void Adapter::admit_caller() {
  const fabric::Descriptor caller = fabric::accept_from(control_.get());
  pollfd request{caller.get(), POLLIN, 0};
  if (caller && ::poll(&request, 1, kRequestMilliseconds) == 1) {
    hear(caller);
  }
}

void Adapter::hear(const fabric::Descriptor& caller) {
  fabric::control::Request request;
  std::array<fabric::Descriptor, fabric::kAttachments> unused;
  if (fabric::receive_message(caller.get(), std::as_writable_bytes(std::span(&request, 1)),
                              unused) != sizeof(request) ||
      request.version != fabric::kVersion) {
    return;
  }
  if (request.order == Order::kReadConditions) {
    follow_conditions(false);
  }
  fabric::control::Reply reply = describe_process();
  Report report;
  for (AdapterUser* user : users_) {
    if (request.order == Order::kReport) {
      user->add_to(report);
    } else if (request.order == Order::kRemoveDevice) {
      reply.affected += user->remove(request.subject);
    } else if (request.order == Order::kBreakQp) {
      reply.affected += user->break_qp(request.subject);
    }
  }
  reply.qps = report.qps.size();
  reply.regions = report.regions.size();
  fabric::send_message(caller.get(), std::as_bytes(std::span(&reply, 1)), {file_of(report).get()});
}

fabric::control::Reply Adapter::describe_process() {
  fabric::control::Reply reply;
  reply.pid = ::getpid();
  std::string_view(program_invocation_short_name)
      .copy(reply.command.data(), reply.command.size() - 1);
  shape_.netdev.copy(reply.netdev.data(), reply.netdev.size() - 1);
  reply.devices = shape_.devices;
  reply.ports = shape_.ports;
  reply.infiniband = shape_.infiniband ? 1 : 0;
  reply.down_ports = down_ports_;
  reply.counters = counters_not_handed_in();
  return reply;
}

fabric::Counters Adapter::counters_not_handed_in() {
  std::array<u64, NDV_COUNTERS> values{};
  ndv_device_counters(device_.engine(), values.data());
  fabric::Counters counters{};
  std::transform(values.begin(), values.end(), handed_in_.begin(), counters.begin(), std::minus());
  return counters;
}

void Adapter::hand_in_counters() {
  const fabric::Counters counters = counters_not_handed_in();
  fabric::add_to_totals(directory_, counters);
  std::ranges::transform(handed_in_, counters, handed_in_.begin(), std::plus());
}

}  // namespace ndv::uverbs

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/uverbs/context.hpp"

#include <algorithm>

#include "embedded/host/support.hpp"

namespace ndv::uverbs {
namespace {

// With the values of the verbs ABI.
enum HostEvent : u32 { kDeviceFatal = 8, kPortActive = 9, kPortError = 10, kGidChange = 18 };

}  // namespace

Context::Context(DeviceShare device, unsigned device_index, const ContextOrigin& origin)
    : device_(std::move(device)), device_index_(device_index), origin_(origin) {
  require(device_index < device_->shape().devices && device_->is_plugged(device_index), ENODEV,
          "there is no such device");
  for (unsigned number = 0; number <= device_->shape().ports; ++number) {
    port_events_.emplace_back(async_events(), number);
  }
  engine_ = device_->create_context(pages_, origin.request, response_);
  device_->add_user(*this);
}

Context::~Context() {
  device_->remove_user(*this);
  close_objects();
}

// As in the kernel, this ends the wait of a channel's readers, but not of the asynchronous ones.
void Context::close_objects() {
  objects_.destroy_all();
  for (const auto& channel : channels_) {
    if (const auto queue = channel.lock()) {
      queue->hang_up();
    }
  }
}

fabric::PortId Context::port(u64 number) const {
  if (number < 1 || number > device_->shape().ports) {
    refuse(EINVAL, "port_num %llu is not from 1 to %u", number, device_->shape().ports);
  }
  return device_->shape().port(device_index_, number);
}

void Context::follow(fabric::PortId port, PortChange change) {
  const std::lock_guard guard(*this);
  if (port.device == device_index_ && !removed_) {
    const HostEvent of_state = change == PortChange::kUp ? kPortActive : kPortError;
    port_events_[port.number].post(change == PortChange::kGids ? kGidChange : of_state);
  }
}

// The engine's context stays, since the provider may be ringing its doorbell.
unsigned Context::remove(unsigned device) {
  const std::lock_guard guard(*this);
  if (device != device_index_ || std::exchange(removed_, true)) {
    return 0;
  }
  port_events_[0].post(kDeviceFatal);
  // Otherwise a request could fail for the want of a region that went before its QP.
  objects_.for_each<Qp>([](const Qp& qp) { ndv_qp_break(qp.qp, "the device has been removed"); });
  close_objects();
  ndv_context_revoke(engine());
  async_events()->hang_up();
  return 1;
}

unsigned Context::break_qp(u32 number) {
  const std::lock_guard guard(*this);
  unsigned count = 0;
  objects_.for_each<Qp>([&](const Qp& qp) {
    if (ndv_qp_number(qp.qp) == number) {
      ndv_qp_break(qp.qp, "ndv fault qp-error has put it in the error state");
      ++count;
    }
  });
  return count;
}

int Context::create_channel() {
  std::erase_if(channels_, [](const auto& channel) { return channel.expired(); });
  const auto queue = std::make_shared<EventQueue>(EventQueue::Kind::kCompletion);
  channels_.push_back(queue);
  return EventQueue::open(queue);
}

std::shared_ptr<EventQueue> Context::channel(int fd) const {
  auto queue = EventQueue::behind(fd);
  const auto is_queue = [&](const auto& channel) { return channel.lock() == queue; };
  if (!queue || std::none_of(channels_.begin(), channels_.end(), is_queue)) {
    refuse(EBADF, "descriptor %d is not a completion channel of this context", fd);
  }
  return queue;
}

}  // namespace ndv::uverbs

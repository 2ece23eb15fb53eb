// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "nd/event_pump.hpp"

#include <fcntl.h>
#include <poll.h>

#include <array>

namespace ndv::nd {
inline namespace v0 {
namespace detail {
namespace {

void never_block(int fd) {
  check(::fcntl(fd, F_SETFL, ::fcntl(fd, F_GETFL) | O_NONBLOCK), "cannot set up an event channel");
}

// An event is withdrawn when its object is destroyed, which can happen after poll() has seen it.
bool was_withdrawn() {
  return errno == EAGAIN || errno == EINTR;
}

CmEvent copy_of(const rdma_cm_event& event) {
  const rdma_conn_param& peer = event.param.conn;
  CmEvent copy{
      event.event, event.status, event.id, {peer.responder_resources, peer.initiator_depth}, {}};
  if (const auto* data = static_cast<const std::byte*>(peer.private_data)) {
    copy.private_data.assign(data, data + peer.private_data_len);
  }
  return copy;
}

}  // namespace

EventPump::EventPump(Scheduler& scheduler, ibv_context* context)
    : scheduler_(scheduler),
      context_(context),
      completions_(created(ibv_create_comp_channel(context), "cannot create a completion channel")),
      connections_(created(rdma_create_event_channel(), "cannot reach the connection manager")) {
  for (const int fd : {context->async_fd, completions_->fd, connections_->fd}) {
    never_block(fd);
  }
  thread_ = start_thread([this] { run(); });
}

EventPump::~EventPump() {
  stop_.raise();
  thread_.join();
}

CmId EventPump::create_id(CmHandler& handler) const {
  rdma_cm_id* id = nullptr;
  return CmId(rdma_create_id(connections_.get(), &id, &handler, RDMA_PS_TCP) == 0 ? id : nullptr);
}

void EventPump::run() {
  std::array<pollfd, 4> sources{{{stop_.fd(), POLLIN, 0},
                                 {context_->async_fd, POLLIN, 0},
                                 {completions_->fd, POLLIN, 0},
                                 {connections_->fd, POLLIN, 0}}};
  const auto& [stop, device, completion, cm] = sources;
  while (stop.revents == 0) {
    if (::poll(sources.data(), sources.size(), -1) < 0) {
      continue;
    }
    const auto guard = scheduler_.lock();
    const bool present = (device.revents == 0 || take_device_event()) &&
                         (completion.revents == 0 || take_completion_event()) &&
                         (cm.revents == 0 || take_cm_event());
    if (!present) {
      scheduler_.on_device_removed();
      return;
    }
  }
}

// Each of these returns false once the device has gone.
bool EventPump::take_device_event() {
  ibv_async_event event{};
  if (ibv_get_async_event(context_, &event) != 0) {
    return was_withdrawn();
  }
  const auto finish = [this](void* topic, int error) {
    if (topic != nullptr) {
      scheduler_.finish_all(*static_cast<Topic*>(topic), error);
    }
  };
  if (event.event_type == IBV_EVENT_CQ_ERR) {
    finish(event.element.cq->cq_context, EOVERFLOW);
  } else if (event.event_type == IBV_EVENT_SRQ_ERR) {
    finish(event.element.srq->srq_context, EIO);
  } else if (event.event_type == IBV_EVENT_SRQ_LIMIT_REACHED) {
    finish(event.element.srq->srq_context, 0);
  }
  ibv_ack_async_event(&event);
  return event.event_type != IBV_EVENT_DEVICE_FATAL;
}

bool EventPump::take_completion_event() {
  ibv_cq* cq = nullptr;
  void* topic = nullptr;
  if (ibv_get_cq_event(completions_.get(), &cq, &topic) != 0) {
    return was_withdrawn();
  }
  ibv_ack_cq_events(cq, 1);
  scheduler_.finish_all(*static_cast<Topic*>(topic), 0);
  return true;
}

bool EventPump::take_cm_event() {
  rdma_cm_event* event = nullptr;
  if (rdma_get_cm_event(connections_.get(), &event) != 0) {
    return errno != ENODEV && errno != EIO;
  }
  CmEvent copy = copy_of(*event);
  const rdma_cm_id* target = event->listen_id != nullptr ? event->listen_id : event->id;
  rdma_ack_cm_event(event);
  if (copy.type == RDMA_CM_EVENT_DEVICE_REMOVAL) {
    return false;
  }
  static_cast<CmHandler*>(target->context)->handle(std::move(copy));
  return true;
}

}  // namespace detail
}  // namespace v0
}  // namespace ndv::nd

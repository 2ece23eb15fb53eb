// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <algorithm>
#include <array>

#include "nd/objects.hpp"

namespace ndv::nd {
inline namespace v0 {
namespace {

using detail::CompletionQueueState;

Request request_of(ibv_wc_opcode opcode) {
  switch (opcode) {
    case IBV_WC_SEND:
      return Request::kSend;
    case IBV_WC_RECV:
    case IBV_WC_RECV_RDMA_WITH_IMM:
      return Request::kReceive;
    case IBV_WC_RDMA_READ:
      return Request::kRead;
    case IBV_WC_RDMA_WRITE:
      return Request::kWrite;
    case IBV_WC_BIND_MW:
      return Request::kBind;
    case IBV_WC_LOCAL_INV:
      return Request::kInvalidate;
    default:
      return Request::kUnknown;
  }
}

Completion completion_of(const ibv_wc& entry) {
  if (entry.status != IBV_WC_SUCCESS) [[unlikely]] {
    return {entry.wr_id, {entry.status, completion_category()}, Request::kUnknown, 0, entry.qp_num};
  }
  const Request request = request_of(entry.opcode);
  return {
      entry.wr_id, {}, request, request == Request::kReceive ? entry.byte_len : 0, entry.qp_num};
}

size_t hand_over_taken(CompletionQueueState& queue, Completion& completion) {
  const auto guard = queue.scheduler().lock();
  if (!queue.has_taken.exchange(false)) {
    return 0;
  }
  completion = completion_of(queue.taken);
  return 1;
}

// Looks after arming, so that a completion is either seen here or raises an event.
int arm_unless_filled(CompletionQueueState& queue) {
  if (!queue.has_taken) {
    if (const int error = detail::error_of(ibv_req_notify_cq(queue.cq.get(), 0))) {
      return error;
    }
    const int count = ibv_poll_cq(queue.cq.get(), 1, &queue.taken);
    if (count <= 0) {
      return count < 0 ? EIO : 0;
    }
    queue.has_taken = true;
  }
  queue.scheduler().finish_all(queue.notified, 0);
  return 0;
}

int checked_size(const detail::AdapterState& adapter, uint32_t size) {
  const uint32_t most = adapter.limits.completion_queue_size;
  if (size == 0 || size > most) {
    detail::fail(EINVAL, "a completion queue holds 1 to " + std::to_string(most) + " entries");
  }
  return static_cast<int>(size);
}

}  // namespace

CompletionQueueState::~CompletionQueueState() {
  const auto guard = scheduler().lock();
  cq.reset();
}

CompletionQueue Adapter::create_completion_queue(uint32_t size) const {
  const auto& adapter = state_of(*this);
  auto queue = std::make_shared<CompletionQueueState>(adapter);
  queue->cq.reset(
      detail::created(ibv_create_cq(native(), checked_size(*adapter, size), &queue->notified,
                                    adapter->pump.completion_channel(), 0),
                      "cannot create a completion queue"));
  return detail::Handles::wrap<CompletionQueue>(std::move(queue));
}

size_t CompletionQueue::poll(std::span<Completion> completions) const {
  CompletionQueueState& queue = *state_of(*this);
  size_t stored = 0;
  if (queue.has_taken.load(std::memory_order_relaxed) && !completions.empty()) [[unlikely]] {
    stored = hand_over_taken(queue, completions.front());
  }
  std::array<ibv_wc, 16> batch;
  while (stored < completions.size()) {
    const int wanted = static_cast<int>(std::min(batch.size(), completions.size() - stored));
    const int count = ibv_poll_cq(queue.cq.get(), wanted, batch.data());
    if (count < 0 && stored == 0) [[unlikely]] {
      detail::fail(queue.scheduler().device_is_removed() ? ENODEV : EIO,
                   "cannot poll the completion queue");
    }
    for (int index = 0; index < count; ++index) {
      completions[stored++] = completion_of(batch[index]);
    }
    if (count < wanted) {
      break;
    }
  }
  return stored;
}

Operation<> CompletionQueue::notify() const {
  const auto& queue = state_of(*this);
  return detail::Handles::operation(
      queue->scheduler().start(queue, queue->notified, "cannot wait for a completion",
                               [&](detail::Pending&) { return arm_unless_filled(*queue); }));
}

Operation<> CompletionQueue::notify_solicited() const {
  const auto& queue = state_of(*this);
  return detail::Handles::operation(queue->scheduler().start(
      queue, queue->notified, "cannot wait for a completion",
      [&](detail::Pending&) { return detail::error_of(ibv_req_notify_cq(queue->cq.get(), 1)); }));
}

uint32_t CompletionQueue::size() const {
  return native()->cqe;
}

void CompletionQueue::resize(uint32_t size) const {
  detail::check(ibv_resize_cq(native(), checked_size(*state_of(*this)->adapter, size)),
                "cannot resize the completion queue");
}

ibv_cq* CompletionQueue::native() const {
  return state_of(*this)->cq.get();
}

}  // namespace v0
}  // namespace ndv::nd

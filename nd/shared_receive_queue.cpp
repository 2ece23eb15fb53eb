// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "nd/requests.hpp"

namespace ndv::nd {
inline namespace v0 {

detail::SharedQueueState::~SharedQueueState() {
  const auto guard = scheduler().lock();
  srq.reset();
}

SharedReceiveQueue Adapter::create_shared_receive_queue(uint32_t depth, uint32_t buffers) const {
  auto queue = std::make_shared<detail::SharedQueueState>(state_of(*this));
  ibv_srq_init_attr attributes{&queue->low, {depth, buffers, 0}};
  queue->srq.reset(detail::created(ibv_create_srq(native_protection_domain(), &attributes),
                                   "cannot create a shared receive queue"));
  return detail::Handles::wrap<SharedReceiveQueue>(std::move(queue));
}

void SharedReceiveQueue::receive(uint64_t id, std::span<const Buffer> buffers) const {
  auto request = detail::work_request<ibv_recv_wr>(id, buffers);
  ibv_recv_wr* refused = nullptr;
  detail::check(ibv_post_srq_recv(state_of(*this)->srq.get(), &request, &refused),
                "cannot post a receive");
}

Operation<> SharedReceiveQueue::notify(uint32_t threshold) const {
  const auto& queue = state_of(*this);
  const auto arm = [&](detail::Pending&) {
    ibv_srq_attr attributes{0, 0, threshold};
    return threshold == 0
               ? EINVAL
               : detail::error_of(ibv_modify_srq(queue->srq.get(), &attributes, IBV_SRQ_LIMIT));
  };
  return detail::Handles::operation(
      queue->scheduler().start(queue, queue->low, "cannot watch the shared receive queue", arm));
}

ibv_srq* SharedReceiveQueue::native() const {
  return state_of(*this)->srq.get();
}

}  // namespace v0
}  // namespace ndv::nd

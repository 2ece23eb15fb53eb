// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "providers/ndverbs/inheritance.hpp"

#include <unistd.h>

#include <utility>

#include "providers/ndverbs/cq.hpp"
#include "providers/ndverbs/qp.hpp"
#include "providers/ndverbs/srq.hpp"

namespace ndv::provider {
namespace {

template <auto kPost, class Queue, class Request>
int post_if_own(Queue* queue, Request* request, Request** refused) {
  if (const int error = admit(queue)) {
    *refused = request;
    return failure(error);
  }
  return kPost(queue, request, refused);
}

int poll_if_own(ibv_cq* cq, int wanted, ibv_wc* completions) {
  const int error = admit(cq);
  return error ? -failure(error) : poll_cq_on_trial(cq, wanted, completions);
}

}  // namespace

int admit(ibv_qp* qp) {
  return Qp::from(qp).generation.refusal();
}

int admit(ibv_cq* cq) {
  return Cq::from(cq).generation.refusal();
}

int admit(ibv_srq* srq) {
  return srq ? static_cast<Srq*>(srq)->generation.refusal() : 0;
}

int admit(ibv_ah* ah) {
  return static_cast<Ah*>(ah)->generation.refusal();
}

void check_data_path(ibv_context_ops& operations) {
  operations.post_send = post_if_own<post_send>;
  operations.post_recv = post_if_own<post_recv>;
  operations.post_srq_recv = post_if_own<post_srq_recv>;
  operations.poll_cq = poll_if_own;
  operations.req_notify_cq = Admitting<req_notify_cq>::call;
}

// A batch that has failed ignores its calls, and nothing starts another.
void disown_qp(void* qp) {
  Qp& pair = *static_cast<Qp*>(qp);
  pair.batch.error = EIO;
  pair.ex.wr_start = [](ibv_qp_ex*) {};
}

void disown_cq(void* cq) {
  Cq& queue = *static_cast<Cq*>(cq);
  queue.start_poll = [](ibv_cq_ex*, ibv_poll_cq_attr*) { return EIO; };
  queue.next_poll = [](ibv_cq_ex*) { return EIO; };
  // The kernel would let the child take its parent's events.
  if (queue.channel && queue.channel->fd >= 0 && queue.owner->kernel_device != 0) {
    close(std::exchange(queue.channel->fd, -1));
  }
}

// The child's own handles are numbered afresh.
void disown_ah(void* ah) {
  static_cast<Ah*>(ah)->number = UINT32_MAX;
}

}  // namespace ndv::provider

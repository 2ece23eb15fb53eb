// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The inspector's view of a responder: its receives, and its responses to reads and atomics.
#include "embedded/strict/inspector.hpp"

namespace ndv::strict {

// The provider holds the queue's lock, so the receives of one call follow each other in it.
void Inspector::posting_receive(u64 queue, u16 index, u64 wr_id, int follows) noexcept {
  std::unique_lock guard(mutex_);
  if (follows == 0 || queue != last_receive_queue_) {
    guard.unlock();
    const CallStack stack = stack_of_caller();
    guard.lock();
    last_receive_stack_ = keep(stack);
    last_receive_queue_ = queue;
  }
  receives_[queue][index] = {wr_id, last_receive_stack_};
}

void Inspector::received(u32 qpn, u16 index) {
  if (Qp* qp = find(qpn)) {
    auto receive = receives_[qp->receive_queue].extract(index);
    qp->last_completed = receive ? std::move(receive.mapped()) : Post();
  }
}

// Loopback answers each at once, so there the requester's queue shows what an adapter could have in
// flight.
bool Inspector::takes_fetch(u32 qpn, u32 pending, bool by_loopback) {
  Qp* qp = find(qpn);
  if (qp == nullptr) {
    return true;
  }
  Qp* peer = by_loopback ? find(qp->peer_qpn) : nullptr;
  const Request* request = peer != nullptr ? last_started(*peer) : nullptr;
  const u32 depth = request != nullptr ? request->fetch_depth : pending + 1;
  if (depth > qp->max_dest_rd_atomic) {
    reporter_.report(
        FindingKind::kEndsDisagree, {qpn},
        {{"connected", qp->connected}, {"posted", request != nullptr ? request->stack : nullptr}},
        "The QP's max_dest_rd_atomic is %u, but its peer has more reads and atomics "
        "in flight.",
        qp->max_dest_rd_atomic);
    return false;
  }
  Dice dice(seed_, qp->ordinal, Occasion::kResponse, ++qp->responses_ever);
  if (pending == 0 && !by_loopback) {
    qp->response = clock_.after({dice.between(16, 128), dice.between(200, 600)});
  }
  return true;
}

bool Inspector::may_respond(u32 qpn) {
  Qp* qp = find(qpn);
  if (qp == nullptr || clock_.has_passed(qp->response)) {
    return true;
  }
  qp->response_is_refused = true;
  list_as_waiting(*qp);
  return false;
}

}  // namespace ndv::strict

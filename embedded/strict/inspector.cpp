// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The inspector's objects and time, and the findings that concern neither requests nor memory.
#include "embedded/strict/inspector.hpp"

#include <cstdlib>

namespace ndv::strict {

// Makes a method fit for a table of calls, with the lock held.
template <typename Result, typename... Arguments, Result (Inspector::*kMethod)(Arguments...)>
struct Inspector::Entry<kMethod> {
  static Result for_engine(ndv_inspector* self, Arguments... arguments) noexcept {
    auto& inspector = *static_cast<Inspector*>(self);
    const std::lock_guard guard(inspector.mutex_);
    return (inspector.*kMethod)(arguments...);
  }

  static Result for_provider(u64 self, Arguments... arguments) noexcept {
    return for_engine(reinterpret_cast<Inspector*>(self), arguments...);
  }
};

const ndv_inspector_ops Inspector::kOps = {
    .posted = Entry<&Inspector::posted>::for_engine,
    .starts = Entry<&Inspector::starts>::for_engine,
    .sending = Entry<&Inspector::sending>::for_engine,
    .succeeded = Entry<&Inspector::succeeded>::for_engine,
    .release = Entry<&Inspector::release>::for_engine,
    .failed = Entry<&Inspector::failed>::for_engine,
    .unanswered = Entry<&Inspector::unanswered>::for_engine,
    .takes_fetch = Entry<&Inspector::takes_fetch>::for_engine,
    .may_respond = Entry<&Inspector::may_respond>::for_engine,
    .received = Entry<&Inspector::received>::for_engine,
    .place = Entry<&Inspector::place>::for_engine,
    .updating = Entry<&Inspector::updating>::for_engine,
    .exposing = Entry<&Inspector::exposing>::for_engine,
    .lacks_memory = Entry<&Inspector::lacks_memory>::for_engine,
    .disagrees = Entry<&Inspector::disagrees>::for_engine,
    .overrun = Entry<&Inspector::overrun>::for_engine,
};

ndv_strict_calls Inspector::make_calls() {
  constexpr u8 kLikeAReceive = 0x80;
  return {
      .self = reinterpret_cast<uintptr_t>(this),
      .posting_sends =
          [](u64 self, u32 qpn, u32 first, u32 end, const u64* ids, u32 mask) {
            reinterpret_cast<Inspector*>(self)->posting_sends(qpn, first, end, ids, mask);
          },
      .posting_receive =
          [](u64 self, u64 queue, u16 index, u64 id, int follows) {
            reinterpret_cast<Inspector*>(self)->posting_receive(queue, index, id, follows);
          },
      .send_queue_is_full =
          [](u64 self, u32 qpn, u32 depth, u32 first, u32 end) {
            reinterpret_cast<Inspector*>(self)->send_queue_is_full(qpn, depth, first, end);
          },
      .polled = Entry<&Inspector::polled>::for_provider,
      .events_are_unacknowledged = Entry<&Inspector::unacknowledged>::for_provider,
      // Programs test one bit of the opcode, so either value of that has to occur.
      .poison = static_cast<u8>(seed_ % 2 == 0 ? kPoison : kPoison ^ kLikeAReceive),
  };
}

Inspector::Inspector(ndv_device* device, u32 seed, const std::string& collector)
    : ndv_inspector{&kOps},
      device_(device),
      seed_(seed),
      reporter_(collector, &arena_),
      clock_([this] { return tick(); }) {
  ndv_device_set_inspector(device, this);
}

// No region is left, so these blocks do not come back.
Inspector::~Inspector() {
  for (void* next = quarantine_.release_all(); next != nullptr;) {
    std::free(std::exchange(next, *static_cast<void**>(next)));
  }
}

SharedStack Inspector::keep(const CallStack& stack) {
  return std::allocate_shared<CallStack>(std::pmr::polymorphic_allocator<>(&arena_), stack);
}

Inspector::Qp* Inspector::find(u32 qpn) {
  const auto found = qps_.find(qpn);
  return found != qps_.end() ? &found->second : nullptr;
}

void Inspector::forget(u32 qpn) {
  if (Qp* qp = find(qpn)) {
    while (!qp->requests.empty()) {
      retire_oldest(*qp);
    }
    qps_.erase(qpn);
  }
  landings_.land();
}

void Inspector::list_as_waiting(Qp& qp) {
  if (!std::exchange(qp.is_listed, true)) {
    waiting_.push_back(qp.qpn);
  }
  has_waiting_ = true;
  clock_.start_ticks();
}

// The engine asks again in the QP's turn, which lists the QP again if it has to wait.
bool Inspector::take_if_due(Qp& qp) {
  const bool starts =
      qp.start_is_refused && (qp.unstarted == qp.requests.end() ||
                              clock_.has_passed(qp.unstarted->start.value_or(Moment())));
  const bool responds = qp.response_is_refused && clock_.has_passed(qp.response);
  qp.start_is_refused &= !starts;
  qp.response_is_refused &= !responds;
  return starts || responds || (!qp.held.empty() && clock_.has_passed(qp.held.front().due));
}

unsigned Inspector::run_due() {
  unsigned turns = 0;
  std::unique_lock guard(mutex_);
  if (landings_.is_due(clock_)) {
    landings_.land();
  }
  for (size_t left = waiting_.size(); left != 0 && !waiting_.empty(); --left) {
    const u32 qpn = waiting_.front();
    waiting_.pop_front();
    Qp* qp = find(qpn);
    if (qp == nullptr || !std::exchange(qp->is_listed, false)) {
      continue;
    }
    const bool is_due = take_if_due(*qp);
    if (qp->start_is_refused || qp->response_is_refused || !qp->held.empty()) {
      list_as_waiting(*qp);
    }
    if (is_due) {
      guard.unlock();
      ndv_qp_work(device_, qpn);
      guard.lock();
      ++turns;
    }
  }
  has_waiting_ = !waiting_.empty() || !landings_.is_empty();
  return turns;
}

// Whoever is to report holds a QP's lock, or the inspector's.
bool Inspector::tick() {
  if (is_settling_) {
    std::unique_lock guard(mutex_);
    std::pmr::vector<u32> qpns(&arena_);
    for (const auto& [qpn, qp] : qps_) {
      qpns.push_back(qpn);
    }
    guard.unlock();
    for (const u32 qpn : qpns) {
      ndv_show_requests(device_, qpn, 0, 0, nullptr);
    }
    guard.lock();
    is_settling_ = false;
  }
  return run_due() != 0 || has_waiting_;
}

// The caller may hold a lock itself, in a signal handler. So the clock's thread takes them.
void Inspector::settle() noexcept {
  constexpr u64 kPatience = 1'000'000'000;
  is_settling_ = true;
  clock_.start_ticks();
  for (const u64 end = host::now() + kPatience; is_settling_ && host::now() < end;) {
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
}

unsigned Inspector::poll() noexcept {
  clock_.count_poll();
  return has_waiting_.load(std::memory_order_relaxed) ? run_due() : 0;
}

void Inspector::hurry() noexcept {
  {
    const std::lock_guard guard(mutex_);
    for (const u32 qpn : waiting_) {
      if (Qp* qp = find(qpn)) {
        qp->response = {};
        for (HeldCompletion& held : qp->held) {
          held.due = {};
        }
      }
    }
  }
  run_due();
}

void Inspector::cq_created(u64 cq) noexcept {
  const CallStack stack = stack_of_caller();
  const std::lock_guard guard(mutex_);
  cqs_[cq] = keep(stack);
}

void Inspector::qp_created(const host::QpOrigin& origin) noexcept {
  const std::lock_guard guard(mutex_);
  qps_.try_emplace(origin.qpn, QpIdentity{origin, ++qps_created_}, &arena_);
}

void Inspector::qp_modified(u32 qpn, const ndv_qp_attr& attr, u32 mask, bool peer_exists) noexcept {
  const CallStack stack = stack_of_caller();
  const std::lock_guard guard(mutex_);
  Qp* qp = find(qpn);
  // The change may take the peer's rights away, and nothing lands after that.
  landings_.land();
  if (qp == nullptr) {
    return;
  }
  if ((mask & NDV_QP_STATE) != 0 && attr.state == NDV_QPS_RESET) {
    const QpIdentity identity = *qp;
    forget(qpn);
    qps_.try_emplace(qpn, identity, &arena_);
    return;
  }
  if ((mask & NDV_QP_DEST_QPN) != 0) {
    qp->connected = keep(stack);
    qp->peer_qpn = attr.dest_qpn;
    qp->peer_exists = peer_exists;
  }
  if ((mask & NDV_QP_MAX_RD_ATOMIC) != 0) {
    qp->max_rd_atomic = attr.max_rd_atomic;
  }
  if ((mask & NDV_QP_MAX_DEST_RD_ATOMIC) != 0) {
    qp->max_dest_rd_atomic = attr.max_dest_rd_atomic;
  }
}

void Inspector::qp_destroying(u32 qpn) noexcept {
  const std::lock_guard guard(mutex_);
  forget(qpn);
}

void Inspector::queue_destroyed(u64 queue) noexcept {
  const std::lock_guard guard(mutex_);
  cqs_.erase(queue);
  receives_.erase(queue);
}

void Inspector::families_differ(bool source_is_ipv4) noexcept {
  const CallStack stack = stack_of_caller();
  const std::lock_guard guard(mutex_);
  reporter_.report(FindingKind::kEndsDisagree, {}, {{"addressed", keep(stack)}},
                   "The GID at sgid_index is an IPv%d address, but the peer's is an IPv%d one.",
                   source_is_ipv4 ? 4 : 6, source_is_ipv4 ? 6 : 4);
}

void Inspector::disagrees(u32 qpn, ndv_disagreement subject, u32 own, u32 peers) {
  const Qp* qp = find(qpn);
  const Party connected{"connected", qp != nullptr ? qp->connected : nullptr};
  constexpr FindingKind kKind = FindingKind::kEndsDisagree;
  switch (subject) {
    case NDV_ON_PATH_MTU:
      return reporter_.report(kKind, {qpn}, {connected},
                              "The QP's path MTU is %u, but its peer's is %u.", own, peers);
    case NDV_ON_SEND_PSN:
      return reporter_.report(kKind, {qpn}, {connected},
                              "The QP's sq_psn is %#x, but its peer's rq_psn is %#x.", own, peers);
    case NDV_ON_RECEIVE_PSN:
      return reporter_.report(kKind, {qpn}, {connected},
                              "The QP's rq_psn is %#x, but its peer's sq_psn is %#x.", own, peers);
    case NDV_ON_QP_NUMBER:
      return reporter_.report(kKind, {qpn}, {connected},
                              "The QP's dest_qp_num is %#x, but it is QP %#x that sends to it.",
                              own, peers);
  }
}

void Inspector::overrun(u32 qpn, bool of_send_cq, u32 entries) {
  if (const Qp* qp = find(qpn)) {
    const Post& post = qp->last_completed;
    const auto cq = cqs_.find(of_send_cq ? qp->send_cq : qp->recv_cq);
    reporter_.report(
        FindingKind::kQueues, {qpn, post.wr_id},
        {{"posted", post.stack}, {"CQ created", cq != cqs_.end() ? cq->second : nullptr}},
        "A completion overruns its CQ, which holds %u that have not been polled.", entries);
  }
}

void Inspector::unacknowledged(u32 count) {
  reporter_.report(FindingKind::kQueues, {}, {{"destroyed", keep(stack_of_caller())}},
                   "ibv_destroy_cq waits for ever, since events of the CQ have been got and not "
                   "acknowledged: %u.",
                   count);
}

}  // namespace ndv::strict

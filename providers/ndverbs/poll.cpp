// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Takes completions from a CQ, for ibv_poll_cq() and for the extended interface.
#include <ctime>
#include <span>

#include "providers/ndverbs/completion.hpp"
#include "providers/ndverbs/cq.hpp"
#include "providers/ndverbs/qp.hpp"
#include "providers/ndverbs/srq.hpp"

namespace ndv::provider {
namespace {

[[gnu::noinline]] uint64_t retire_shared(Srq& srq, uint16_t index) {
  const std::lock_guard guard(srq.lock);
  return srq.ring.retire(index);
}

// Needs the CQ's lock. `entry` is the oldest, and its QP is in the table until it has been swept.
void consume(Cq& cq, const ndv_cqe& entry, ibv_wc& wc) {
  const bool is_send = ndv_cqe_is_send(&entry);
  const uint16_t index = ndv_cqe_index(&entry);
  Qp& qp = cq.owner->qps.at(ndv_cqe_qpn(&entry));
  decode_completion(entry, wc);
  // The CQ's slot is freed before the request's. Otherwise another thread could post at once, and
  // overrun a CQ that is exactly as large as its queues.
  cq.ring.pop();
  if (is_send) {
    wc.wr_id = qp.send.retire(index);
  } else if (qp.shared_receives) [[unlikely]] {
    wc.wr_id = retire_shared(*qp.shared_receives, index);
  } else {
    wc.wr_id = qp.receive.retire(index);
  }
}

// The peer may finish and disconnect meanwhile. A program that is told of an empty CQ and then of
// the disconnection destroys the QP, and with it the completions that it has not seen.
template <class Take>
[[gnu::noinline, gnu::cold]] int rest_and_take(Cq& cq, Take take) {
  const Doorbell& doorbell = cq.owner->doorbell;
  doorbell.waiting();
  cq.patience.yield();
  if (!doorbell.device_removed()) {
    doorbell.progress();
  }
  return take(cq);
}

// `take` locks the CQ, and returns how many completions it has found. The device gets its turn only
// once the program has seen all that came before, and so has had the chance to post more receives.
template <class Take>
int poll(Cq& cq, Take take) {
  if (!load_relaxed(cq.was_drained)) {
    if (const int count = take(cq)) {
      return count;
    }
  }
  if (const Doorbell& doorbell = cq.owner->doorbell; doorbell.device_removed()) [[unlikely]] {
    flush_after_removal(cq);
  } else if (doorbell.progress()) {
    cq.patience.renew();
    return take(cq);
  }
  const int count = take(cq);
  if (count != 0) {
    cq.patience.renew();
  } else if (cq.patience.runs_out()) [[unlikely]] {
    return rest_and_take(cq, take);
  }
  return count;
}

int drain(Cq& cq, int wanted, ibv_wc* completions) {
  const std::lock_guard guard(cq.lock);
  int count = 0;
  bool is_empty = cq.ring.is_empty();
  for (; !is_empty && count < wanted; ++count, is_empty = cq.ring.is_empty()) {
    consume(cq, cq.ring.oldest(), completions[count]);
  }
  store_relaxed(cq.was_drained, is_empty);
  return count;
}

template <bool Timed>
int next_poll(ibv_cq_ex* polled) {
  Cq& cq = Cq::from(polled);
  const ndv_cqe* entry = cq.ring.front();
  if (!entry) {
    return ENOENT;
  }
  if constexpr (Timed) {
    const auto* start = reinterpret_cast<const std::byte*>(entry) - offsetof(ndv_timed_cqe, cqe);
    cq.current_time = be64toh(reinterpret_cast<const ndv_timed_cqe*>(start)->timestamp);
  }
  consume(cq, *entry, cq.current);
  cq.wr_id = cq.current.wr_id;
  cq.status = cq.current.status;
  return 0;
}

// Keeps the lock if there is a completion.
template <bool Timed>
bool lock_first(Cq& cq) {
  cq.lock.lock();
  const bool found = next_poll<Timed>(&cq) == 0;
  store_relaxed(cq.was_drained, !found || !cq.ring.front());
  if (!found) {
    cq.lock.unlock();
  }
  return found;
}

template <bool Timed>
int start_poll(ibv_cq_ex* polled, ibv_poll_cq_attr* attr) {
  if (attr && attr->comp_mask) {
    return refuse("ibv_start_poll", EINVAL, "comp_mask %#x is not 0", attr->comp_mask);
  }
  Cq& cq = Cq::from(polled);
  return poll(cq, [](Cq& at) { return lock_first<Timed>(at) ? 1 : 0; }) != 0 ? 0 : ENOENT;
}

// ibv_poll_cq(3) leaves only four fields of a failed completion valid.
void show_strictly(const ndv_strict_calls* strict, std::span<ibv_wc> completions) {
  if (!strict || completions.empty()) {
    return;
  }
  strict->polled(strict->self);
  for (ibv_wc& wc : completions) {
    if (const ibv_wc failed = wc; failed.status != IBV_WC_SUCCESS) {
      std::memset(&wc, strict->poison, sizeof(wc));
      wc.wr_id = failed.wr_id;
      wc.status = failed.status;
      wc.vendor_err = failed.vendor_err;
      wc.qp_num = failed.qp_num;
    }
  }
}

int show_current(ibv_cq_ex* polled, int error) {
  Cq& cq = Cq::from(polled);
  show_strictly(cq.owner->doorbell.strict(), {&cq.current, error ? 0U : 1U});
  return error;
}

template <bool Timed>
void set_steps(Cq& cq) {
  if (!cq.owner->doorbell.trial()) {
    cq.start_poll = start_poll<Timed>;
    cq.next_poll = next_poll<Timed>;
    return;
  }
  cq.start_poll = [](ibv_cq_ex* at, ibv_poll_cq_attr* attr) {
    const int error = Cq::from(at).owner->doorbell.planned_error("ibv_start_poll");
    return error ? error : show_current(at, start_poll<Timed>(at, attr));
  };
  cq.next_poll = [](ibv_cq_ex* at) { return show_current(at, next_poll<Timed>(at)); };
}

uint64_t nanoseconds_of(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return static_cast<uint64_t>(now.tv_sec) * 1'000'000'000 + now.tv_nsec;
}

uint64_t read_wallclock(ibv_cq_ex* cq) {
  const uint64_t age = nanoseconds_of(CLOCK_MONOTONIC) - Cq::from(cq).current_time;
  return nanoseconds_of(CLOCK_REALTIME) - age;
}

}  // namespace

[[gnu::flatten]] int poll_cq(ibv_cq* cq, int wanted, ibv_wc* completions) {
  Cq& queue = Cq::from(cq);
  return poll(queue, [=](Cq& polled) { return drain(polled, wanted, completions); });
}

int poll_cq_on_trial(ibv_cq* cq, int wanted, ibv_wc* completions) {
  const Doorbell& doorbell = Cq::from(cq).owner->doorbell;
  if (const int error = doorbell.planned_error("ibv_poll_cq")) {
    return -failure(error);
  }
  const int count = poll_cq(cq, wanted, completions);
  show_strictly(doorbell.strict(), {completions, static_cast<size_t>(count)});
  return count;
}

void set_poll_functions(ibv_cq_ex& cq, bool timed) {
  using Polled = ibv_cq_ex*;
  (timed ? set_steps<true> : set_steps<false>)(Cq::from(&cq));
  cq.end_poll = [](Polled at) { Cq::from(at).lock.unlock(); };
  cq.read_opcode = [](Polled at) { return Cq::from(at).current.opcode; };
  cq.read_vendor_err = [](Polled at) { return Cq::from(at).current.vendor_err; };
  cq.read_byte_len = [](Polled at) { return Cq::from(at).current.byte_len; };
  cq.read_imm_data = [](Polled at) { return Cq::from(at).current.imm_data; };
  cq.read_qp_num = [](Polled at) { return Cq::from(at).current.qp_num; };
  cq.read_src_qp = [](Polled at) { return Cq::from(at).current.src_qp; };
  cq.read_wc_flags = [](Polled at) { return Cq::from(at).current.wc_flags; };
  cq.read_slid = [](Polled at) -> uint32_t { return Cq::from(at).current.slid; };
  cq.read_sl = [](Polled at) { return Cq::from(at).current.sl; };
  cq.read_dlid_path_bits = [](Polled at) { return Cq::from(at).current.dlid_path_bits; };
  cq.read_completion_ts = [](Polled at) { return Cq::from(at).current_time; };
  cq.read_completion_wallclock_ns = read_wallclock;
}

void sweep_completions(Cq& cq, const Qp& qp) {
  const std::lock_guard guard(cq.lock);
  ibv_wc dropped;
  for (uint32_t left = cq.ring.gather(qp.verbs().qp_num); left > 0; --left) {
    consume(cq, *cq.ring.front(), dropped);
  }
}

}  // namespace ndv::provider

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Queue pairs.
#pragma once

#include "providers/ndverbs/ah.hpp"
#include "providers/ndverbs/context.hpp"
#include "providers/ndverbs/lock.hpp"
#include "providers/ndverbs/send_entry.hpp"
#include "providers/ndverbs/work_queue.hpp"

namespace ndv::provider {

struct Srq;

// What has happened since ibv_wr_start().
struct SendBatch {
  SendEntry entry;  // the latest
  uint32_t first = 0;
  int error : 24 = 0;  // the first; it discards the whole batch
  bool lacks_destination : 1 = false;
};

// Each direction has a cache line of its own, with all that posting to it and polling it need.
struct Qp : verbs_qp {
  static Qp& from(ibv_qp* qp) { return *static_cast<Qp*>(reinterpret_cast<verbs_qp*>(qp)); }
  static Qp& from(ibv_qp_ex* qp) { return from(&qp->qp_base); }

  ibv_qp& verbs() { return ex.qp_base; }
  const ibv_qp& verbs() const { return ex.qp_base; }
  const Doorbell& doorbell() const { return owner->doorbell; }
  void ring_doorbell() const { doorbell().ring(doorbell_queue); }

  // Whether requests can be posted, which needs at least the state `earliest`.
  bool takes_posts(ibv_qp_state earliest) const {
    return !doorbell().device_removed() && load_relaxed(verbs().state) >= earliest;
  }

  // The same as 0 or an errno. Here and below, `verb` is the caller's name for NDV_DEBUG.
  int check_state(const char* verb, ibv_qp_state earliest) const {
    return takes_posts(earliest) ? 0 : refuse_state(verb);
  }
  [[gnu::cold]] int refuse_state(const char* verb) const;
  [[gnu::cold]] int refuse_full(const char* verb, const WorkQueue& queue) const;

  // Needs the send lock. Starts the entry at the head, or returns an errno.
  int begin_send(const char* verb, uint32_t opcode, unsigned flags, SendEntry& entry) const {
    if (opcode >= NDV_WR_OPCODES || !(operations >> opcode & 1)) [[unlikely]] {
      return refuse(verb, EINVAL, "QP %#x cannot take opcode %u", verbs().qp_num, opcode);
    }
    return begin_send(verb, ndv_send_operation_of(opcode), flags, entry);
  }

  int begin_send(const char* verb, ndv_send_operation operation, unsigned flags,
                 SendEntry& entry) const {
    if (flags & IBV_SEND_IP_CSUM) [[unlikely]] {
      return refuse(verb, EINVAL, "IBV_SEND_IP_CSUM is not supported");
    }
    if (send.is_full()) [[unlikely]] {
      return refuse_full(verb, send);
    }
    entry = SendEntry(send.next_entry(), send.entry_size(), operation, send.on_odd_pass(), flags);
    if (is_datagram()) {
      entry.reserve_destination();
    }
    return 0;
  }

  int set_destination(const char* verb, SendEntry& entry, const ibv_ah* ah, uint32_t qpn,
                      uint32_t qkey) const {
    if (!ah || !is_datagram()) [[unlikely]] {
      return refuse(verb, EINVAL, "%s", ah ? "only a UD QP takes an address" : "ah is null");
    }
    entry.set_destination(static_cast<const Ah*>(ah)->number, qpn, qkey);
    return 0;
  }

  // Releases the send lock.
  void publish_sends() {
    // Release: a device that sees the count must see the entries.
    store_release(send_record->posted, htobe32(send.head()));
    send_lock.unlock();
  }

  // The same, and tells the device of the entries from the count `first` on.
  void finish_sends(uint32_t first) {
    const bool has_posted = send.head() != first;
    if (const ndv_strict_calls* strict = doorbell().strict(); strict && has_posted) [[unlikely]] {
      strict->posting_sends(strict->self, verbs().qp_num, first, send.head(), send.ids(),
                            send.entries() - 1);
    }
    publish_sends();
    if (has_posted) {
      ring_doorbell();
    }
  }

  bool is_datagram() const { return operations == kDatagramOperations; }

  Context* owner = nullptr;
  uint64_t doorbell_queue = 0;
  DomainUse<Pd> domain;  // outlives the memory, which may be from its allocator
  Pages memory;

  alignas(kCacheLine) QueueLock send_lock;
  uint16_t operations = 0;
  uint16_t max_send_sge = 0;
  uint16_t max_inline_data = 0;
  WorkQueue send;
  Record<ndv_producer_record> send_record;
  Generation generation;

  alignas(kCacheLine) QueueLock receive_lock;
  uint16_t max_recv_sge = 0;
  WorkQueue receive;
  Srq* shared_receives = nullptr;
  Record<ndv_recv_record> receive_record;

  SendBatch batch;
  ForkGuard fork_guard;
};

// Between any two of the structures that hold a QP's sizes.
template <class From, class To>
void copy_capacities(const From& from, To& to) {
  to.max_send_wr = from.max_send_wr;
  to.max_recv_wr = from.max_recv_wr;
  to.max_send_sge = from.max_send_sge;
  to.max_recv_sge = from.max_recv_sge;
  to.max_inline_data = from.max_inline_data;
}

// Sets the functions of an ibv_qp_ex.
void set_post_functions(ibv_qp_ex& qp);

// Forgets every request, once the device has reset the QP.
void reset_queues(Qp& qp);

}  // namespace ndv::provider

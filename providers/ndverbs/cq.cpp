// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "providers/ndverbs/cq.hpp"

#include <new>

#include "providers/ndverbs/command.hpp"
#include "providers/ndverbs/inheritance.hpp"

namespace ndv::provider {
namespace {

constexpr uint64_t kTimestampFields =
    IBV_WC_EX_WITH_COMPLETION_TIMESTAMP | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK;

uint32_t flags_of(const ibv_cq_init_attr_ex& attr) {
  return attr.comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS ? attr.flags : 0;
}

int check_cq_attr(const ibv_context* context, const ibv_cq_init_attr_ex& attr) {
  const char* verb = "ibv_create_cq_ex";
  if (attr.comp_mask & ~(IBV_CQ_INIT_ATTR_MASK_FLAGS | IBV_CQ_INIT_ATTR_MASK_PD)) {
    return refuse(verb, EOPNOTSUPP, "comp_mask %#x is not supported", attr.comp_mask);
  }
  if (const uint32_t flags = flags_of(attr) & ~IBV_CREATE_CQ_ATTR_SINGLE_THREADED) {
    return refuse(verb, EOPNOTSUPP, "flags %#x are not supported", flags);
  }
  if (const unsigned long long fields =
          attr.wc_flags & ~(IBV_WC_STANDARD_FLAGS | kTimestampFields)) {
    return refuse(verb, EOPNOTSUPP, "wc_flags %#llx are not supported", fields);
  }
  if (attr.comp_mask & IBV_CQ_INIT_ATTR_MASK_PD) {
    const auto* parent = static_cast<const Pd*>(attr.parent_domain);
    if (!parent || !parent->extends || parent->context != context) {
      return refuse(verb, EINVAL, "parent_domain is not a parent domain of this context");
    }
  }
  if (attr.channel && attr.channel->context != context) {
    return refuse("ibv_create_cq", EINVAL, "channel belongs to another context");
  }
  return check_range("ibv_create_cq", "cqe", static_cast<int>(attr.cqe), 1, NDV_MAX_CQE);
}

int allocate_cq_ring(const Cq& cq, uint32_t entries, uint32_t entry_size,
                     ndv_ring_geometry& geometry, Pages& memory) {
  const uint32_t bytes = ndv_cq_geometry_for(entries, entry_size, &geometry);
  return bytes ? allocate_ring(cq.domain.get(), RingKind::kCq, bytes, memory) : EINVAL;
}

int allocate_cq_memory(Cq& cq, uint32_t entries, uint32_t entry_size) {
  ndv_ring_geometry geometry{};
  if (const int error = allocate_cq_ring(cq, entries, entry_size, geometry, cq.memory)) {
    return error;
  }
  if (!cq.record.allocate(cq.owner->records) || !cq.arm_sequence.allocate(cq.owner->records)) {
    return ENOMEM;
  }
  cq.ring = CompletionRing(cq.memory.data(), geometry, cq.record.get());
  return 0;
}

int send_create_cq(Cq& cq, const ibv_cq_init_attr_ex& attr) {
  // A child has closed an inherited channel, and the device would take its -1 for no channel.
  if (attr.channel && attr.channel->fd < 0) {
    return EBADF;
  }
  ib_uverbs_create_cq request{};
  request.user_handle = address_of(static_cast<ibv_cq_ex*>(&cq));
  request.cqe = attr.cqe;
  request.comp_vector = attr.comp_vector;
  request.comp_channel = attr.channel ? attr.channel->fd : -1;
  ndv_cq_request driver_request{};
  driver_request.entry_size = cq.ring.entry_size();
  driver_request.mappings[NDV_CQ_RING] = cq.memory.describe(NDV_MAPPING_WRITE);
  driver_request.mappings[NDV_CQ_RECORD] = cq.record.describe(NDV_MAPPING_READ);
  driver_request.mappings[NDV_CQ_ARM_SEQUENCE] = cq.arm_sequence.describe(NDV_MAPPING_WRITE);
  ib_uverbs_create_cq_resp response{};
  ndv_cq_response driver_response{};
  if (const int error = execute(cq.context, IB_USER_VERBS_CMD_CREATE_CQ, request, response,
                                driver_request, driver_response)) {
    return cq.owner->explain_pinning(error, cq.memory.size());
  }
  cq.handle = response.cq_handle;
  cq.cqe = static_cast<int>(response.cqe);
  cq.memory_id = driver_response.results[NDV_CQ_RING].id;
  return 0;
}

int set_up_cq(Cq& cq, ibv_context* context, const ibv_cq_init_attr_ex& attr) {
  cq.context = context;
  cq.owner = &Context::from(context);
  if (attr.comp_mask & IBV_CQ_INIT_ATTR_MASK_PD) {
    if (const int error = admit(attr.parent_domain)) {
      return error;
    }
    cq.domain = use_domain(attr.parent_domain);
  }
  if (flags_of(attr) & IBV_CREATE_CQ_ATTR_SINGLE_THREADED ||
      (cq.domain && cq.domain->thread_domain)) {
    cq.lock.disable();
    cq.arm_lock.disable();
  }
  const bool timed = attr.wc_flags & kTimestampFields;
  set_poll_functions(cq, timed);
  const int error =
      allocate_cq_memory(cq, attr.cqe, timed ? sizeof(ndv_timed_cqe) : sizeof(ndv_cqe));
  return error ? error : send_create_cq(cq, attr);
}

// On success `memory` is left with the old ring.
int replace_cq_ring(Cq& cq, uint32_t entries, ndv_ring_geometry geometry, Pages& memory) {
  const std::lock_guard guard(cq.lock);
  CompletionRing ring(memory.data(), geometry, cq.record.get(), cq.ring.consumer());
  ib_uverbs_resize_cq request{};
  request.cq_handle = cq.handle;
  request.cqe = entries;
  const ndv_resize_request driver_request{
      {memory.describe(NDV_MAPPING_WRITE), describe_unmap(cq.memory_id)}};
  ib_uverbs_resize_cq_resp response{};
  ndv_resize_response driver_response{};
  if (const int error = execute(cq.context, IB_USER_VERBS_CMD_RESIZE_CQ, request, response,
                                driver_request, driver_response)) {
    return cq.owner->explain_pinning(error, memory.size());
  }
  ring.take_over(cq.ring, driver_response.producer);
  cq.ring = ring;
  std::swap(cq.memory, memory);
  cq.memory_id = driver_response.results[NDV_RESIZE_NEW_RING].id;
  cq.cqe = static_cast<int>(response.cqe);
  return 0;
}

uint32_t entry_size_of(Cq& cq) {
  const std::lock_guard guard(cq.lock);
  return cq.ring.entry_size();
}

// Another thread may be about to acknowledge them, which is in order.
void report_lasting_wait(Cq& cq, const ndv_strict_calls& strict, uint32_t reported) {
  timespec deadline{};
  clock_gettime(CLOCK_MONOTONIC, &deadline);
  ++deadline.tv_sec;
  const auto missing = [&] {
    return reported - cq.comp_events_completed - cq.async_events_completed;
  };
  pthread_mutex_lock(&cq.mutex);
  while (missing() != 0 &&
         pthread_cond_clockwait(&cq.cond, &cq.mutex, CLOCK_MONOTONIC, &deadline) == 0) {
  }
  if (missing() != 0) {
    strict.events_are_unacknowledged(strict.self, missing());
  }
  pthread_mutex_unlock(&cq.mutex);
}

}  // namespace

ibv_cq_ex* create_cq_ex(ibv_context* context, ibv_cq_init_attr_ex* attr) {
  if (const int error = check_cq_attr(context, *attr)) {
    return no_object(error);
  }
  std::unique_ptr<Cq> cq(new (std::nothrow) Cq());
  if (const int error = cq ? set_up_cq(*cq, context, *attr) : ENOMEM) {
    return no_object(error);
  }
  cq->fork_guard.start(cq->owner->guarded_objects, cq.get(), disown_cq);
  return cq.release();
}

ibv_cq* create_cq(ibv_context* context, int entries, ibv_comp_channel* channel, int vector) {
  ibv_cq_init_attr_ex attr{};
  attr.cqe = entries;
  attr.channel = channel;
  attr.comp_vector = vector;
  return ibv_cq_ex_to_cq(create_cq_ex(context, &attr));
}

int req_notify_cq(ibv_cq* cq, int solicited_only) {
  Cq& queue = Cq::from(cq);
  if (const int error = queue.owner->doorbell.planned_error("ibv_req_notify_cq")) [[unlikely]] {
    return failure(error);
  }
  {
    const std::lock_guard guard(queue.arm_lock);
    const uint32_t word = be32toh(load_relaxed(queue.record->arm));
    const uint32_t events = be32toh(load_acquire(queue.arm_sequence->events));
    store_release(queue.record->arm, htobe32(next_arm_word(word, events, solicited_only)));
  }
  // The device may be adding a completion: it stores that and then reads the arm word. Either it
  // sees the word and raises an event, or the caller's next poll sees the completion.
  full_barrier();
  queue.owner->doorbell.armed();
  return 0;
}

int resize_cq(ibv_cq* cq, int entries) {
  if (const int error = check_range("ibv_resize_cq", "cqe", entries, 1, NDV_MAX_CQE)) {
    return failure(error);
  }
  Cq& queue = Cq::from(cq);
  ndv_ring_geometry geometry{};
  Pages memory;
  if (const int error = allocate_cq_ring(queue, entries, entry_size_of(queue), geometry, memory)) {
    return failure(error);
  }
  return replace_cq_ring(queue, entries, geometry, memory);
}

int destroy_cq(ibv_cq* cq) {
  Cq& queue = Cq::from(cq);
  ib_uverbs_destroy_cq request{};
  request.cq_handle = queue.handle;
  ib_uverbs_destroy_cq_resp response{};
  const int error = execute(queue.context, IB_USER_VERBS_CMD_DESTROY_CQ, request, response);
  if (const ndv_strict_calls* strict = queue.owner->doorbell.strict(); strict && !error) {
    report_lasting_wait(queue, *strict,
                        response.comp_events_reported + response.async_events_reported);
  }
  if (!error) {
    await_acknowledgements(queue, queue.comp_events_completed, response.comp_events_reported);
    await_acknowledgements(queue, queue.async_events_completed, response.async_events_reported);
  }
  return finish_destroy(&queue, error);
}

}  // namespace ndv::provider

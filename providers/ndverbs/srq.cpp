// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "providers/ndverbs/srq.hpp"

#include <new>

#include "providers/ndverbs/command.hpp"
#include "providers/ndverbs/inheritance.hpp"
#include "providers/ndverbs/request.hpp"

namespace ndv::provider {
namespace {

int allocate_srq_ring(const Srq& srq, uint32_t max_wr, uint32_t max_sge, ndv_srq_geometry& geometry,
                      Pages& memory) {
  const uint32_t bytes = ndv_srq_geometry_for(max_wr, max_sge, &geometry);
  return bytes ? allocate_ring(srq.domain.get(), RingKind::kSrq, bytes, memory) : EINVAL;
}

int send_create_srq(Srq& srq, ibv_srq_attr& attr) {
  ib_uverbs_create_srq request{};
  request.user_handle = address_of(static_cast<ibv_srq*>(&srq));
  request.pd_handle = srq.pd->handle;
  request.max_wr = attr.max_wr;
  request.max_sge = attr.max_sge;
  ndv_srq_request driver_request{};
  driver_request.mappings[NDV_SRQ_RING] = srq.memory.describe(NDV_MAPPING_READ);
  driver_request.mappings[NDV_SRQ_RECORD] = srq.record.describe(NDV_MAPPING_READ);
  ib_uverbs_create_srq_resp response{};
  ndv_srq_response driver_response{};
  if (const int error = execute(srq.context, IB_USER_VERBS_CMD_CREATE_SRQ, request, response,
                                driver_request, driver_response)) {
    return srq.owner->explain_pinning(error, srq.memory.size());
  }
  srq.handle = response.srq_handle;
  srq.memory_id = driver_response.results[NDV_SRQ_RING].id;
  attr.max_wr = response.max_wr;
  attr.max_sge = response.max_sge;
  return 0;
}

int set_up_srq(Srq& srq, ibv_pd* pd, ibv_srq_init_attr& init) {
  srq.context = pd->context;
  srq.srq_context = init.srq_context;
  srq.pd = pd;
  pthread_mutex_init(&srq.mutex, nullptr);
  pthread_cond_init(&srq.cond, nullptr);
  srq.owner = &Context::from(pd->context);
  srq.domain = use_domain(pd);
  ndv_srq_geometry geometry{};
  if (const int error =
          allocate_srq_ring(srq, init.attr.max_wr, init.attr.max_sge, geometry, srq.memory)) {
    return error;
  }
  if (!srq.ring.create(srq.memory.data(), geometry) || !srq.record.allocate(srq.owner->records)) {
    return ENOMEM;
  }
  return send_create_srq(srq, init.attr);
}

int send_modify_srq(const Srq& srq, const ibv_srq_attr& attr, int mask,
                    const ndv_resize_request& driver_request,
                    ndv_resize_response& driver_response) {
  ib_uverbs_modify_srq request{};
  request.srq_handle = srq.handle;
  request.attr_mask = mask;
  request.max_wr = mask & IBV_SRQ_MAX_WR ? attr.max_wr : 0;
  request.srq_limit = mask & IBV_SRQ_LIMIT ? attr.srq_limit : 0;
  return execute(srq.context, IB_USER_VERBS_CMD_MODIFY_SRQ, request, Absent{}, driver_request,
                 driver_response);
}

// Needs the lock.
int grow_srq(Srq& srq, const ibv_srq_attr& attr, int mask) {
  if (const int error = check_range("ibv_modify_srq", "max_wr", attr.max_wr, 1, NDV_MAX_SRQ_WR)) {
    return error;
  }
  ndv_srq_geometry geometry{};
  Pages memory;
  if (const int error =
          allocate_srq_ring(srq, attr.max_wr, srq.ring.geometry().max_sge, geometry, memory)) {
    return error;
  }
  SrqRing ring;
  if (!ring.create_from(srq.ring, memory.data(), geometry)) {
    return ENOMEM;
  }
  const ndv_resize_request request{
      {memory.describe(NDV_MAPPING_READ), describe_unmap(srq.memory_id)}};
  ndv_resize_response response{};
  if (const int error = send_modify_srq(srq, attr, mask, request, response)) {
    return srq.owner->explain_pinning(error, memory.size());
  }
  srq.ring = std::move(ring);
  srq.memory = std::move(memory);
  srq.memory_id = response.results[NDV_RESIZE_NEW_RING].id;
  return 0;
}

}  // namespace

ibv_srq* create_srq(ibv_pd* pd, ibv_srq_init_attr* attr) {
  if (check_range("ibv_create_srq", "max_wr", attr->attr.max_wr, 1, NDV_MAX_SRQ_WR) ||
      check_range("ibv_create_srq", "max_sge", attr->attr.max_sge, 0, NDV_MAX_SGE)) {
    return no_object(EINVAL);
  }
  std::unique_ptr<Srq> srq(new (std::nothrow) Srq());
  if (const int error = srq ? set_up_srq(*srq, pd, *attr) : ENOMEM) {
    return no_object(error);
  }
  return srq.release();
}

ibv_srq* create_srq_ex(ibv_context* context, ibv_srq_init_attr_ex* attr) {
  if (attr->comp_mask >= IBV_SRQ_INIT_ATTR_RESERVED ||
      (attr->comp_mask & IBV_SRQ_INIT_ATTR_TYPE && attr->srq_type != IBV_SRQT_BASIC)) {
    return no_object(refuse(
        "ibv_create_srq_ex", EOPNOTSUPP, "comp_mask %#x or srq_type %u is not supported",
        attr->comp_mask, attr->comp_mask & IBV_SRQ_INIT_ATTR_TYPE ? raw_value(attr->srq_type) : 0));
  }
  if (!(attr->comp_mask & IBV_SRQ_INIT_ATTR_PD) || !attr->pd || attr->pd->context != context) {
    return no_object(refuse("ibv_create_srq_ex", EINVAL, "pd is missing, or of another context"));
  }
  ibv_srq_init_attr basic{attr->srq_context, attr->attr};
  ibv_srq* srq = kAdmitting<create_srq>(attr->pd, &basic);
  attr->attr = basic.attr;
  return srq;
}

int modify_srq(ibv_srq* srq, ibv_srq_attr* attr, int mask) {
  Srq& queue = *static_cast<Srq*>(srq);
  ndv_resize_response unused{};
  if (!(mask & IBV_SRQ_MAX_WR)) {
    return send_modify_srq(queue, *attr, mask, {}, unused);
  }
  const std::lock_guard guard(queue.lock);
  if (const int error = attr->max_wr > queue.ring.geometry().max_wr
                            ? grow_srq(queue, *attr, mask)
                            : send_modify_srq(queue, *attr, mask, {}, unused)) {
    return failure(error);
  }
  attr->max_wr = queue.ring.geometry().max_wr;
  return 0;
}

int query_srq(ibv_srq* srq, ibv_srq_attr* attr) {
  ib_uverbs_query_srq request{};
  request.srq_handle = srq->handle;
  ib_uverbs_query_srq_resp response{};
  if (const int error = execute(srq->context, IB_USER_VERBS_CMD_QUERY_SRQ, request, response)) {
    return error;
  }
  *attr = {response.max_wr, response.max_sge, response.srq_limit};
  return 0;
}

int post_srq_recv(ibv_srq* srq, ibv_recv_wr* request, ibv_recv_wr** refused) {
  Srq& queue = *static_cast<Srq*>(srq);
  if (queue.owner->doorbell.device_removed()) [[unlikely]] {
    *refused = request;
    return refuse("ibv_post_srq_recv", EIO, "the device is gone");
  }
  if (const int error = queue.owner->doorbell.planned_error("ibv_post_srq_recv")) [[unlikely]] {
    *refused = request;
    return failure(error);
  }
  const ndv_strict_calls* strict = queue.owner->doorbell.strict();
  const std::lock_guard guard(queue.lock);
  const int error = write_requests(request, refused, [&](const ibv_recv_wr& next) {
    const uint32_t slot = queue.ring.next_slot();
    const int result = queue.ring.post(next);
    if (strict && !result) [[unlikely]] {
      strict->posting_receive(strict->self, address_of(srq), slot, next.wr_id, &next != request);
    }
    return result;
  });
  // Release: a device that sees the count must see the entries.
  store_release(queue.record->posted, htobe32(queue.ring.posted()));
  return error;
}

int destroy_srq(ibv_srq* srq) {
  ib_uverbs_destroy_srq request{};
  request.srq_handle = srq->handle;
  ib_uverbs_destroy_srq_resp response{};
  const int error = execute(srq->context, IB_USER_VERBS_CMD_DESTROY_SRQ, request, response);
  if (!error) {
    await_acknowledgements(*srq, srq->events_completed, response.events_reported);
  }
  return finish_destroy(static_cast<Srq*>(srq), error);
}

}  // namespace ndv::provider

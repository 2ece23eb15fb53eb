// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "providers/ndverbs/qp.hpp"

#include <new>

#include "providers/ndverbs/command.hpp"
#include "providers/ndverbs/cq.hpp"
#include "providers/ndverbs/inheritance.hpp"
#include "providers/ndverbs/srq.hpp"

namespace ndv::provider {
namespace {

uint32_t offered_operations(ibv_context* context, ibv_qp_type type) {
  const ndv_trial* trial = Context::from(context).doorbell.trial();
  return operations_of(type) & ~(trial && trial->lacks_atomics ? kAtomicOperations : 0);
}

int check_support(ibv_context* context, const char* verb, const ibv_qp_init_attr_ex& attr) {
  constexpr uint32_t known = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_CREATE_FLAGS |
                             IBV_QP_INIT_ATTR_MAX_TSO_HEADER | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
  const uint32_t mask = attr.comp_mask;
  const uint64_t operations = offered_operations(context, attr.qp_type);
  if (!operations) {
    return refuse(verb, EOPNOTSUPP, "qp_type %u is not supported", raw_value(attr.qp_type));
  }
  const uint64_t newer = attr.qp_type == IBV_QPT_RC ? newer_operations(loaded_release()) : 0;
  const std::pair<const char*, unsigned long long> extras[] = {
      {"comp_mask", mask & ~known},
      {"create_flags", mask & IBV_QP_INIT_ATTR_CREATE_FLAGS ? attr.create_flags : 0},
      {"max_tso_header", mask & IBV_QP_INIT_ATTR_MAX_TSO_HEADER ? attr.max_tso_header : 0},
      {"send_ops_flags",
       mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS ? attr.send_ops_flags & ~(operations | newer) : 0}};
  for (const auto& [name, value] : extras) {
    if (value) {
      return refuse(verb, EOPNOTSUPP, "%s %#llx is not supported", name, value);
    }
  }
  return 0;
}

// A handle from another context would name some other object.
bool has_own_objects(const ibv_context* context, const ibv_qp_init_attr_ex& attr) {
  const auto is_own = [&](const auto* object) { return object && object->context == context; };
  return attr.comp_mask & IBV_QP_INIT_ATTR_PD && is_own(attr.pd) && is_own(attr.send_cq) &&
         is_own(attr.recv_cq) && (!attr.srq || is_own(attr.srq));
}

int check_qp_attr(ibv_context* context, const ibv_qp_init_attr_ex& attr) {
  const char* verb = attr.comp_mask == IBV_QP_INIT_ATTR_PD ? "ibv_create_qp" : "ibv_create_qp_ex";
  if (const int error = check_support(context, verb, attr)) {
    return error;
  }
  if (!has_own_objects(context, attr)) {
    return refuse(verb, EINVAL, "pd, send_cq, recv_cq or srq is missing, or of another context");
  }
  const ibv_qp_cap& cap = attr.cap;
  const bool too_big =
      check_range(verb, "max_send_wr", cap.max_send_wr, 0, NDV_MAX_QP_WR) ||
      check_range(verb, "max_send_sge", cap.max_send_sge, 0, NDV_MAX_SGE) ||
      check_range(verb, "max_inline_data", cap.max_inline_data, 0, NDV_MAX_INLINE) ||
      (!attr.srq && (check_range(verb, "max_recv_wr", cap.max_recv_wr, 0, NDV_MAX_QP_WR) ||
                     check_range(verb, "max_recv_sge", cap.max_recv_sge, 0, NDV_MAX_SGE)));
  return too_big ? EINVAL : 0;
}

void describe_qp(Qp& qp, const ibv_qp_init_attr_ex& attr) {
  ibv_qp& verbs = qp.verbs();
  verbs.context = attr.pd->context;
  verbs.qp_context = attr.qp_context;
  verbs.pd = attr.pd;
  verbs.send_cq = attr.send_cq;
  verbs.recv_cq = attr.recv_cq;
  verbs.srq = attr.srq;
  verbs.state = IBV_QPS_RESET;
  verbs.qp_type = attr.qp_type;
  pthread_mutex_init(&verbs.mutex, nullptr);
  pthread_cond_init(&verbs.cond, nullptr);
  qp.owner = &Context::from(verbs.context);
  qp.operations = offered_operations(verbs.context, attr.qp_type);
  qp.shared_receives = static_cast<Srq*>(attr.srq);
  qp.domain = use_domain(attr.pd);
  if (qp.domain->thread_domain) {
    qp.send_lock.disable();
    qp.receive_lock.disable();
  }
  if (attr.comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) {
    mark_as_extended(qp);
    set_post_functions(qp.ex);
    qp.fork_guard.start(qp.owner->guarded_objects, &qp, disown_qp);
  }
}

int allocate_queues(Qp& qp, const ibv_qp_cap& cap) {
  const ndv_qp_caps wanted{cap.max_send_wr, cap.max_recv_wr, cap.max_send_sge, cap.max_recv_sge,
                           cap.max_inline_data};
  ndv_qp_geometry geometry{};
  const uint32_t bytes = ndv_qp_geometry_for(static_cast<ndv_qp_type>(qp.verbs().qp_type), &wanted,
                                             qp.shared_receives != nullptr, &geometry);
  if (const int error =
          bytes ? allocate_ring(qp.domain.get(), RingKind::kQp, bytes, qp.memory) : EINVAL) {
    return error;
  }
  RecordPool& records = Context::from(qp.verbs().context).records;
  if (!qp.send.create(qp.memory.data(), geometry.send) || !qp.send_record.allocate(records)) {
    return ENOMEM;
  }
  if (qp.shared_receives) {
    return 0;
  }
  std::byte* receives = qp.memory.data() + ndv_ring_bytes(geometry.send);
  return qp.receive.create(receives, geometry.recv) && qp.receive_record.allocate(records) ? 0
                                                                                           : ENOMEM;
}

int send_create_qp(Qp& qp, const ibv_qp_init_attr_ex& attr, ibv_qp_cap& granted) {
  ibv_qp& verbs = qp.verbs();
  ib_uverbs_create_qp request{};
  request.user_handle = address_of(&verbs);
  request.pd_handle = attr.pd->handle;
  request.send_cq_handle = attr.send_cq->handle;
  request.recv_cq_handle = attr.recv_cq->handle;
  request.srq_handle = attr.srq ? attr.srq->handle : 0;
  request.is_srq = attr.srq != nullptr;
  request.sq_sig_all = attr.sq_sig_all != 0;
  request.qp_type = attr.qp_type;
  copy_capacities(attr.cap, request);
  ndv_qp_request driver_request{};
  driver_request.mappings[NDV_QP_RING] = qp.memory.describe(NDV_MAPPING_READ);
  driver_request.mappings[NDV_QP_SEND_RECORD] = qp.send_record.describe(NDV_MAPPING_READ);
  driver_request.mappings[NDV_QP_RECV_RECORD] = qp.receive_record.describe(NDV_MAPPING_MODIFY);
  ib_uverbs_create_qp_resp response{};
  ndv_qp_response driver_response{};
  if (const int error = execute(verbs.context, IB_USER_VERBS_CMD_CREATE_QP, request, response,
                                driver_request, driver_response)) {
    return Context::from(verbs.context).explain_pinning(error, qp.memory.size());
  }
  verbs.handle = response.qp_handle;
  verbs.qp_num = response.qpn;
  qp.doorbell_queue = qp.doorbell().find_queue(verbs.qp_num, driver_response.doorbell_bit);
  copy_capacities(response, granted);
  return 0;
}

int send_destroy_qp(const ibv_qp& qp, ib_uverbs_destroy_qp_resp& response) {
  ib_uverbs_destroy_qp request{};
  request.qp_handle = qp.handle;
  return execute(qp.context, IB_USER_VERBS_CMD_DESTROY_QP, request, response);
}

int enter_table(Qp& qp) {
  Context& context = Context::from(qp.verbs().context);
  const std::lock_guard guard(context.qps_mutex);
  if (context.qps.insert(qp.verbs().qp_num, &qp)) {
    return 0;
  }
  ib_uverbs_destroy_qp_resp unused{};
  send_destroy_qp(qp.verbs(), unused);
  return ENOMEM;
}

// The device may grant less than the rings would hold.
void keep_to(Qp& qp, const ibv_qp_cap& granted) {
  const bool is_ordinary = qp.doorbell().trial() == nullptr;
  qp.max_send_sge = granted.max_send_sge;
  qp.max_recv_sge = granted.max_recv_sge;
  qp.max_inline_data = granted.max_inline_data;
  qp.send.set_depth(granted.max_send_wr, is_ordinary);
  qp.receive.set_depth(granted.max_recv_wr, is_ordinary);
}

int set_up_qp(Qp& qp, ibv_qp_init_attr_ex& attr) {
  describe_qp(qp, attr);
  ibv_qp_cap granted{};
  if (const int error = allocate_queues(qp, attr.cap)) {
    return error;
  }
  if (const int error = send_create_qp(qp, attr, granted)) {
    return error;
  }
  keep_to(qp, granted);
  if (const int error = enter_table(qp)) {
    return error;
  }
  attr.cap = granted;
  return 0;
}

void sweep_both_cqs(const Qp& qp) {
  const ibv_qp& verbs = qp.verbs();
  sweep_completions(Cq::from(verbs.send_cq), qp);
  if (verbs.recv_cq != verbs.send_cq) {
    sweep_completions(Cq::from(verbs.recv_cq), qp);
  }
}

int destroy_and_sweep(Qp& qp, ib_uverbs_destroy_qp_resp& response) {
  Context& context = Context::from(qp.verbs().context);
  const std::lock_guard guard(context.qps_mutex);
  const int error = send_destroy_qp(qp.verbs(), response);
  if (is_destroyed(error)) {
    sweep_both_cqs(qp);
    context.qps.erase(qp.verbs().qp_num);
  }
  return error;
}

template <class Request>
int change_membership(ibv_qp* qp, uint32_t command, const ibv_gid& gid, uint16_t lid) {
  Request request{};
  std::memcpy(request.gid, gid.raw, sizeof(request.gid));
  request.qp_handle = qp->handle;
  request.mlid = lid;
  return execute(qp->context, command, request);
}

}  // namespace

int Qp::refuse_state(const char* verb) const {
  if (doorbell().device_removed()) {
    return refuse(verb, EIO, "the device is gone");
  }
  const ibv_qp_state state = load_relaxed(verbs().state);
  const char* name = state == IBV_QPS_RESET ? "RESET" : state == IBV_QPS_INIT ? "INIT" : "RTR";
  return refuse(verb, EINVAL, "QP %#x is still in %s", verbs().qp_num, name);
}

int Qp::refuse_full(const char* verb, const WorkQueue& queue) const {
  if (const ndv_strict_calls* strict = doorbell().strict(); strict && &queue == &send) {
    strict->send_queue_is_full(strict->self, verbs().qp_num, send.depth(),
                               be32toh(load_relaxed(send_record->posted)), send.head());
  }
  return refuse(verb, ENOMEM, "QP %#x is full: its max_%s_wr is %u", verbs().qp_num,
                &queue == &send ? "send" : "recv", queue.depth());
}

void reset_queues(Qp& qp) {
  // From here on a post that gets a lock refuses. libibverbs would set the state only on return.
  store_relaxed(qp.verbs().state, IBV_QPS_RESET);
  sweep_both_cqs(qp);
  {
    const std::lock_guard guard(qp.send_lock);
    qp.send.reset();
    store_release(qp.send_record->posted, 0);
  }
  if (!qp.shared_receives) {
    const std::lock_guard guard(qp.receive_lock);
    qp.receive.reset();
    store_release(qp.receive_record->posted, 0);
  }
}

ibv_qp* create_qp_ex(ibv_context* context, ibv_qp_init_attr_ex* attr) {
  if (const int error = check_qp_attr(context, *attr)) {
    return no_object(error);
  }
  if (const int error = admit_all(attr->send_cq, attr->recv_cq, attr->srq, attr->pd)) {
    return no_object(error);
  }
  std::unique_ptr<Qp> qp(new (std::nothrow) Qp());
  if (const int error = qp ? set_up_qp(*qp, *attr) : ENOMEM) {
    return no_object(error);
  }
  return &qp.release()->verbs();
}

ibv_qp* create_qp(ibv_pd* pd, ibv_qp_init_attr* attr) {
  ibv_qp_init_attr_ex extended{};
  extended.qp_context = attr->qp_context;
  extended.send_cq = attr->send_cq;
  extended.recv_cq = attr->recv_cq;
  extended.srq = attr->srq;
  extended.cap = attr->cap;
  extended.qp_type = attr->qp_type;
  extended.sq_sig_all = attr->sq_sig_all;
  extended.comp_mask = IBV_QP_INIT_ATTR_PD;
  extended.pd = pd;
  ibv_qp* qp = create_qp_ex(pd->context, &extended);
  attr->cap = extended.cap;
  return qp;
}

int attach_mcast(ibv_qp* qp, const ibv_gid* gid, uint16_t lid) {
  return change_membership<ib_uverbs_attach_mcast>(qp, IB_USER_VERBS_CMD_ATTACH_MCAST, *gid, lid);
}

int detach_mcast(ibv_qp* qp, const ibv_gid* gid, uint16_t lid) {
  return change_membership<ib_uverbs_detach_mcast>(qp, IB_USER_VERBS_CMD_DETACH_MCAST, *gid, lid);
}

int destroy_qp(ibv_qp* qp) {
  ib_uverbs_destroy_qp_resp response{};
  const int error = destroy_and_sweep(Qp::from(qp), response);
  if (!error) {
    await_acknowledgements(*qp, qp->events_completed, response.events_reported);
  }
  return finish_destroy(&Qp::from(qp), error);
}

}  // namespace ndv::provider

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The operations that libibverbs calls. Each is defined in the file of its object.
#pragma once

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "providers/ndverbs/debug.hpp"
#include "providers/ndverbs/libibverbs.hpp"

namespace ndv::provider {

// How a verb that returns an object reports an error.
inline std::nullptr_t no_object(int error) {
  errno = error;
  return nullptr;
}

// How the other verbs do, off the data path: some callers read errno and not the result.
inline int failure(int error) {
  errno = error;
  return error;
}

// Reads an enumeration that a C caller may have set to any number.
template <class Enumeration>
uint32_t raw_value(const Enumeration& field) {
  static_assert(sizeof(field) == sizeof(uint32_t));
  uint32_t value = 0;
  std::memcpy(&value, &field, sizeof(value));
  return value;
}

verbs_context* alloc_context(ibv_device* device, int command_fd, const verbs_operation* table);
void free_context(ibv_context* context);

int query_device_ex(ibv_context* context, const ibv_query_device_ex_input* input,
                    ibv_device_attr_ex* attr, size_t attr_size);
int query_port(ibv_context* context, uint8_t port, ibv_port_attr* attr);
int query_port_speed(ibv_context* context, uint32_t port, uint64_t* speed);
int query_rt_values(ibv_context* context, ibv_values_ex* values);

ibv_pd* alloc_pd(ibv_context* context);
ibv_pd* alloc_parent_domain(ibv_context* context, ibv_parent_domain_init_attr* attr);
int dealloc_pd(ibv_pd* pd);
ibv_td* alloc_td(ibv_context* context, ibv_td_init_attr* attr);
int dealloc_td(ibv_td* td);

ibv_mr* reg_mr(ibv_pd* pd, void* address, size_t length, uint64_t iova, int access);
ibv_mr* reg_mr_ex(ibv_pd* pd, const RegionRequest* request);
int rereg_mr(verbs_mr* mr, int flags, ibv_pd* pd, void* address, size_t length, int access);
int advise_mr(ibv_pd* pd, uint32_t advice, uint32_t flags, ibv_sge* elements, uint32_t count);
int dereg_mr(verbs_mr* mr);

ibv_mw* alloc_mw(ibv_pd* pd, ibv_mw_type type);
int bind_mw(ibv_qp* qp, ibv_mw* mw, ibv_mw_bind* bind);
int dealloc_mw(ibv_mw* mw);

ibv_ah* create_ah(ibv_pd* pd, ibv_ah_attr* attr);
int destroy_ah(ibv_ah* ah);

ibv_cq* create_cq(ibv_context* context, int entries, ibv_comp_channel* channel, int vector);
ibv_cq_ex* create_cq_ex(ibv_context* context, ibv_cq_init_attr_ex* attr);
int poll_cq(ibv_cq* cq, int wanted, ibv_wc* completions);
// The same for any run, an ordinary one or not.
int poll_cq_on_trial(ibv_cq* cq, int wanted, ibv_wc* completions);
int req_notify_cq(ibv_cq* cq, int solicited_only);
int resize_cq(ibv_cq* cq, int entries);
int destroy_cq(ibv_cq* cq);

ibv_srq* create_srq(ibv_pd* pd, ibv_srq_init_attr* attr);
ibv_srq* create_srq_ex(ibv_context* context, ibv_srq_init_attr_ex* attr);
int modify_srq(ibv_srq* srq, ibv_srq_attr* attr, int mask);
int query_srq(ibv_srq* srq, ibv_srq_attr* attr);
int post_srq_recv(ibv_srq* srq, ibv_recv_wr* request, ibv_recv_wr** refused);
int destroy_srq(ibv_srq* srq);

ibv_qp* create_qp(ibv_pd* pd, ibv_qp_init_attr* attr);
ibv_qp* create_qp_ex(ibv_context* context, ibv_qp_init_attr_ex* attr);
int modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int mask);
int query_qp(ibv_qp* qp, ibv_qp_attr* attr, int mask, ibv_qp_init_attr* init);
int post_send(ibv_qp* qp, ibv_send_wr* request, ibv_send_wr** refused);
int post_recv(ibv_qp* qp, ibv_recv_wr* request, ibv_recv_wr** refused);
int attach_mcast(ibv_qp* qp, const ibv_gid* gid, uint16_t lid);
int detach_mcast(ibv_qp* qp, const ibv_gid* gid, uint16_t lid);
int destroy_qp(ibv_qp* qp);

}  // namespace ndv::provider

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// usage: every-verb [ADDRESS]
//
// Calls each verb that `ndv run --fail` knows. For a call that fails it prints the verb and the
// errno value, and tries again, which must succeed.
#include <arpa/inet.h>
#include <rdma/rdma_cma.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <type_traits>

namespace {

template <typename Result>
int error_in(Result result) {
  if constexpr (std::is_pointer_v<Result>) {
    return result != nullptr ? 0 : errno;
  } else {
    return result < 0 ? errno : result;
  }
}

template <typename Call>
auto persist(const char* verb, Call call) {
  auto result = call();
  if (const int error = error_in(result)) {
    std::printf("%s %s\n", verb, strerrorname_np(error));
    result = call();
  }
  if (error_in(result) != 0) {
    std::printf("%s fails again\n", verb);
    std::exit(1);
  }
  return result;
}

#define CALL(verb, ...) persist(#verb, [&] { return verb(__VA_ARGS__); })

void use_memory(ibv_pd* pd) {
  std::array<char, 8> bytes{};
  ibv_mr* mr = CALL(ibv_reg_mr, pd, bytes.data(), bytes.size(), 0);
  CALL(ibv_rereg_mr, mr, IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr, 0, IBV_ACCESS_LOCAL_WRITE);
  CALL(ibv_dereg_mr, mr);
  mr = CALL(ibv_reg_mr, pd, bytes.data(), bytes.size(), IBV_ACCESS_ON_DEMAND);
  ibv_sge range{reinterpret_cast<uintptr_t>(bytes.data()), bytes.size(), mr->lkey};
  CALL(ibv_advise_mr, pd, IBV_ADVISE_MR_ADVICE_PREFETCH, 0, &range, 1);
  CALL(ibv_dereg_mr, mr);
  ibv_mw* mw = CALL(ibv_alloc_mw, pd, IBV_MW_TYPE_1);
  CALL(ibv_dealloc_mw, mw);
}

void use_shared_receives(ibv_pd* pd) {
  ibv_srq_init_attr init{nullptr, {4, 1, 0}};
  ibv_recv_wr receive{};
  ibv_recv_wr* refused = nullptr;
  ibv_srq* srq = CALL(ibv_create_srq, pd, &init);
  CALL(ibv_modify_srq, srq, &init.attr, IBV_SRQ_LIMIT);
  CALL(ibv_query_srq, srq, &init.attr);
  CALL(ibv_post_srq_recv, srq, &receive, &refused);
  CALL(ibv_destroy_srq, srq);
}

void use_datagrams(ibv_pd* pd, ibv_cq* cq) {
  ibv_qp_init_attr_ex init{};
  init.send_cq = init.recv_cq = cq;
  init.cap = {4, 4, 1, 1, 0};
  init.qp_type = IBV_QPT_UD;
  init.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
  init.pd = pd;
  init.send_ops_flags = IBV_QP_EX_WITH_SEND;
  ibv_qp* qp = persist("ibv_create_qp", [&] { return ibv_create_qp_ex(pd->context, &init); });
  ibv_qp_attr attr{};
  ibv_qp_init_attr unused{};
  attr.port_num = 1;
  for (const int mask : {IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY, 0, +IBV_QP_SQ_PSN}) {
    attr.qp_state = static_cast<ibv_qp_state>(attr.qp_state + 1);
    CALL(ibv_modify_qp, qp, &attr, IBV_QP_STATE | mask);
  }
  CALL(ibv_query_qp, qp, &attr, IBV_QP_STATE, &unused);

  ibv_ah_attr route{};
  route.grh.dgid.raw[0] = 0xff;
  route.is_global = route.port_num = 1;
  ibv_ah* ah = CALL(ibv_create_ah, pd, &route);
  CALL(ibv_attach_mcast, qp, &route.grh.dgid, 0);
  CALL(ibv_detach_mcast, qp, &route.grh.dgid, 0);

  ibv_recv_wr receive{};
  ibv_recv_wr* refused_receive = nullptr;
  CALL(ibv_post_recv, qp, &receive, &refused_receive);
  ibv_send_wr send{};
  ibv_send_wr* refused = nullptr;
  send.opcode = IBV_WR_SEND;
  send.wr.ud = {ah, 0xffffff, 0};
  CALL(ibv_post_send, qp, &send, &refused);
  persist("ibv_wr_complete", [&] {
    ibv_qp_ex* extended = ibv_qp_to_qp_ex(qp);
    ibv_wr_start(extended);
    ibv_wr_send(extended);
    ibv_wr_set_ud_addr(extended, ah, 0xffffff, 0);
    return ibv_wr_complete(extended);
  });
  CALL(ibv_destroy_qp, qp);
  CALL(ibv_destroy_ah, ah);
}

void use_verbs() {
  ibv_device** devices = ibv_get_device_list(nullptr);
  ibv_context* context = CALL(ibv_open_device, devices[0]);
  ibv_device_attr device{};
  ibv_port_attr port{};
  CALL(ibv_query_device, context, &device);
  CALL(ibv_query_port, context, 1, &port);
  ibv_pd* pd = CALL(ibv_alloc_pd, context);
  use_memory(pd);
  use_shared_receives(pd);

  ibv_cq_init_attr_ex init{};
  init.cqe = 4;
  init.channel = CALL(ibv_create_comp_channel, context);
  ibv_cq_ex* extended = persist("ibv_create_cq", [&] { return ibv_create_cq_ex(context, &init); });
  ibv_cq* cq = ibv_cq_ex_to_cq(extended);
  ibv_wc completion{};
  ibv_poll_cq_attr none{};
  CALL(ibv_resize_cq, cq, 8);
  CALL(ibv_req_notify_cq, cq, 0);
  CALL(ibv_poll_cq, cq, 1, &completion);
  persist("ibv_start_poll", [&] {
    const int error = ibv_start_poll(extended, &none);
    return error == ENOENT ? 0 : error;
  });
  use_datagrams(pd, cq);
  CALL(ibv_destroy_cq, cq);
  CALL(ibv_dealloc_pd, pd);
}

rdma_cm_id* await(rdma_event_channel* channel, rdma_cm_event_type type) {
  rdma_cm_event* event = nullptr;
  if (rdma_get_cm_event(channel, &event) != 0 || event->event != type) {
    std::printf("no %s\n", rdma_event_str(type));
    std::exit(1);
  }
  rdma_cm_id* id = event->id;
  rdma_ack_cm_event(event);
  return id;
}

rdma_cm_id* new_id(rdma_port_space space = RDMA_PS_TCP) {
  rdma_event_channel* channel = rdma_create_event_channel();
  rdma_cm_id* id = nullptr;
  CALL(rdma_create_id, channel, &id, nullptr, space);
  return id;
}

void add_qp(rdma_cm_id* id) {
  ibv_qp_init_attr init{};
  init.cap = {1, 1, 1, 1, 0};
  init.qp_type = IBV_QPT_RC;
  CALL(rdma_create_qp, id, nullptr, &init);
}

rdma_cm_id* call_on(rdma_cm_id* listener) {
  rdma_cm_id* id = new_id();
  CALL(rdma_resolve_addr, id, nullptr, rdma_get_local_addr(listener), 1000);
  await(id->channel, RDMA_CM_EVENT_ADDR_RESOLVED);
  CALL(rdma_resolve_route, id, 1000);
  await(id->channel, RDMA_CM_EVENT_ROUTE_RESOLVED);
  add_qp(id);
  CALL(rdma_connect, id, nullptr);
  return id;
}

void use_connections(const char* host) {
  sockaddr_in address{AF_INET, 0, {inet_addr(host)}, {}};
  rdma_cm_id* listener = new_id();
  CALL(rdma_bind_addr, listener, reinterpret_cast<sockaddr*>(&address));
  CALL(rdma_listen, listener, 4);

  rdma_cm_id* client = call_on(listener);
  rdma_cm_id* server = await(listener->channel, RDMA_CM_EVENT_CONNECT_REQUEST);
  add_qp(server);
  // It cannot be tried again, since librdmacm puts the QP in error.
  if (rdma_accept(server, nullptr) != 0) {
    std::printf("rdma_accept %s\n", strerrorname_np(errno));
    return;
  }
  await(client->channel, RDMA_CM_EVENT_ESTABLISHED);
  await(listener->channel, RDMA_CM_EVENT_ESTABLISHED);
  call_on(listener);
  rdma_cm_id* unwanted = await(listener->channel, RDMA_CM_EVENT_CONNECT_REQUEST);
  CALL(rdma_reject, unwanted, nullptr, 0);
  CALL(rdma_disconnect, client);

  rdma_cm_id* member = new_id(RDMA_PS_UDP);
  CALL(rdma_bind_addr, member, reinterpret_cast<sockaddr*>(&address));
  address.sin_addr.s_addr = inet_addr("239.255.0.1");
  CALL(rdma_join_multicast, member, reinterpret_cast<sockaddr*>(&address), nullptr);
}

}  // namespace

int main(int argc, char** argv) {
  use_verbs();
  if (argc > 1) {
    use_connections(argv[1]);
  }
}

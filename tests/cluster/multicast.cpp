// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// usage: multicast [LENGTH...]
//
// Sends datagrams of those lengths to a group. Without any, it joins the group, and prints the
// lengths that come, up to one of 1.
#include <infiniband/verbs.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <initializer_list>

namespace {

constexpr ibv_gid kGroup{{0xff, 0x0e, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1}};
constexpr int kDepth = 64;
constexpr uint32_t kQkey = 1;
std::array<char, 256> memory;

template <typename Result>
Result must(Result result) {
  if (!result) {
    std::perror("multicast");
    std::exit(1);
  }
  return result;
}

ibv_qp* make_qp(ibv_pd* pd) {
  ibv_qp_init_attr init{};
  init.send_cq = init.recv_cq = must(ibv_create_cq(pd->context, kDepth, nullptr, nullptr, 0));
  init.cap = {kDepth, kDepth, 1, 1, 0};
  init.qp_type = IBV_QPT_UD;
  init.sq_sig_all = 1;
  ibv_qp* qp = must(ibv_create_qp(pd, &init));
  ibv_qp_attr attr{};
  attr.port_num = 1;
  attr.qkey = kQkey;
  attr.sq_psn = getpid() & 0xffffff;
  for (const int mask : {IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY, 0, int{IBV_QP_SQ_PSN}}) {
    attr.qp_state = static_cast<ibv_qp_state>(qp->state + 1);
    must(ibv_modify_qp(qp, &attr, IBV_QP_STATE | mask) == 0);
  }
  return qp;
}

ibv_wc next_completion(ibv_qp* qp) {
  ibv_wc done{};
  while (ibv_poll_cq(qp->send_cq, 1, &done) == 0) {
    usleep(100);
  }
  must(done.status == IBV_WC_SUCCESS);
  return done;
}

void receive_all(ibv_qp* qp, ibv_sge element) {
  for (int count = 0; count < kDepth; ++count) {
    ibv_recv_wr request{0, nullptr, &element, 1};
    ibv_recv_wr* refused = nullptr;
    must(ibv_post_recv(qp, &request, &refused) == 0);
  }
  must(ibv_attach_mcast(qp, &kGroup, 0) == 0);
  std::fputs("joined\n", stderr);
  for (size_t length = 0; length != 1;) {
    length = next_completion(qp).byte_len - sizeof(ibv_grh);
    std::printf("%zu\n", length);
  }
}

void send_one(ibv_qp* qp, ibv_sge element) {
  ibv_ah_attr address{};
  address.grh.dgid = kGroup;
  address.is_global = 1;
  address.port_num = 1;
  ibv_send_wr request{};
  request.sg_list = &element;
  request.num_sge = 1;
  request.opcode = IBV_WR_SEND;
  request.wr.ud = {must(ibv_create_ah(qp->pd, &address)), 0xffffff, kQkey};
  ibv_send_wr* refused = nullptr;
  must(ibv_post_send(qp, &request, &refused) == 0);
  next_completion(qp);
}

}  // namespace

int main(int argc, char** argv) {
  ibv_pd* pd = must(ibv_alloc_pd(must(ibv_open_device(must(*must(ibv_get_device_list(nullptr)))))));
  const ibv_mr* region = must(ibv_reg_mr(pd, memory.data(), memory.size(), IBV_ACCESS_LOCAL_WRITE));
  ibv_sge element{reinterpret_cast<uintptr_t>(memory.data()), memory.size(), region->lkey};
  ibv_qp* qp = make_qp(pd);
  if (argc == 1) {
    receive_all(qp, element);
  }
  for (int index = 1; index < argc; ++index) {
    element.length = std::strtoul(argv[index], nullptr, 10);
    send_one(qp, element);
  }
}

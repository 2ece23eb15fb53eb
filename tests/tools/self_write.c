// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// usage: self_write [sweep|overflow|free]
//
// Writes through a QP that is connected to itself, and prints what has arrived. With `sweep`, it
// closes every descriptor that it was not given, as daemons do. With `overflow`, it has a bug.
// With `free`, it frees its memory while that is still registered.
#define _GNU_SOURCE
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REQUIRE(condition) ((condition) ? (void)0 : (perror(#condition), exit(1)))

enum { kHalf = 32, kRights = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE };

static void connect_to_itself(struct ibv_qp* qp) {
  struct ibv_qp_attr attr = {.qp_access_flags = kRights,
                             .port_num = 1,
                             .path_mtu = IBV_MTU_1024,
                             .dest_qp_num = qp->qp_num,
                             .ah_attr = {.is_global = 1, .port_num = 1}};
  REQUIRE(ibv_query_gid(qp->context, 1, 0, &attr.ah_attr.grh.dgid) == 0);
  const int masks[] = {IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
                       IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                           IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
                       IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                           IBV_QP_MAX_QP_RD_ATOMIC};
  for (int step = 0; step < 3; ++step) {
    attr.qp_state = IBV_QPS_INIT + step;
    REQUIRE(ibv_modify_qp(qp, &attr, IBV_QP_STATE | masks[step]) == 0);
  }
}

static void copy_first_half(struct ibv_qp* qp, const struct ibv_mr* mr) {
  struct ibv_sge source = {(uintptr_t)mr->addr, kHalf, mr->lkey};
  struct ibv_send_wr request = {.sg_list = &source,
                                .num_sge = 1,
                                .opcode = IBV_WR_RDMA_WRITE,
                                .send_flags = IBV_SEND_SIGNALED,
                                .wr.rdma = {source.addr + kHalf, mr->rkey}};
  struct ibv_send_wr* refused = NULL;
  struct ibv_wc completion;
  REQUIRE(ibv_post_send(qp, &request, &refused) == 0);
  while (ibv_poll_cq(qp->send_cq, 1, &completion) == 0) {
  }
  REQUIRE(completion.status == IBV_WC_SUCCESS);
}

static void sweep(const struct ibv_context* context) {
  int last = 0;
  for (int fd = 3; fd < 256; ++fd) {
    if (fd == context->cmd_fd || fd == context->async_fd) {
      last = fd;
    } else {
      close(fd);
    }
  }
  closefrom(last + 1);
}

static struct ibv_context* open_first_device(void) {
  struct ibv_device** devices = ibv_get_device_list(NULL);
  REQUIRE(devices != NULL && devices[0] != NULL);
  struct ibv_context* context = ibv_open_device(devices[0]);
  REQUIRE(context != NULL);
  ibv_free_device_list(devices);
  return context;
}

int main(int argc, char** argv) {
  const char* mode = argc > 1 ? argv[1] : "";
  if (strcmp(mode, "sweep") == 0) {
    open_first_device();
    closefrom(3);
  }
  struct ibv_context* context = open_first_device();
  if (strcmp(mode, "sweep") == 0) {
    sweep(context);
  }
  char* memory = malloc(2 * kHalf);
  struct ibv_pd* pd = ibv_alloc_pd(context);
  struct ibv_cq* cq = ibv_create_cq(context, 1, NULL, NULL, 0);
  REQUIRE(memory != NULL && pd != NULL && cq != NULL);
  struct ibv_qp_init_attr init = {
      .send_cq = cq, .recv_cq = cq, .cap = {1, 1, 1, 1, 0}, .qp_type = IBV_QPT_RC};
  struct ibv_qp* qp = ibv_create_qp(pd, &init);
  struct ibv_mr* mr = ibv_reg_mr(pd, memory, 2 * kHalf, kRights);
  REQUIRE(qp != NULL && mr != NULL);

  connect_to_itself(qp);
  strncpy(memory, "it has arrived", kHalf);
  copy_first_half(qp, mr);
  puts(memory + kHalf);
  if (strcmp(mode, "overflow") == 0) {
    putchar(memory[argc * kHalf]);
  }
  if (strcmp(mode, "free") == 0) {
    free(memory);
    memory = NULL;
  }

  REQUIRE(ibv_destroy_qp(qp) == 0 && ibv_destroy_cq(cq) == 0 && ibv_dereg_mr(mr) == 0);
  REQUIRE(ibv_dealloc_pd(pd) == 0 && ibv_close_device(context) == 0);
  free(memory);
  return 0;
}

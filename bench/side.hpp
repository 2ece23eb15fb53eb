// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// One process's end of RC connections that carry 8-byte messages.
#pragma once

#include <infiniband/verbs.h>

#include <array>

#include "bench/processes.hpp"

namespace ndv::bench {

// Requests go to the QP that was connected last. The process's end frees all of it.
class Side {
 public:
  static constexpr unsigned kMostPolled = 16;  // as perftest asks for

  explicit Side(uint32_t depth = 16) : depth_(depth) {
    ibv_device** devices = need(ibv_get_device_list(nullptr), "ibv_get_device_list");
    ibv_context* context =
        need(ibv_open_device(need(*devices, "finding a device")), "ibv_open_device");
    pd_ = need(ibv_alloc_pd(context), "ibv_alloc_pd");
    cq_ = need(ibv_create_cq(context, static_cast<int>(2 * depth), nullptr, nullptr, 0),
               "ibv_create_cq");
    region_ = need(ibv_reg_mr(pd_, &words_, sizeof(words_), kAccess), "ibv_reg_mr");
    need(ibv_query_gid(context, 1, 0, &gid_) == 0, "ibv_query_gid");
    ibv_device_attr limits{};
    need(ibv_query_device(context, &limits) == 0, "ibv_query_device");
    reads_in_flight_ = limits.max_qp_rd_atom;
  }

  // To the process at the other end of `socket`, which does the same.
  void connect(int socket) {
    ibv_qp_init_attr init{nullptr, cq_, cq_, nullptr, {depth_, depth_, 1, 1, 0}, IBV_QPT_RC, 0};
    qp_ = need(ibv_create_qp(pd_, &init), "ibv_create_qp");
    peer_ = trade(socket,
                  Card{qp_->qp_num, region_->rkey, address(words_.source), address(words_.sink)});
    ibv_qp_attr attr{};
    attr.path_mtu = IBV_MTU_4096;
    attr.port_num = attr.ah_attr.port_num = attr.ah_attr.is_global = 1;
    attr.ah_attr.grh.dgid = gid_;
    attr.qp_access_flags = kAccess;
    attr.max_rd_atomic = attr.max_dest_rd_atomic = reads_in_flight_;
    attr.timeout = 14;
    attr.retry_cnt = attr.rnr_retry = 7;
    attr.dest_qp_num = peer_.qpn;
    move(attr, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
    move(attr, IBV_QPS_RTR,
         IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
             IBV_QP_MIN_RNR_TIMER);
    move(attr, IBV_QPS_RTS,
         IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
             IBV_QP_MAX_QP_RD_ATOMIC);
  }

  void post_receive() const {
    ibv_sge sink = element(words_.sink);
    ibv_recv_wr request{0, nullptr, &sink, 1};
    ibv_recv_wr* refused = nullptr;
    need(ibv_post_recv(qp_, &request, &refused) == 0, "ibv_post_recv");
  }

  // Every operation copies one side's source to the other's sink.
  void post(ibv_wr_opcode opcode, bool signalled = true) const {
    const bool reads = opcode == IBV_WR_RDMA_READ;
    ibv_sge local = element(reads ? words_.sink : words_.source);
    ibv_send_wr request{};
    request.opcode = opcode;
    request.send_flags = signalled ? IBV_SEND_SIGNALED : 0;
    request.sg_list = &local;
    request.num_sge = 1;
    request.wr.rdma = {reads ? peer_.source : peer_.sink, peer_.key};
    ibv_send_wr* refused = nullptr;
    need(ibv_post_send(qp_, &request, &refused) == 0, "ibv_post_send");
  }

  // Returns how many completions there were, up to `most`.
  unsigned poll(unsigned most = 1) {
    const int count = ibv_poll_cq(cq_, static_cast<int>(most), polled_.data());
    need(count >= 0, "ibv_poll_cq");
    for (int i = 0; i < count; ++i) {
      need(polled_[i].status == IBV_WC_SUCCESS, "a request");
    }
    return count;
  }

  void await_receive() {
    while (poll() == 0 || polled_[0].opcode != IBV_WC_RECV) {
    }
  }

 private:
  static constexpr unsigned kAccess =
      IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;

  struct Card {
    uint32_t qpn;
    uint32_t key;
    uint64_t source;
    uint64_t sink;
  };

  static uint64_t address(const uint64_t& word) { return reinterpret_cast<uintptr_t>(&word); }
  ibv_sge element(const uint64_t& word) const { return {address(word), 8, region_->lkey}; }

  void move(ibv_qp_attr& attr, ibv_qp_state state, int mask) const {
    attr.qp_state = state;
    need(ibv_modify_qp(qp_, &attr, IBV_QP_STATE | mask) == 0, "ibv_modify_qp");
  }

  struct alignas(64) {
    uint64_t source = 1;
    uint64_t sink = 0;
  } words_;
  uint32_t depth_;
  uint8_t reads_in_flight_ = 0;
  ibv_pd* pd_ = nullptr;
  ibv_cq* cq_ = nullptr;
  ibv_mr* region_ = nullptr;
  ibv_qp* qp_ = nullptr;
  ibv_gid gid_{};
  Card peer_{};
  std::array<ibv_wc, kMostPolled> polled_{};
};

}  // namespace ndv::bench

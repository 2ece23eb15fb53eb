// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What connected QPs cost. Two processes connect COUNT of them, and the first prints one figure.
//
//   queues latency COUNT   microseconds for an 8-byte send on one of them
//   queues memory COUNT    KiB for each, beyond the one page that its rings take
//   queues idle COUNT      percent of a processor, while they are idle after some traffic
#include <infiniband/verbs.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <ctime>
#include <fstream>
#include <string>
#include <thread>

#include "bench/processors.hpp"

namespace ndv::bench {
namespace {

constexpr uint32_t kDepth = 16;

template <typename Result>
Result need(Result result, const char* what) {
  if (!result) {
    throw std::runtime_error(std::string(what) + " failed");
  }
  return result;
}

double resident_kib() {
  double size = 0;
  double resident = 0;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return resident * getpagesize() / 1024;
}

// The process's end frees all of it.
class Side {
 public:
  explicit Side(int socket) : socket_(socket) {
    ibv_device** devices = need(ibv_get_device_list(nullptr), "ibv_get_device_list");
    ibv_context* context =
        need(ibv_open_device(need(*devices, "finding a device")), "ibv_open_device");
    pd_ = need(ibv_alloc_pd(context), "ibv_alloc_pd");
    cq_ = need(ibv_create_cq(context, 2 * kDepth, nullptr, nullptr, 0), "ibv_create_cq");
    key_ =
        need(ibv_reg_mr(pd_, words_.data(), sizeof(words_), IBV_ACCESS_LOCAL_WRITE), "ibv_reg_mr")
            ->lkey;
    need(ibv_query_gid(context, 1, 0, &gid_) == 0, "ibv_query_gid");
  }

  void add_qp() {
    ibv_qp_init_attr init{nullptr, cq_, cq_, nullptr, {kDepth, kDepth, 1, 1, 0}, IBV_QPT_RC, 1};
    qp_ = need(ibv_create_qp(pd_, &init), "ibv_create_qp");
    ibv_qp_attr attr{};
    attr.path_mtu = IBV_MTU_4096;
    attr.port_num = attr.ah_attr.port_num = attr.ah_attr.is_global = 1;
    attr.ah_attr.grh.dgid = gid_;
    attr.timeout = 14;
    attr.retry_cnt = attr.rnr_retry = 7;
    attr.dest_qp_num = trade(qp_->qp_num);
    move(attr, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
    move(attr, IBV_QPS_RTR,
         IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
             IBV_QP_MIN_RNR_TIMER);
    move(attr, IBV_QPS_RTS,
         IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
             IBV_QP_MAX_QP_RD_ATOMIC);
  }

  // On the last QP. Returns half the median round trip.
  double ping_pong(bool leads, size_t rounds) {
    post_receive();
    post_receive();
    trade(0);
    const double time = median_microseconds(rounds, [&] {
      if (leads) {
        post_send();
      }
      await_receive();
      if (!leads) {
        post_send();
      }
      post_receive();
    });
    trade(0);
    return time / 2;
  }

  uint32_t trade(uint32_t mine) const {
    uint32_t theirs = 0;
    need(write(socket_, &mine, sizeof(mine)) > 0 && read(socket_, &theirs, sizeof(theirs)) > 0,
         "reaching the other process");
    return theirs;
  }

 private:
  void move(ibv_qp_attr& attr, ibv_qp_state state, int mask) const {
    attr.qp_state = state;
    need(ibv_modify_qp(qp_, &attr, IBV_QP_STATE | mask) == 0, "ibv_modify_qp");
  }

  ibv_sge element(size_t word) { return {reinterpret_cast<uintptr_t>(&words_[word]), 8, key_}; }

  void post_receive() {
    ibv_sge sink = element(0);
    ibv_recv_wr request{0, nullptr, &sink, 1};
    ibv_recv_wr* refused = nullptr;
    need(ibv_post_recv(qp_, &request, &refused) == 0, "ibv_post_recv");
  }

  void post_send() {
    ibv_sge source = element(1);
    ibv_send_wr request{};
    request.opcode = IBV_WR_SEND;
    request.sg_list = &source;
    request.num_sge = 1;
    ibv_send_wr* refused = nullptr;
    need(ibv_post_send(qp_, &request, &refused) == 0, "ibv_post_send");
  }

  void await_receive() const {
    for (ibv_wc completion{}; completion.opcode != IBV_WC_RECV;) {
      need(ibv_poll_cq(cq_, 1, &completion) >= 0 && completion.status == IBV_WC_SUCCESS,
           "a request");
    }
  }

  int socket_;
  ibv_pd* pd_ = nullptr;
  ibv_cq* cq_ = nullptr;
  ibv_qp* qp_ = nullptr;
  ibv_gid gid_{};
  uint32_t key_ = 0;
  std::array<uint64_t, 2> words_{};
};

double measure(const std::string& what, int count, bool leads, int socket) {
  take_processor(leads ? 0 : 1);
  Side side(socket);
  const double empty = resident_kib();
  for (int i = 0; i < count; ++i) {
    side.add_qp();
  }
  if (what == "memory") {
    return (resident_kib() - empty) / count - getpagesize() / 1024.0;
  }
  if (what == "latency") {
    return side.ping_pong(leads, 200'000);
  }
  side.ping_pong(leads, 1000);
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(std::chrono::seconds(2));
  return 100.0 * static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC / 2;
}

void run_both_sides(const std::string& what, int count) {
  std::array<int, 2> sockets{};
  need(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets.data()) == 0, "socketpair");
  const pid_t child = fork();
  const bool leads = child != 0;
  close(sockets[leads ? 1 : 0]);
  const double figure = measure(what, count, leads, sockets[leads ? 0 : 1]);
  if (leads) {
    int status = 1;
    need(waitpid(child, &status, 0) == child && status == 0, "the other process");
    std::printf("%g\n", figure);
  }
}

}  // namespace
}  // namespace ndv::bench

int main(int argc, char** argv) {
  try {
    const std::string what = argc == 3 ? argv[1] : "";
    if ((what != "latency" && what != "memory" && what != "idle") || std::stoi(argv[2]) < 1) {
      throw std::invalid_argument("usage: queues latency|memory|idle COUNT");
    }
    ndv::bench::run_both_sides(what, std::stoi(argv[2]));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "queues: %s\n", error.what());
    return 1;
  }
}

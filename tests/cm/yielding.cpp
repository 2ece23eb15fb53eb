// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What a poller is told after it has given its processor to its peer.
#include <rdma/rdma_verbs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <utility>

#include "tests/cm/fixture.hpp"
#include "tests/support/catch.hpp"

namespace ndv::test {
namespace {

// It takes its turn when this thread next yields.
thread_local rdma_cm_id* waiting_sender = nullptr;

void send_and_complete(rdma_cm_id* sender) {
  ibv_send_wr request{};
  request.opcode = IBV_WR_SEND;
  ibv_send_wr* refused = nullptr;
  ibv_wc wc{};
  CHECK((ibv_post_send(sender->qp, &request, &refused) == 0 &&
         rdma_get_send_comp(sender, &wc) == 1 && wc.status == IBV_WC_SUCCESS));
}

// After an empty poll libfabric looks for a disconnection, and then destroys the QP.
TEST_CASE("a poll does not report a CQ as empty that was filled while it yielded") {
  const Rendezvous r;
  r.client.create_qp();
  const CmId server(r.request());
  server.create_qp();
  r.establish(server);
  REQUIRE(rdma_post_recvv(server, nullptr, nullptr, 0) == 0);

  ibv_wc wc{};
  int found = 0;
  waiting_sender = r.client;
  for (int polls = 0; waiting_sender != nullptr && polls < 10'000; ++polls) {
    found = ibv_poll_cq(server->recv_cq, 1, &wc);
  }
  const bool has_yielded = std::exchange(waiting_sender, nullptr) == nullptr;
  CHECK(has_yielded == std::string(ibv_get_device_name(server->verbs->device)).starts_with("ndv"));
  CHECK(found == (has_yielded ? 1 : 0));
}

}  // namespace
}  // namespace ndv::test

// The provider finds this ahead of libc's.
extern "C" [[gnu::visibility("default")]] int sched_yield() noexcept {
  if (rdma_cm_id* sender = std::exchange(ndv::test::waiting_sender, nullptr)) {
    ndv::test::send_and_complete(sender);
  }
  return static_cast<int>(::syscall(SYS_sched_yield));
}

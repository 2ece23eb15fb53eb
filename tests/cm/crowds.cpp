// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A server with many clients, or with one that comes back.
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <list>
#include <set>

#include "tests/cm/fixture.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/descriptor_limit.hpp"

namespace ndv::test {
namespace {

TEST_CASE("a server has more clients than descriptors, and hears of each one's death", "[crowd]") {
  constexpr int kClients = 100;
  const DescriptorLimit limit(64);
  const CmId listener;
  listener.listen();
  std::vector<pid_t> clients;
  std::set<rdma_cm_id*> connected;
  for (int i = 0; i < kClients; ++i) {
    clients.push_back(start_client(listener));
    rdma_cm_id* id = listener.events.expect(RDMA_CM_EVENT_CONNECT_REQUEST).raw.id;
    rdma_conn_param param{};
    param.qp_num = 1000 + i;
    must(error_of(rdma_accept(id, &param)));
    REQUIRE(listener.events.expect(RDMA_CM_EVENT_ESTABLISHED).raw.id == id);
    connected.insert(id);
  }
  // The last one first, while all the others live.
  for (; !clients.empty(); clients.pop_back()) {
    REQUIRE(::kill(clients.back(), SIGKILL) == 0);
    REQUIRE(::waitpid(clients.back(), nullptr, 0) == clients.back());
    rdma_cm_id* id = listener.events.expect(RDMA_CM_EVENT_DISCONNECTED).raw.id;
    CHECK(connected.erase(id) == 1);
    must(error_of(rdma_destroy_id(id)));
  }
}

TEST_CASE("a process that opens rdma_cm again can connect while its former connections linger") {
  constexpr int kRounds = 20;
  const CmId listener;
  listener.listen();
  const pid_t client = start_client(listener, kRounds);
  std::list<CmId> servers;
  for (int round = 0; round < kRounds; ++round) {
    const CmId& server =
        servers.emplace_back(listener.events.expect(RDMA_CM_EVENT_CONNECT_REQUEST));
    REQUIRE(server.accept() == 0);
    server.events.expect(RDMA_CM_EVENT_ESTABLISHED);
    if (round + 1 == kRounds) {
      REQUIRE(::kill(client, SIGKILL) == 0);
    }
    server.events.expect(RDMA_CM_EVENT_DISCONNECTED);
    // Every other one is answered, which the client may no longer be there to hear.
    CHECK((round % 2 == 0 || rdma_disconnect(server) == 0));
  }
  CHECK(::waitpid(client, nullptr, 0) == client);
}

}  // namespace
}  // namespace ndv::test

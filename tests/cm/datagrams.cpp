// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The UDP port space, and multicast.
#include <rdma/rdma_verbs.h>

#include "tests/cm/fixture.hpp"
#include "tests/support/catch.hpp"

namespace ndv::test {
namespace {

// From the specification.
constexpr int kSidrUnsupported = 1;
constexpr int kSidrRejected = 2;
constexpr std::size_t kLookupData = 180;
constexpr std::size_t kAnswerData = 136;

// Sends four bytes to where an event points, and returns what the receiver gets.
std::string carried(const CmId& sender, rdma_ud_param destination, const CmId& receiver) {
  std::string bytes = "ping" + std::string(sizeof(ibv_grh) + 4, '.');
  const std::unique_ptr<ibv_mr, int (*)(ibv_mr*)> mr(
      rdma_reg_msgs(sender, bytes.data(), bytes.size()), rdma_dereg_mr);
  const std::unique_ptr<ibv_ah, int (*)(ibv_ah*)> ah(
      ibv_create_ah(sender->pd, &destination.ah_attr), ibv_destroy_ah);
  REQUIRE(ah != nullptr);
  REQUIRE(rdma_post_recv(receiver, nullptr, &bytes[4], bytes.size() - 4, mr.get()) == 0);
  REQUIRE(rdma_post_ud_send(sender, nullptr, bytes.data(), 4, mr.get(), 0, ah.get(),
                            destination.qp_num) == 0);
  ibv_wc wc{};
  REQUIRE(rdma_get_send_comp(sender, &wc) == 1);
  REQUIRE(wc.status == IBV_WC_SUCCESS);
  REQUIRE(rdma_get_recv_comp(receiver, &wc) == 1);
  return bytes.substr(4 + sizeof(ibv_grh));
}

TEST_CASE("a look-up tells a client how to reach a datagram QP") {
  const Rendezvous r(RDMA_PS_UDP);
  r.client.create_qp();
  const std::string question(kLookupData, 'q');
  const std::string answer(kAnswerData, 'a');
  CHECK(r.client.connect(question + "!") == EINVAL);
  const CmEvent request = r.request(question);
  const CmId server(request);
  CHECK(request.private_data == question);
  server.create_qp();
  REQUIRE(server.accept(answer) == 0);
  const CmEvent found = r.client.events.expect(RDMA_CM_EVENT_ESTABLISHED);
  CHECK(found.private_data == answer);
  CHECK(found.raw.param.ud.qp_num == server->qp->qp_num);
  CHECK(found.raw.param.ud.qkey == RDMA_UDP_QKEY);
  CHECK(carried(r.client, found.raw.param.ud, server) == "ping");
}

TEST_CASE("a look-up that fails says why") {
  Rendezvous r(RDMA_PS_UDP);
  int status = kSidrRejected;
  SECTION("nobody listens") {
    r.listener.destroy();
    REQUIRE(r.client.connect() == 0);
    status = kSidrUnsupported;
  }
  SECTION("the server rejects it") {
    CHECK(rdma_reject(CmId(r.request()), nullptr, 0) == 0);
  }
  SECTION("the server's answer is too long") {
    CHECK(CmId(r.request()).accept(std::string(kAnswerData + 1, 'a')) == EINVAL);
  }
  CHECK(r.client.events.expect(RDMA_CM_EVENT_UNREACHABLE).raw.status == status);
}

// The kernel has no IPv6 multicast for RoCEv2.
TEST_CASE("a datagram to a group reaches a member", "[ipv4]") {
  SocketAddress group("239.1.2.3");
  const std::array<CmId, 2> members{CmId(RDMA_PS_UDP), CmId(RDMA_PS_UDP)};
  rdma_ud_param destination{};
  for (const CmId& member : members) {
    REQUIRE(member.bind(local()) == 0);
    if (member->verbs == nullptr) {
      REQUIRE(member.resolve(group) == 0);
      member.events.expect(RDMA_CM_EVENT_ADDR_RESOLVED);
    }
    member.create_qp();
    REQUIRE(rdma_join_multicast(member, group.get(), &group) == 0);
    destination = member.events.expect(RDMA_CM_EVENT_MULTICAST_JOIN).raw.param.ud;
    CHECK(destination.private_data == &group);
  }
  CHECK(destination.qp_num == 0xffffff);
  CHECK(carried(members[0], destination, members[1]) == "ping");
  for (const CmId& member : members) {
    CHECK(rdma_leave_multicast(member, group.get()) == 0);
    CHECK(error_of(rdma_leave_multicast(member, group.get())) == EADDRNOTAVAIL);
  }
}

TEST_CASE("only a datagram id with a device can join a group", "[ipv4]") {
  SocketAddress group("239.1.2.3");
  const CmId connected;
  const CmId datagram(RDMA_PS_UDP);
  REQUIRE(connected.resolve(local(7471)) == 0);
  connected.events.expect(RDMA_CM_EVENT_ADDR_RESOLVED);
  REQUIRE(datagram.bind(wildcard()) == 0);
  CHECK(error_of(rdma_join_multicast(connected, group.get(), nullptr)) == EINVAL);
  CHECK(error_of(rdma_join_multicast(datagram, group.get(), nullptr)) == EINVAL);
}

}  // namespace
}  // namespace ndv::test

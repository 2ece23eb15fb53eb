// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// UD: address handles, the GRH, Q_Keys and multicast.
#include <arpa/inet.h>
#include <netinet/ip.h>

#include <cstring>

#include "tests/verbs/suite.hpp"

namespace ndv::test {
namespace {

struct Datagrams : Pair {
  Datagrams() { connect({.type = IBV_QPT_UD}); }

  // Sends `a`'s message from that GID, and returns the receive with its GRH.
  Completion send_from(uint32_t gid_index) {
    ibv_ah_attr path = route(gid_index, device().gid(gid_index));
    path.grh.traffic_class = 0x28;
    b.receive(sink);
    REQUIRE(a.perform(wr::send(message).to(here.create_ah(path), b.qpn, default_qkey)) == done());
    return b.received();
  }

  Buffer message = here.random(100);
  Buffer sink = there.blank(grh_size + 100);
};

std::optional<uint32_t> ipv6_gid_index() {
  for (const uint32_t index : assigned_gid_indices()) {
    if (!is_ipv4(device().gid(index))) {
      return index;
    }
  }
  return std::nullopt;
}

TEST_CASE_METHOD(Datagrams, "Over IPv4, the GRH ends in the IP header") {
  const Completion received = send_from(device().ipv4_gid_index);
  REQUIRE(received == done());
  CHECK(received.has(IBV_WC_GRH));
  CHECK(received.src_qp == a.qpn);
  iphdr header{};
  memcpy(&header, sink.bytes + grh_size - sizeof(header), sizeof(header));
  const uint8_t* address = device().gid(device().ipv4_gid_index).raw + 12;
  CHECK(sink.bytes[grh_size - sizeof(header)] == 0x45);
  CHECK(header.protocol == IPPROTO_UDP);
  CHECK(header.tos == 0x28);
  CHECK(header.ttl > 0);
  // IP, UDP, base and datagram headers, the message, and the CRC.
  CHECK(ntohs(header.tot_len) == 20 + 8 + 12 + 8 + 100 + 4);
  CHECK(memcmp(&header.saddr, address, 4) == 0);
  CHECK(memcmp(&header.daddr, address, 4) == 0);
}

TEST_CASE_METHOD(Datagrams, "Over IPv6, the GRH is the IP header") {
  const uint32_t index = ipv6_gid_index().value_or(0);
  REQUIRE(!is_ipv4(device().gid(index)));
  REQUIRE(send_from(index) == done());
  ibv_grh header{};
  memcpy(&header, sink.bytes, sizeof(header));
  CHECK(ntohl(header.version_tclass_flow) >> 20 == 0x628);
  CHECK(header.next_hdr == IPPROTO_UDP);
  CHECK(header.hop_limit > 0);
  CHECK(memcmp(header.sgid.raw, device().gid(index).raw, 16) == 0);
  CHECK(memcmp(header.dgid.raw, device().gid(index).raw, 16) == 0);
}

TEST_CASE_METHOD(Datagrams, "The service level of a completion tells the packet type") {
  SKIP_ON_RXE("leaves it zero");
  for (const uint32_t index : assigned_gid_indices()) {
    CHECK(send_from(index).sl == (is_ipv4(device().gid(index)) ? 2 : 1));
  }
}

TEST_CASE_METHOD(Datagrams, "A completion and its GRH are enough to answer") {
  for (const uint32_t index : assigned_gid_indices()) {
    CAPTURE(index);
    const Completion received = send_from(index);
    ibv_ah* back = there.create([received, pd = there.pd, grh = sink.pointer()] {
      ibv_wc completion = received;
      return ibv_create_ah_from_wc(pd, &completion, static_cast<ibv_grh*>(grh), port);
    });
    const Buffer answer = a.expect(100);
    REQUIRE(b.perform(wr::send(sink.from(grh_size)).to(back, received.src_qp, default_qkey)) ==
            done());
    CHECK(a.received().src_qp == b.qpn);
    CHECK(same(answer, message));
  }
}

TEST_CASE_METHOD(Datagrams, "One QP reaches many, each under its own Q_Key") {
  for (uint32_t qkey = 1; qkey <= 3; ++qkey) {
    Endpoint other{there, {.type = IBV_QPT_UD}};
    other.attributes.qkey = qkey;
    other.advance();
    CHECK(other.query().qkey == qkey);
    const Buffer arrival = other.expect(100);
    REQUIRE(a.perform(wr::send(message).to(a.ah, other.qpn, qkey)) == done());
    CHECK(other.received() == done());
    CHECK(same(arrival, message));
  }
}

TEST_CASE_METHOD(Datagrams, "The port counts datagrams with the wrong Q_Key") {
  const auto violations = [this] {
    return there.run([context = there.context] {
      ibv_port_attr attributes{};
      must(ibv_query_port(context, port, &attributes), "ibv_query_port");
      return attributes.qkey_viol_cntr;
    });
  };
  const uint32_t before = violations();
  REQUIRE(a.perform(wr::send(message).to(a.ah, b.qpn, default_qkey + 1)) == done());
  CHECK(eventually([&] { return violations() == before + 1; }));
}

TEST_CASE_METHOD(Datagrams, "A datagram with the wrong Q_Key is dropped") {
  b.receive(sink);
  CHECK(a.perform(wr::send(message.first(1)).to(a.ah, b.qpn, default_qkey + 1)) == done());
  CHECK(a.perform(wr::send(message)) == done());
  CHECK(b.received().byte_len == sink.length);
  CHECK(there.has_no_event());
}

TEST_CASE_METHOD(Datagrams, "A Q_Key with its top bit set stands for the sender's own") {
  SKIP_ON_RXE("sends it as it is");
  b.receive(sink);
  CHECK(a.perform(wr::send(message).to(a.ah, b.qpn, 0x80000000)) == done());
  CHECK(b.received() == done());
}

TEST_CASE_METHOD(Datagrams, "A connected QP takes no datagram") {
  Endpoint connected{there, {.type = each_connected_transport()}};
  join(connected, connected);
  const Buffer untouched = connected.expect(200);
  CHECK(a.perform(wr::send(message).to(a.ah, connected.qpn, default_qkey)) == done());
  CHECK(delivers(a, b));
  CHECK((connected.receives_nothing() && untouched.is_blank()));
}

TEST_CASE_METHOD(Datagrams, "A datagram may be as long as the MTU") {
  const Buffer longest = here.random(device().mtu());
  const Buffer arrival = b.expect(longest.length);
  REQUIRE(a.perform(wr::send(longest)) == done());
  REQUIRE(b.received() == done());
  CHECK(same(arrival, longest));
}

TEST_CASE_METHOD(Datagrams, "A datagram longer than the MTU is a length error") {
  SKIP_ON_RXE("reports success");
  const Buffer untouched = b.expect(device().mtu() + 1);
  CHECK(a.perform(wr::send(here.random(untouched.length))) == failed(IBV_WC_LOC_LEN_ERR));
  CHECK(a.state() == IBV_QPS_SQE);
  CHECK((b.receives_nothing() && untouched.is_blank()));
}

TEST_CASE_METHOD(Datagrams, "A datagram that exceeds its receive fails that receive alone") {
  SKIP_ON_RXE("reports a QP operation error");
  const Buffer untouched = b.expect(99, 1);
  CHECK(a.perform(wr::send(message)) == done());
  CHECK(b.received() == failed(IBV_WC_LOC_LEN_ERR, 1));
  CHECK(untouched.is_blank());
  CHECK(delivers(a, b));
}

TEST_CASE_METHOD(Datagrams, "An address handle of another domain cannot be used") {
  SKIP_ON_RXE("on Linux 6.12 flushes the request");
  ibv_pd* other = here.create_pd();
  ibv_ah* foreign = here.create([&] { return ibv_create_ah(other, &a.attributes.ah_attr); });
  b.receive(sink);
  CHECK(a.perform(wr::send(message).to(foreign, b.qpn, default_qkey)) ==
        failed(IBV_WC_LOC_QP_OP_ERR));
  CHECK((b.receives_nothing() && sink.is_blank()));
}

TEST_CASE_METHOD(Single, "An address handle needs a GRH, a port and a source GID") {
  ibv_ah_attr path = route(device().ipv4_gid_index, device().gid(device().ipv4_gid_index));
  int expected = EINVAL;
  SECTION("no GRH") {
    path.is_global = 0;
  }
  SECTION("no such port") {
    path.port_num = 2;
  }
  SECTION("empty GID slot") {
    path.grh.sgid_index = device().gids.back().gid_index + 1;
    expected = ENODATA;
  }
  CHECK(host.refusal([&] { return ibv_create_ah(host.pd, &path); }) == expected);
}

struct Multicast : Datagrams {
  void send_to(const ibv_gid& destination) {
    ibv_ah* ah = here.create_ah(route(device().ipv4_gid_index, destination));
    REQUIRE(a.perform(wr::send(message).to(ah, 0xffffff, default_qkey)) == done());
  }

  Endpoint listener(Host& host) {
    Endpoint endpoint{host, {.type = IBV_QPT_UD}};
    endpoint.advance();
    return endpoint;
  }

  ibv_gid group = multicast_group(0);
};

TEST_CASE_METHOD(Multicast, "Every member of a group gets one copy, the sender too") {
  SKIP_ON_RXE("does not loop multicast back");
  const Endpoint members[] = {a, b, listener(here), listener(there)};
  const Endpoint outsider = listener(there);
  outsider.expect(100);
  REQUIRE(outsider.try_attach(multicast_group(1)) == 0);
  Buffers arrivals;
  for (const Endpoint& member : members) {
    REQUIRE(member.try_attach(group) == 0);
    REQUIRE(member.try_attach(group) == 0);
    arrivals.push_back(member.expect(100));
    member.expect(100);
  }
  send_to(group);
  for (size_t i = 0; i < arrivals.size(); ++i) {
    const Completion received = members[i].received();
    CHECK(received == done());
    CHECK(received.src_qp == a.qpn);
    CHECK(same(arrivals[i], message));
    CHECK(members[i].receives_nothing());
    CHECK(members[i].try_detach(group) == 0);
  }
  CHECK(outsider.receives_nothing());
  CHECK(outsider.try_detach(multicast_group(1)) == 0);
}

TEST_CASE_METHOD(Multicast, "A QP that has left its group gets no more") {
  SKIP_ON_RXE("does not loop multicast back");
  const Endpoint stayer = listener(there);
  REQUIRE(b.try_attach(group) == 0);
  REQUIRE(stayer.try_attach(group) == 0);
  REQUIRE(b.try_detach(group) == 0);
  b.receive(sink);
  stayer.expect(100);
  send_to(group);
  CHECK(stayer.received() == done());
  CHECK(b.receives_nothing());
  CHECK(stayer.try_detach(group) == 0);
}

TEST_CASE_METHOD(Multicast, "A QP that joins a group under two LIDs stays until it has left both") {
  SKIP_ON_RXE("does not loop multicast back");
  REQUIRE((b.try_attach(group, 0xc001) == 0 && b.try_attach(group, 0xc002) == 0));
  REQUIRE(b.try_detach(group, 0xc001) == 0);
  b.receive(sink);
  send_to(group);
  CHECK(b.received() == done());
  CHECK(there.destroy(b.qp) == EBUSY);
  CHECK(b.try_detach(group, 0xc002) == 0);
  CHECK(there.destroy(b.qp) == 0);
}

TEST_CASE_METHOD(Multicast, "A member of a group cannot be destroyed") {
  REQUIRE(b.try_attach(group) == 0);
  CHECK(there.destroy(b.qp) == EBUSY);
  CHECK(delivers(a, b));
  CHECK(b.try_detach(group) == 0);
  CHECK(b.try_detach(group) == EINVAL);
  CHECK(there.destroy(b.qp) == 0);
}

TEST_CASE_METHOD(Multicast, "Only a UD QP can join, and only a multicast address") {
  CHECK(b.try_attach(device().gid(device().ipv4_gid_index)) == EINVAL);
  Endpoint connected{there};
  connected.advance(IBV_QPS_INIT);
  CHECK(connected.try_attach(group) == EINVAL);
}

}  // namespace
}  // namespace ndv::test

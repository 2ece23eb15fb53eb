// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Addresses, ports, options and channels.
#include <fcntl.h>

#include <cstdlib>

#include "tests/cm/fixture.hpp"
#include "tests/support/catch.hpp"

namespace ndv::test {
namespace {

// Reserved for documentation, so no machine has it.
SocketAddress nowhere() {
  return SocketAddress(local().is_ipv4() ? "203.0.113.9" : "2001:db8:dead::9", 7471);
}

TEST_CASE("resolving gives an id a device, a source and a route") {
  const CmId id;
  id.find_route(local(7471));
  REQUIRE(id->verbs != nullptr);
  CHECK(id->port_num == 1);
  CHECK(id.port() != 0);
  CHECK(SocketAddress(rdma_get_local_addr(id)).text() == local(id.port()).text());
  CHECK(SocketAddress(rdma_get_peer_addr(id)).text() == local(7471).text());
  REQUIRE(id->route.num_paths == 1);
  ibv_port_attr port{};
  REQUIRE(ibv_query_port(id->verbs, 1, &port) == 0);
  CHECK(id->route.path_rec->mtu == port.active_mtu);
  CHECK(id.resolve(local(7471)) == EINVAL);
  CHECK(error_of(rdma_resolve_route(id, 100)) == EINVAL);
}

TEST_CASE("an address without a route is an error, and the id can try another") {
  const CmId id;
  const bool is_embedded = std::getenv("NDV_TREE") != nullptr;
  REQUIRE(id.resolve(nowhere()) == (is_embedded ? 0 : ENETUNREACH));
  if (is_embedded) {
    CHECK(id.events.expect(RDMA_CM_EVENT_ADDR_ERROR).raw.status < 0);
  }
  CHECK_NOTHROW(id.find_route(local(7471)));
}

TEST_CASE("a source and a destination must be of one family") {
  const CmId id;
  REQUIRE(id.bind(local()) == 0);
  CHECK(id.resolve(SocketAddress(local().is_ipv4() ? "::1" : "127.0.0.1", 7471)) == EINVAL);
}

TEST_CASE("an id binds once, to an address of this machine") {
  const CmId id;
  CHECK(id.bind(nowhere()) == EADDRNOTAVAIL);
  REQUIRE(id.bind(local()) == 0);
  CHECK((id->verbs == nullptr) == (local_host() == "127.0.0.1" || local_host() == "::1"));
  CHECK(id.bind(local()) == EINVAL);
  // librdmacm follows the pointer to the device without a check.
  if (id->verbs != nullptr) {
    CHECK(error_of(rdma_resolve_route(id, 100)) == EINVAL);
  }

  const CmId anywhere;
  REQUIRE(anywhere.bind(wildcard()) == 0);
  CHECK(anywhere->verbs == nullptr);
  CHECK(anywhere.port() != 0);
}

TEST_CASE("a loopback address binds to no device, until it is resolved") {
  const SocketAddress loopback(local().is_ipv4() ? GENERATE("127.0.0.1", "127.1.2.3") : "::1");
  const CmId id;
  REQUIRE(id.bind(loopback) == 0);
  CHECK(id->verbs == nullptr);
  CHECK(id.port() != 0);
  REQUIRE(id.resolve(loopback) == 0);
  id.events.expect(RDMA_CM_EVENT_ADDR_RESOLVED);
  CHECK(id->verbs != nullptr);
}

TEST_CASE("a port has one owner in its port space, until the owner goes") {
  CmId owner;
  const bool on_wildcard = GENERATE(false, true);
  REQUIRE(owner.bind(on_wildcard ? wildcard() : local()) == 0);
  const std::uint16_t port = owner.port();
  CHECK(CmId().bind(local(port)) == (on_wildcard ? EADDRNOTAVAIL : EADDRINUSE));
  CHECK(CmId().bind(wildcard(port)) == EADDRNOTAVAIL);
  CHECK(CmId(RDMA_PS_UDP).bind(local(port)) == 0);
  owner.destroy();
  CHECK(CmId().bind(local(port)) == 0);
}

TEST_CASE("ids that all allow it share a port, but not with a listener") {
  const CmId first;
  CmId second;
  const CmId third;
  for (const CmId* id : std::initializer_list<const CmId*>{&first, &second, &third}) {
    REQUIRE(id->set_option(RDMA_OPTION_ID_REUSEADDR, 1) == 0);
  }
  REQUIRE(first.bind(local()) == 0);
  CHECK(second.bind(local(first.port())) == 0);
  CHECK(CmId().bind(local(first.port())) == EADDRINUSE);
  CHECK(error_of(rdma_listen(first, 0)) == EADDRINUSE);
  second.destroy();
  CHECK(error_of(rdma_listen(first, 0)) == 0);
  CHECK(third.bind(local(first.port())) == EADDRINUSE);
}

TEST_CASE("the IPv6 wildcard takes IPv4 too, unless it is told not to", "[ipv4]") {
  const int family_only = GENERATE(0, 1);
  const CmId listener;
  REQUIRE(listener.set_option(RDMA_OPTION_ID_AFONLY, family_only) == 0);
  listener.listen(SocketAddress("::"));
  CHECK(CmId().bind(local(listener.port())) == (family_only != 0 ? 0 : EADDRNOTAVAIL));

  const CmId client;
  client.find_route(local(listener.port()));
  REQUIRE(client.connect() == 0);
  if (family_only != 0) {
    CHECK_NOTHROW(client.events.expect(RDMA_CM_EVENT_REJECTED));
  } else {
    const CmId server(listener.events.expect(RDMA_CM_EVENT_CONNECT_REQUEST));
    CHECK(SocketAddress(rdma_get_local_addr(server)).text() == local(listener.port()).text());
  }
}

TEST_CASE("an option is refused if it is unknown, of another size or too late") {
  const CmId id;
  CHECK(id.set_option(99, 1) == ENOSYS);
  CHECK(id.set_option(RDMA_OPTION_ID_TOS, 1) == EINVAL);
  CHECK(id.set_option(RDMA_OPTION_ID_REUSEADDR, std::uint8_t{1}) == EINVAL);
  CHECK(CmId(RDMA_PS_UDP).set_option(RDMA_OPTION_ID_ACK_TIMEOUT, std::uint8_t{9}) == EINVAL);
  id.listen();
  CHECK(id.set_option(RDMA_OPTION_ID_REUSEADDR, 1) == EINVAL);
  CHECK(id.set_option(RDMA_OPTION_ID_AFONLY, 1) == EINVAL);
}

TEST_CASE("a channel that does not block is readable exactly while it has an event") {
  const CmId id;
  REQUIRE(::fcntl(id.events.get()->fd, F_SETFL, O_NONBLOCK) == 0);
  rdma_cm_event* event = nullptr;
  CHECK(error_of(rdma_get_cm_event(id.events.get(), &event)) == EAGAIN);
  CHECK_FALSE(id.events.has_event());
  REQUIRE(id.resolve(local(7471)) == 0);
  CHECK(id.events.expect(RDMA_CM_EVENT_ADDR_RESOLVED).raw.id == id);
  CHECK_FALSE(id.events.has_event());
  CHECK(error_of(rdma_get_cm_event(id.events.get(), &event)) == EAGAIN);
}

TEST_CASE("unread events go with their id") {
  const CmChannel other;
  CmId id;
  REQUIRE(id.resolve(local(7471)) == 0);
  REQUIRE(id.events.has_event(30'000));
  SECTION("to another channel") {
    REQUIRE(rdma_migrate_id(id, other.get()) == 0);
    CHECK(other.expect(RDMA_CM_EVENT_ADDR_RESOLVED).raw.id == id);
  }
  SECTION("when it is destroyed") {
    id.destroy();
  }
  CHECK_FALSE(id.events.has_event());
}

TEST_CASE("an id without a channel waits for each result") {
  const CmId id;
  REQUIRE(rdma_migrate_id(id, nullptr) == 0);
  CHECK(id.resolve(nowhere()) != 0);
  CHECK(id.resolve(local(7471)) == 0);
  CHECK(rdma_resolve_route(id, 2000) == 0);
  CHECK(id.connect() == ECONNREFUSED);
}

}  // namespace
}  // namespace ndv::test

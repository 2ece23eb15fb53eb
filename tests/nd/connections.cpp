// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <rdma/rdma_cma.h>

#include "tests/nd/fixture.hpp"

namespace ndv::nd::test {

TEST_CASE("An address is numeric text and a port") {
  CHECK(Address("192.0.2.7", 18515).host() == "192.0.2.7");
  CHECK(Address("2001:db8::1", 18515).port() == 18515);
  CHECK(Address("::1", 1).with_port(2) == Address("0::1", 2));
  CHECK(Address("::1") != Address("127.0.0.1"));
  CHECK(thrown_by([] { Address("localhost").port(); }) == std::errc::invalid_argument);
  CHECK(thrown_by([] { Address("").port(); }) == std::errc::invalid_argument);
}

TEST_CASE("The provider opens the adapter that owns an address") {
  const auto addresses = Provider::addresses();
  CHECK(std::ranges::count(addresses, local_address()) == 1);
  CHECK(Provider::address_towards(local_address()) == local_address());
  const Adapter adapter = Provider::open(local_address().with_port(7));
  CHECK(adapter.address() == local_address());
  CHECK(adapter.native_protection_domain()->context == adapter.native());
  CHECK(thrown_by([] { Provider::open(Address("0.0.0.0")); }) == std::errc::no_such_device);
}

TEST_CASE("Private data of the greatest size crosses in both directions") {
  Side caller;
  Side callee;
  const std::string request(caller.adapter.limits().caller_data, 'q');
  const std::string answer(caller.adapter.limits().callee_data, 'a');
  CHECK(outcome(caller.connector.connect(caller.pair, local_address(), {bytes(request + "q")})) ==
        std::errc::message_size);
  connect(caller, callee, {bytes(request)}, {bytes(answer)});
  CHECK(text(callee.connector.private_data()) == request);
  CHECK(text(caller.connector.private_data()) == answer);
  CHECK(caller.connector.peer_address() == callee.connector.local_address());
  CHECK(callee.connector.peer_address() == caller.connector.local_address());
  CHECK(caller.connector.native()->verbs != nullptr);
}

TEST_CASE("Read limits are the least that either side allows") {
  Side caller;
  Side callee;
  connect(caller, callee, {.read_limits = {2, 1000}}, {.read_limits = {4, 8}});
  CHECK(caller.connector.read_limits() == ReadLimits{2, 4});
  CHECK(callee.connector.read_limits() == ReadLimits{4, 2});
  ibv_qp_attr attributes{};
  ibv_qp_init_attr initial{};
  REQUIRE(ibv_query_qp(caller.pair.native(), &attributes,
                       IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_MAX_DEST_RD_ATOMIC, &initial) == 0);
  CHECK(ReadLimits{attributes.max_dest_rd_atomic, attributes.max_rd_atomic} == ReadLimits{2, 4});
}

TEST_CASE("A rejection carries data, and leaves the queue pair fit for another attempt") {
  Side caller;
  Side callee;
  const Listener listener = callee.adapter.listen();
  const auto connecting = caller.connector.connect(caller.pair, listener.address());
  const std::string reason(callee.adapter.limits().reject_data, 'r');
  finish(listener.next_request()).reject(bytes(reason));
  CHECK(outcome(connecting) == std::errc::connection_refused);
  CHECK(text(caller.connector.private_data()) == reason);

  caller.connector = caller.adapter.create_connector();
  connect(caller, callee);
  caller.pair.write(1, caller.put(0, "again"), callee.region.remote());
  CHECK(!next(caller.queue).error);
}

TEST_CASE("A caller is refused if nobody listens or answers") {
  Side caller;
  Listener listener = caller.adapter.listen();
  const Address address = listener.address();
  CHECK(address.port() != 0);
  CHECK(thrown_by([&] { caller.adapter.listen(address.port()); }) == std::errc::address_in_use);

  const auto dropped = caller.connector.connect(caller.pair, address);
  finish(listener.next_request());
  CHECK(outcome(dropped) == std::errc::connection_refused);
  listener = {};
  CHECK(outcome(caller.adapter.create_connector().connect(caller.pair, address)) ==
        std::errc::connection_refused);
}

TEST_CASE("A listener rejects what exceeds its backlog") {
  const Side side;
  const Listener listener = side.adapter.listen(0, 1);
  const QueuePair other = side.adapter.create_queue_pair({side.queue});
  const auto first = side.connector.connect(side.pair, listener.address());
  const auto second = side.adapter.create_connector().connect(other, listener.address());
  while (!first.done() && !second.done()) {
    REQUIRE(is_readable(side.adapter.descriptor(), kPatience));
    side.adapter.dispatch();
  }
  const auto& waiting = first.done() ? second : first;
  CHECK(outcome(first.done() ? first : second) == std::errc::connection_refused);
  const Connector taken = finish(listener.next_request());
  finish(taken.accept(side.adapter.create_queue_pair({side.queue})));
  CHECK(!outcome(waiting));
}

TEST_CASE("The end of a connection is noticed, and flushes both sides") {
  Side caller;
  Side callee;
  CHECK(outcome(caller.connector.disconnect()) == std::errc::not_connected);
  caller.pair.receive(1, caller.region.buffer());
  callee.pair.receive(2, callee.region.buffer());
  connect(caller, callee);
  CHECK(outcome(caller.adapter.create_connector().connect(caller.pair, local_address())) ==
        std::errc::already_connected);
  const auto notice = callee.connector.notify_disconnect();
  CHECK(!notice.done());
  SECTION("by disconnect()") {
    finish(caller.connector.disconnect());
  }
  SECTION("by destroying the connector") {
    caller.connector = {};
  }
  finish(notice);
  CHECK(next(caller.queue).error == std::errc::operation_canceled);
  CHECK(next(callee.queue).error == std::errc::operation_canceled);
  CHECK(callee.connector.disconnect().done());
}

}  // namespace ndv::nd::test

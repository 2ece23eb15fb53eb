// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The embedded host's protocol, with lost and repeated messages, on a virtual clock.
#include <random>

#include "tests/cm/station.hpp"
#include "tests/support/catch.hpp"

namespace ndv::cm::sim {
namespace {

using enum EventType;
using State = Connection::State;
using Events = std::vector<EventType>;
using Kinds = std::vector<Kind>;

Kinds kinds_sent(Station& station) {
  Kinds kinds;
  for (const Mad& mad : std::exchange(station.outbox, {})) {
    kinds.push_back(decode(mad)->kind);
  }
  return kinds;
}

void carry(Station& from, Station& to) {
  for (const Mad& mad : std::exchange(from.outbox, {})) {
    to.receive(mad);
  }
}

struct Stations {
  End& request() {
    carry(here, there);
    REQUIRE(there.ends.size() == 1);
    return there.ends.front();
  }

  End& establish() {
    End& server = request();
    server.connection->accept({.qpn = 0x202}, {});
    carry(there, here);
    client.connection->confirm();
    carry(here, there);
    return server;
  }

  // In seconds.
  double run_out(Station& station) {
    const Clock::time_point start = clock;
    while (run_next_timer(clock, station)) {
    }
    return std::chrono::duration<double>(clock - start).count();
  }

  // Each answers at once, as a program would.
  static void respond(Station& station) {
    for (const End& end : station.ends) {
      if (end.connection->state() == State::kReqReceived) {
        end.connection->accept({.qpn = 0x202}, {});
      } else if (end.connection->state() == State::kRepReceived) {
        end.connection->confirm();
      } else if (end.connection->state() == State::kDreqReceived) {
        end.connection->disconnect();
      }
    }
  }

  // Until nothing is left to happen, on a link that loses 10% and repeats 20% of messages.
  void converse(std::mt19937& random) {
    for (bool busy = true; busy;) {
      for (const auto& [from, to] : {std::pair(&here, &there), std::pair(&there, &here)}) {
        for (const Mad& mad : std::exchange(from->outbox, {})) {
          const unsigned fate = random() % 10;
          for (unsigned copies = fate == 0 ? 0 : 1 + fate / 8; copies != 0; --copies) {
            to->receive(mad);
          }
        }
        respond(*to);
      }
      const auto never = Clock::time_point::max();
      const bool here_first = here.exchange.next_deadline().value_or(never) <
                              there.exchange.next_deadline().value_or(never);
      busy = !here.outbox.empty() || !there.outbox.empty() ||
             run_next_timer(clock, here_first ? here : there);
    }
  }

  Clock::time_point clock;
  Station here{clock, 1};
  Station there{clock, 2};
  End& client = here.connect();
};

TEST_CASE_METHOD(Stations, "a request that nobody answers is sent 16 times in 77 seconds") {
  CHECK(static_cast<int>(run_out(here)) == 77);
  CHECK(kinds_sent(here) == Kinds(16, Kind::kReq));
  CHECK(client.events == Events{kUnreachable});
  CHECK(client.last_status == -ETIMEDOUT);
}

TEST_CASE_METHOD(Stations, "a repeated request makes no second id, and buys a slow server time") {
  request();
  run_next_timer(clock, here);
  request();
  carry(there, here);
  CHECK(*here.exchange.next_deadline() - clock > std::chrono::seconds(68));
  CHECK(client.events.empty());
}

TEST_CASE_METHOD(Stations, "a full backlog is silent, so the request comes again") {
  there.admission = Exchange::Admission::kBacklogFull;
  carry(here, there);
  CHECK(there.outbox.empty());
  CHECK(there.exchange.empty());
  there.admission = Exchange::Admission::kAdmitted;
  run_next_timer(clock, here);
  CHECK(request().events == Events{kConnectRequest});
}

TEST_CASE_METHOD(Stations, "a request waits a moment for a listener, and no longer") {
  here.listener_grace = std::chrono::milliseconds(200);
  there.admission = Exchange::Admission::kNoListener;
  SECTION("one appears") {
    carry(here, there);
    carry(there, here);
    there.admission = Exchange::Admission::kAdmitted;
    run_next_timer(clock, here);
    establish();
    CHECK(client.events == Events{kConnectResponse});
  }
  SECTION("none does") {
    do {
      carry(here, there);
      carry(there, here);
    } while (run_next_timer(clock, here));
    CHECK(clock.time_since_epoch() < 2 * here.listener_grace);
    CHECK(client.events == Events{kRejected});
    CHECK(client.last_status == static_cast<int>(Reason::kInvalidServiceId));
  }
}

TEST_CASE_METHOD(Stations, "a lost reply and a lost confirmation are both repeated") {
  const End& server = request();
  respond(there);
  CHECK(kinds_sent(there) == Kinds{Kind::kRep});
  run_next_timer(clock, there);
  carry(there, here);
  respond(here);
  CHECK(kinds_sent(here) == Kinds{Kind::kRtu});
  run_next_timer(clock, there);
  carry(there, here);
  carry(here, there);
  CHECK(client.events == Events{kConnectResponse});
  CHECK(server.events == Events{kConnectRequest, kEstablished});
  CHECK(server.connection->terms().send_psn == client.connection->terms().receive_psn);
  CHECK(client.connection->terms().send_psn == server.connection->terms().receive_psn);
  CHECK_FALSE(there.exchange.next_deadline());
}

TEST_CASE_METHOD(Stations, "a client that gives up early still ends the request") {
  const End& server = request();
  here.close(client);
  carry(here, there);
  CHECK(server.events == Events{kConnectRequest, kRejected});
  CHECK(server.last_status == static_cast<int>(Reason::kTimeout));
}

TEST_CASE_METHOD(Stations, "a disconnection ends though nobody answers") {
  establish();
  client.connection->disconnect();
  run_out(here);
  CHECK(kinds_sent(here) == Kinds(16, Kind::kDreq));
  CHECK(client.events == Events{kConnectResponse, kDisconnected, kTimewaitExit});
}

TEST_CASE_METHOD(Stations, "a side that has forgotten a connection still agrees to end it") {
  there.close(establish());
  there.outbox.clear();
  client.connection->disconnect();
  carry(here, there);
  carry(there, here);
  CHECK(client.events == Events{kConnectResponse, kDisconnected});
  CHECK(client.last_status == 0);
}

TEST_CASE_METHOD(Stations, "disconnections that cross give one event each") {
  const End& server = establish();
  client.connection->disconnect();
  server.connection->disconnect();
  std::mt19937 random(1);
  converse(random);
  CHECK(client.events == Events{kConnectResponse, kDisconnected, kTimewaitExit});
  CHECK(server.events == Events{kConnectRequest, kEstablished, kDisconnected, kTimewaitExit});
}

TEST_CASE_METHOD(Stations, "a request from a QP that is still connected ends the old connection") {
  establish();
  here.connect();
  carry(here, there);
  CHECK(decode(there.outbox.front())->reason == Reason::kStaleConnection);
  CHECK(kinds_sent(there) == Kinds{Kind::kRej, Kind::kDreq});
}

TEST_CASE_METHOD(Stations, "a request that cannot be met is rejected with the reason") {
  Message req = *decode(here.outbox.front());
  Reason reason = Reason::kInvalidGid;
  SECTION("it names a third party") {
    req.local_gid[0] = 9;
  }
  SECTION("its MTU is too large") {
    req.path.mtu = 5;
    reason = Reason::kInvalidMtu;
  }
  SECTION("it is for XRC") {
    req.extended_transport = 1;
    reason = Reason::kInvalidTransport;
  }
  there.receive(encode(req));
  carry(there, here);
  CHECK(client.events == Events{kRejected});
  CHECK(client.last_status == static_cast<int>(reason));
  CHECK(there.exchange.empty());
}

TEST_CASE_METHOD(Stations, "a message from another address does not reach a connection") {
  const End& server = establish();
  client.connection->disconnect();
  there.exchange.receive({kWire, there.route.local, {9}}, here.outbox.front());
  CHECK(server.connection->state() == State::kEstablished);
}

TEST_CASE("on a link that loses and repeats, every event comes once and in order") {
  std::mt19937 random(7);
  for (int round = 0; round < 200; ++round) {
    Stations s;
    s.converse(random);
    s.client.connection->disconnect();
    s.converse(random);
    REQUIRE(s.there.ends.size() == 1);
    REQUIRE(s.client.events == Events{kConnectResponse, kDisconnected, kTimewaitExit});
    REQUIRE(s.there.ends.front().events ==
            Events{kConnectRequest, kEstablished, kDisconnected, kTimewaitExit});
  }
}

}  // namespace
}  // namespace ndv::cm::sim

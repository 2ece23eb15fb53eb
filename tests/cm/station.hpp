// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// An exchange on a virtual clock, whose messages stay in its outbox until somebody carries them.
#pragma once

#include <deque>
#include <list>
#include <vector>

#include "embedded/cm/exchange.hpp"

namespace ndv::cm::sim {

// The owner of one connection.
struct End final : Observer {
  void notify(EventType type, int status, const Message* /*cause*/) override {
    events.push_back(type);
    last_status = status;
  }

  Connection* connection = nullptr;
  std::vector<EventType> events;
  int last_status = 0;
};

class Station final : Exchange::Environment {
 public:
  // Stations 1 and 2 face each other.
  Station(const Clock::time_point& clock, uint8_t number)
      : route{kWire, {number}, {static_cast<uint8_t>(3 - number)}},
        exchange(*this, {number, number, 15}),
        clock_(clock) {}

  End& connect(Kind kind = Kind::kReq, uint32_t qpn = 0x101) {
    End& end = adopt(exchange.open(route));
    end.connection->connect(
        {.kind = kind, .offer = {.qpn = qpn}, .path = {.mtu = 3, .ack_timeout = 17}});
    return end;
  }

  void close(End& end) {
    exchange.close(*end.connection);
    ends.remove_if([&](const End& other) { return &other == &end; });
  }

  void receive(Bytes mad) { exchange.receive(route, mad); }

  const Route route;
  Exchange exchange;
  Exchange::Admission admission = Exchange::Admission::kAdmitted;
  Clock::duration listener_grace{};
  std::deque<Mad> outbox;
  std::list<End> ends;

 private:
  End& adopt(Connection& connection) {
    End& end = ends.emplace_back();
    end.connection = &connection;
    connection.observe(end);
    return end;
  }

  Clock::time_point now() const override { return clock_; }
  Clock::duration wait_for_listener() const override { return listener_grace; }
  uint8_t max_mtu() const override { return 3; }
  void send(const Route& /*route*/, uint8_t /*traffic_class*/, const Mad& mad) override {
    outbox.push_back(mad);
  }
  Exchange::Admission admit(Connection& connection, const Message& /*request*/) override {
    if (admission == Exchange::Admission::kAdmitted) {
      adopt(connection).events.push_back(EventType::kConnectRequest);
    }
    return admission;
  }

  const Clock::time_point& clock_;
};

// Moves the clock to the station's next timer. False if it has none.
inline bool run_next_timer(Clock::time_point& clock, Station& station) {
  const auto deadline = station.exchange.next_deadline();
  if (deadline) {
    clock = std::max(clock, *deadline);
    station.exchange.run_timers();
  }
  return deadline.has_value();
}

}  // namespace ndv::cm::sim

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// CM messages: two exchanges talk, and the input loses, repeats, reorders and changes what they
// say.
#include "embedded/uverbs/refusal.hpp"
#include "tests/cm/station.hpp"
#include "tests/fuzz/targets.hpp"

namespace ndv::fuzz {
namespace {

using cm::sim::End;
using cm::sim::Station;

// A wait for a listener, sixteen tries of one message, and the time-wait.
constexpr std::size_t kMostTimeouts = 18;

void check_parsers(cm::Bytes mad) {
  if (const auto message = cm::decode(mad)) {
    expect(cm::decode(cm::encode(*message)) == message, "a message survives encoding");
    if (const auto header = cm::read_ip_header(*message)) {
      cm::Message request{.kind = cm::Kind::kReq};
      cm::write_ip_header(*header, request);
      expect(cm::read_ip_header(request) == header, "an IP header survives encoding");
    }
  }
}

void deliver_changed(Input& input, const cm::Mad& original, Station& receiver) {
  std::vector<uint8_t> mad(original.begin(), original.end());
  if (input.rarely()) {
    mad.resize(input.below(2 * mad.size()));
    mad.shrink_to_fit();
  }
  input.damage(mad);
  check_parsers(mad);
  cm::Route route = receiver.route;
  route.peer = input.rarely() ? 1 : cm::kWire;
  receiver.exchange.receive(route, mad);
}

void call_on(Input& input, Station& station, End& end) {
  const std::vector<uint8_t> data(input.rarely() ? input.any() : 0);
  switch (input.below(6)) {
    case 0:
      return end.connection->accept({.qpn = input.below(4)}, data);
    case 1:
      return end.connection->confirm();
    case 2:
      return end.connection->disconnect();
    case 3:
      return end.connection->reject(cm::Reason::kConsumer, data);
    case 4:
      return end.connection->assume_established();
    default:
      return station.close(end);
  }
}

void use_station(Input& input, Station& station) {
  if (station.ends.empty() || input.rarely()) {
    const cm::Kind kind = input.rarely() ? cm::Kind::kSidrReq : cm::Kind::kReq;
    station.connect(kind, input.below(4));
    return;
  }
  End& end = *std::next(station.ends.begin(), input.below(station.ends.size()));
  try {
    call_on(input, station, end);
  } catch (const uverbs::Refusal& refusal) {
    expect(refusal.error() == EINVAL || refusal.error() == EISCONN, "a bad call is refused");
  }
}

void wind_up(cm::Clock::time_point& clock, Station& station) {
  for (std::size_t timeouts = 0; run_next_timer(clock, station); ++timeouts) {
    expect(timeouts < kMostTimeouts * station.ends.size(), "every wait ends");
  }
  while (!station.ends.empty()) {
    using enum cm::EventType;
    for (const cm::EventType type :
         {kConnectResponse, kEstablished, kDisconnected, kTimewaitExit, kRejected, kUnreachable}) {
      expect(std::ranges::count(station.ends.front().events, type) <= 1, "no event comes twice");
    }
    station.close(station.ends.front());
  }
  expect(station.exchange.empty(), "closed connections are forgotten");
}

}  // namespace

void messages(Input& input) {
  cm::Clock::time_point clock;
  std::array stations{Station(clock, 1), Station(clock, 2)};
  stations[0].listener_grace = std::chrono::milliseconds(5);
  while (!input.empty()) {
    const std::uint32_t side = input.below(2);
    Station& station = stations[side];
    const std::uint32_t choice = input.below(8);
    if (choice == 0) {
      run_next_timer(clock, station);
    } else if (choice == 1 && input.rarely()) {
      station.exchange.lose_peer(cm::kWire);
    } else if (choice == 1) {
      station.admission = static_cast<cm::Exchange::Admission>(input.below(4));
    } else if (choice < 4 || station.outbox.empty()) {
      use_station(input, station);
    } else if (choice < 6) {
      deliver_changed(input, station.outbox[input.any() % station.outbox.size()],
                      stations[1 - side]);
    } else {
      if (!input.rarely()) {
        stations[1 - side].receive(station.outbox.front());
      }
      station.outbox.pop_front();
    }
  }
  for (Station& station : stations) {
    wind_up(clock, station);
  }
}

}  // namespace ndv::fuzz

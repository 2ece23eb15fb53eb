// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A process's connections: it finds the one that a message is for, and keeps their timers. It has
// no thread, lock, socket or clock of its own.
#pragma once

#include <map>
#include <optional>
#include <random>
#include <set>
#include <tuple>
#include <utility>

#include "embedded/cm/connection.hpp"

namespace ndv::cm {

// What to say to a message that is for no listener or connection.
std::optional<Message> response_to_stray(const Message& message);

class Exchange {
 public:
  enum class Admission { kAdmitted, kNoListener, kBacklogFull, kUnheard, kRefused };

  // None of these may call back.
  class Environment {
   public:
    virtual Clock::time_point now() const = 0;
    virtual uint8_t max_mtu() const = 0;
    // May lose the message.
    virtual void send(const Route& route, uint8_t traffic_class, const Mad& mad) = 0;
    // False if what comes for a connection with that route is lost.
    virtual bool is_open(const Route& /*route*/) const { return true; }
    // The connection has a new state, and so perhaps another farewell.
    virtual void leave_farewell(const Connection& /*connection*/) noexcept {}
    // Whoever admits the connection observes it, and has to close() it.
    virtual Admission admit(Connection& connection, const Message& request) = 0;
    // How long a request that finds no listener is tried again, and where it goes then.
    virtual Clock::duration wait_for_listener() const { return {}; }
    virtual Route reroute(const Route& route, const Message& /*request*/) { return route; }

   protected:
    ~Environment() = default;
  };

  struct Settings {
    uint32_t member_index;
    uint64_t guid;  // also seeds the ids and sequence numbers
    uint8_t ack_delay;
    uint64_t salt = 0;  // keeps the ids apart from those of an earlier object with the same guid
  };

  Exchange(Environment& environment, const Settings& settings);

  const Settings& settings() const { return settings_; }

  Connection& open(const Route& route);
  void close(Connection& connection);

  // Takes any bytes.
  void receive(const Route& route, Bytes mad);
  void lose_peer(PeerId peer);
  void abandon_all();

  std::optional<Clock::time_point> next_deadline() const;
  void run_timers();

  // True if nothing at all is remembered.
  bool empty() const;

 private:
  friend class Connection;

  using RemoteId = std::pair<Route, uint32_t>;
  using RemoteQp = std::tuple<Route, uint64_t, uint32_t>;

  Connection* addressee(const Route& route, const Message& message);
  void receive_request(const Route& route, const Message& request);
  std::optional<Reason> fault_in(const Route& route, const Message& req) const;
  bool refuse_if_stale(const Route& route, const Message& message);
  void respond(const Route& route, const std::optional<Message>& message);
  void discard(Connection& connection);

  uint64_t new_transaction() { return random_(); }
  void send(const Connection& connection, const Mad& mad);
  void start_timer(Connection& connection, Clock::duration delay);
  void stop_timer(const Connection& connection);
  void remember_remote(Connection& connection, bool has_qp);
  void forget_remote(const Connection& connection);

  Environment& environment_;
  const Settings settings_;
  std::mt19937_64 random_;
  uint32_t last_serial_;
  std::map<uint32_t, Connection> connections_;
  std::map<RemoteId, Connection*> by_remote_id_;
  std::map<RemoteQp, Connection*> by_remote_qp_;
  std::set<std::pair<Clock::time_point, uint32_t>> timers_;
};

}  // namespace ndv::cm

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// One end of a connection, or of a datagram service look-up (SIDR), as a state machine.
//
//   active:   Idle -> ReqSent -> RepReceived -> Established
//   passive:  Idle -> ReqReceived -> RepSent -> Established
//   either:   Established -> DreqSent or DreqReceived -> Timewait -> Idle
//
// A state named ...Sent repeats its message until a response comes or the retries run out, and it
// and Timewait are the only states with a timer. A message that the state does not expect changes
// nothing. Bad calls are thrown as uverbs::Refusal.
#pragma once

#include <cerrno>
#include <chrono>
#include <compare>
#include <cstdint>
#include <optional>
#include <tuple>

#include "embedded/cm/message.hpp"
#include "fabric/shape.hpp"

namespace ndv::cm {

class Exchange;

using Clock = std::chrono::steady_clock;

// Another process of the fabric, for as long as it lives.
using PeerId = uint64_t;
inline constexpr PeerId kWire = 0;
// For a request to a node that cannot be reached. Its route is sought again for each try.
inline constexpr PeerId kNobody = UINT64_MAX;

// Where a connection's messages go, and the only place from which it takes any.
struct Route {
  PeerId peer = kWire;
  Gid local{};
  Gid remote{};
  // Each end learns these on the way, so they do not tell routes apart.
  std::optional<fabric::PortId> port{};
  std::optional<fabric::PortId> peer_port{};

  auto key() const { return std::tie(peer, local, remote); }
  std::strong_ordering operator<=>(const Route& other) const { return key() <=> other.key(); }
  bool operator==(const Route& other) const { return key() == other.key(); }
};

// The values of librdmacm's enum rdma_cm_event_type.
enum class EventType : uint32_t {
  kAddressResolved = 0,
  kAddressError = 1,
  kRouteResolved = 2,
  kConnectRequest = 4,
  kConnectResponse = 5,
  kUnreachable = 7,
  kRejected = 8,
  kEstablished = 9,
  kDisconnected = 10,
  kDeviceRemoval = 11,
  kMulticastJoin = 12,
  kAddressChange = 14,
  kTimewaitExit = 15,
  kUser = 18,
  kInternal = 19,
};

class Observer {
 public:
  // `cause` is the message whose contents belong in the event, if any.
  virtual void notify(EventType type, int status, const Message* cause) = 0;

 protected:
  ~Observer() = default;
};

// What has been agreed so far, as this end's QP needs it.
struct Terms {
  Path path;
  uint32_t remote_qpn = 0;
  uint32_t send_psn = 0;
  uint32_t receive_psn = 0;
  uint8_t responder_resources = 0;
  uint8_t initiator_depth = 0;
  uint8_t retry_count = 0;
  uint8_t rnr_retry_count = 0;
};

class Connection {
 public:
  enum class State {
    kIdle,
    kReqSent,
    kReqReceived,
    kRepReceived,
    kRepSent,
    kEstablished,
    kDreqSent,
    kDreqReceived,
    kTimewait,
    kSidrReqSent,
    kSidrReqReceived,
  };

  Connection(Exchange& exchange, uint32_t id, const Route& route, uint32_t psn);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  uint32_t id() const { return id_; }
  State state() const { return state_; }
  const Route& route() const { return route_; }
  const Terms& terms() const { return terms_; }
  uint32_t local_qpn() const { return local_qpn_; }
  void observe(Observer& observer) { observer_ = &observer; }
  void set_port(fabric::PortId port) { route_.port = port; }

  // `request` is a REQ or SIDR_REQ with its service id, private data, offer, transport and path.
  void connect(Message request);
  // Responds to a REQ or a SIDR_REQ.
  void accept(const Offer& offer, Bytes private_data);
  // Responds to a REP.
  void confirm();
  bool can_reject() const;
  void reject(Reason reason, Bytes private_data);
  // Data has arrived ahead of the RTU.
  void assume_established();
  // Starts a disconnection, or agrees to one. Otherwise it does nothing.
  void disconnect();
  // What the other end needs to be told if this one goes away now.
  std::optional<Message> farewell() const;
  // Tells it, and forgets the connection.
  void abandon();

  // Injected faults. The first takes the place of connect().
  void fail_to_connect() { report(EventType::kUnreachable, -ETIMEDOUT); }
  // Neither a disconnection nor the answer to one gets through to this end.
  void ignore_disconnection() { ignores_disconnection_ = true; }

 private:
  friend class Exchange;

  void receive_request(const Message& request);
  void receive(const Message& message);
  void receive_repeated_request();
  void receive_mra(const Message& mra);
  bool waits_for_listener(const Message& rej);
  void receive_rej(const Message& rej);
  void receive_rep(const Message& rep);
  void receive_dreq(const Message& dreq);
  void receive_sidr_rep(const Message& reply);
  void reroute();
  void expire();
  void lose_peer();

  void adopt_offer(const Message& message);
  Message compose(Kind kind, Bytes private_data = {}) const;
  Message compose_rej(Reason reason, Bytes private_data) const;
  Message compose_dreq() const;
  Message compose_sidr_rep(SidrStatus status, const Offer& offer, Bytes private_data) const;
  void send(const Message& message);
  void send_mra(Subject subject);
  void send_sidr_rep(SidrStatus status, const Offer& offer, Bytes private_data);
  void send_and_await(const Message& message, State state);
  void enter(State state);
  void report(EventType type, int status = 0, const Message* cause = nullptr);

  Exchange& exchange_;
  const uint32_t id_;
  Route route_;  // constant once the other end has responded
  Observer* observer_ = nullptr;
  State state_ = State::kIdle;
  bool reported_disconnection_ = false;
  bool ignores_disconnection_ = false;
  Terms terms_;
  uint32_t local_qpn_ = 0;
  uint32_t remote_id_ = 0;
  uint64_t remote_guid_ = 0;
  uint64_t service_id_ = 0;
  uint64_t transaction_ = 0;

  Clock::duration response_time_{};
  uint8_t max_retries_ = 0;
  // The message that awaits a response.
  Mad awaiting_response_{};
  Clock::duration patience_{};
  uint8_t retries_left_ = 0;
  Clock::duration waited_for_listener_{};
  bool lacks_listener_ = false;
  Clock::time_point deadline_;
};

}  // namespace ndv::cm

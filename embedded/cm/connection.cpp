// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/cm/connection.hpp"

#include <algorithm>

#include "embedded/cm/exchange.hpp"
#include "embedded/uverbs/refusal.hpp"

namespace ndv::cm {
namespace {

using uverbs::require;

// Linux's values: about 4 s for a response, and 66 s more once the other side has asked for time.
constexpr uint8_t kResponseTimeout = 20;
constexpr uint8_t kServiceTimeout = 24;
constexpr uint8_t kMaxRetries = 15;
constexpr uint8_t kMaxExponent = 31;

Clock::duration duration_of(uint8_t exponent) {
  return std::chrono::nanoseconds(int64_t{4096} << std::min(exponent, kMaxExponent));
}

// The exponent of the sum of two times, to the nearest power of two.
uint8_t add_times(uint8_t one, uint8_t other) {
  const auto [shorter, longer] = std::minmax(one, other);
  return std::min<int>(longer + (longer - shorter <= 1 ? 1 : 0), kMaxExponent);
}

}  // namespace

Connection::Connection(Exchange& exchange, uint32_t id, const Route& route, uint32_t psn)
    : exchange_(exchange), id_(id), route_(route) {
  terms_.receive_psn = psn;
}

void Connection::connect(Message request) {
  terms_.path = request.path;
  terms_.responder_resources = request.offer.responder_resources;
  terms_.retry_count = request.offer.retry_count;
  local_qpn_ = request.offer.qpn;
  transaction_ = exchange_.new_transaction();
  response_time_ = duration_of(kResponseTimeout) + duration_of(request.path.ack_timeout);
  max_retries_ = kMaxRetries;

  request.transaction = transaction_;
  request.local_id = id_;
  request.guid = exchange_.settings().guid;
  request.offer.psn = terms_.receive_psn;
  request.remote_response_timeout = kResponseTimeout;
  request.local_response_timeout = kResponseTimeout;
  request.max_retries = kMaxRetries;
  request.pkey = kDefaultPkey;
  request.local_gid = route_.local;
  request.remote_gid = route_.remote;
  request.path.ack_timeout = add_times(request.path.ack_timeout, exchange_.settings().ack_delay);
  send_and_await(request, request.kind == Kind::kReq ? State::kReqSent : State::kSidrReqSent);
}

void Connection::accept(const Offer& offer, Bytes private_data) {
  if (state_ == State::kSidrReqReceived) {
    return send_sidr_rep(SidrStatus::kSuccess, offer, private_data);
  }
  require(state_ == State::kReqReceived, EINVAL, "no request awaits a response");
  Message rep = compose(Kind::kRep, private_data);
  rep.guid = exchange_.settings().guid;
  rep.ack_delay = exchange_.settings().ack_delay;
  rep.offer = offer;
  rep.offer.psn = terms_.receive_psn;
  local_qpn_ = offer.qpn;
  terms_.responder_resources = offer.responder_resources;
  terms_.initiator_depth = offer.initiator_depth;
  send_and_await(rep, State::kRepSent);
}

void Connection::confirm() {
  require(state_ == State::kRepReceived, EINVAL, "no reply awaits a response");
  enter(State::kEstablished);
  send(compose(Kind::kRtu));
}

bool Connection::can_reject() const {
  return (state_ >= State::kReqSent && state_ <= State::kRepSent) ||
         state_ == State::kSidrReqReceived;
}

void Connection::reject(Reason reason, Bytes private_data) {
  require(can_reject(), EINVAL, "nothing to reject");
  if (state_ == State::kSidrReqReceived) {
    return send_sidr_rep(SidrStatus::kRejected, {}, private_data);
  }
  const Message rej = compose_rej(reason, private_data);
  enter(state_ == State::kRepSent ? State::kTimewait : State::kIdle);
  send(rej);
}

void Connection::assume_established() {
  require(state_ != State::kEstablished, EISCONN, "the connection is established");
  require(state_ == State::kRepSent, EINVAL, "the connection has not been accepted");
  enter(State::kEstablished);
  report(EventType::kEstablished);
}

void Connection::disconnect() {
  if (state_ == State::kEstablished) {
    send_and_await(compose_dreq(), State::kDreqSent);
  } else if (state_ == State::kDreqReceived) {
    enter(State::kTimewait);
    send(compose(Kind::kDrep));
  }
}

std::optional<Message> Connection::farewell() const {
  switch (state_) {
    case State::kReqSent:
      return compose_rej(Reason::kTimeout, {});
    case State::kReqReceived:
    case State::kRepReceived:
    case State::kRepSent:
      return compose_rej(Reason::kConsumer, {});
    case State::kSidrReqReceived:
      return compose_sidr_rep(SidrStatus::kRejected, {}, {});
    case State::kEstablished:
      return compose_dreq();
    case State::kDreqReceived:
      return compose(Kind::kDrep);
    default:
      return std::nullopt;
  }
}

void Connection::abandon() {
  const auto message = farewell();
  enter(State::kIdle);
  if (message) {
    send(*message);
  }
}

void Connection::receive_request(const Message& request) {
  transaction_ = request.transaction;
  service_id_ = request.service_id;
  response_time_ = duration_of(request.local_response_timeout);
  max_retries_ = request.max_retries;
  terms_.path = request.path;
  terms_.retry_count = request.offer.retry_count;
  adopt_offer(request);
  enter(request.kind == Kind::kReq ? State::kReqReceived : State::kSidrReqReceived);
}

void Connection::receive(const Message& message) {
  if (ignores_disconnection_ && (message.kind == Kind::kDreq || message.kind == Kind::kDrep)) {
    return;
  }
  switch (message.kind) {
    case Kind::kReq:
    case Kind::kSidrReq:
      return receive_repeated_request();
    case Kind::kMra:
      return receive_mra(message);
    case Kind::kRej:
      return receive_rej(message);
    case Kind::kRep:
      return receive_rep(message);
    case Kind::kRtu:
      if (state_ == State::kRepSent) {
        assume_established();
      }
      return;
    case Kind::kDreq:
      return receive_dreq(message);
    case Kind::kDrep:
      if (state_ == State::kDreqSent || state_ == State::kDreqReceived) {
        enter(State::kTimewait);
        report(EventType::kDisconnected);
      }
      return;
    case Kind::kSidrRep:
      return receive_sidr_rep(message);
  }
}

// A lost REP is repeated by its own timer.
void Connection::receive_repeated_request() {
  if (state_ == State::kReqReceived) {
    send_mra(Subject::kReq);
  }
}

// Only the first counts, so that the wait stays bounded.
void Connection::receive_mra(const Message& mra) {
  const bool expected = (state_ == State::kReqSent && mra.subject == Subject::kReq) ||
                        (state_ == State::kRepSent && mra.subject == Subject::kRep);
  if (expected && patience_ == response_time_) {
    patience_ += duration_of(mra.service_timeout);
    exchange_.start_timer(*this, patience_);
  }
}

// Programs such as perftest connect just as their peer begins to listen. On an adapter they win
// that race because resolving an address takes longer than listening does. Here it takes no time.
bool Connection::waits_for_listener(const Message& rej) {
  if (state_ != State::kReqSent || rej.reason != Reason::kInvalidServiceId ||
      waited_for_listener_ >= exchange_.environment_.wait_for_listener()) {
    return false;
  }
  const Clock::duration pause = waited_for_listener_ + std::chrono::milliseconds(2);
  waited_for_listener_ += pause;
  lacks_listener_ = true;
  exchange_.start_timer(*this, pause);
  return true;
}

void Connection::receive_rej(const Message& rej) {
  if (waits_for_listener(rej)) {
    return;
  }
  switch (state_) {
    case State::kReqSent:
    case State::kReqReceived:
    case State::kRepSent:
      enter(rej.reason == Reason::kStaleConnection ? State::kTimewait : State::kIdle);
      break;
    case State::kRepReceived:
    case State::kEstablished:
    case State::kDreqSent:
      enter(State::kTimewait);
      break;
    default:
      return;
  }
  report(EventType::kRejected, static_cast<int>(rej.reason), &rej);
}

void Connection::receive_rep(const Message& rep) {
  if (state_ == State::kEstablished) {
    send(compose(Kind::kRtu));
  } else if (state_ == State::kRepReceived) {
    send_mra(Subject::kRep);
  } else if (state_ == State::kReqSent) {
    adopt_offer(rep);
    terms_.path.ack_timeout = add_times(terms_.path.ack_timeout, rep.ack_delay);
    enter(State::kRepReceived);
    report(EventType::kConnectResponse, 0, &rep);
  }
}

void Connection::receive_dreq(const Message& dreq) {
  if (dreq.remote_qpn != local_qpn_) {
    return;
  }
  transaction_ = dreq.transaction;
  if (state_ == State::kRepSent || state_ == State::kEstablished || state_ == State::kDreqSent) {
    enter(State::kDreqReceived);
    report(EventType::kDisconnected);
  } else if (state_ == State::kTimewait || state_ == State::kIdle) {
    send(compose(Kind::kDrep));
  }
}

void Connection::receive_sidr_rep(const Message& reply) {
  if (state_ == State::kSidrReqSent) {
    enter(State::kIdle);
    const bool found = reply.status == SidrStatus::kSuccess;
    report(found ? EventType::kEstablished : EventType::kUnreachable,
           static_cast<int>(reply.status), &reply);
  }
}

void Connection::reroute() {
  route_ = exchange_.environment_.reroute(route_, decode(awaiting_response_).value_or(Message()));
}

void Connection::expire() {
  if (state_ == State::kTimewait) {
    enter(State::kIdle);
    report(EventType::kTimewaitExit);
  } else if (std::exchange(lacks_listener_, false) && state_ == State::kReqSent) {
    exchange_.start_timer(*this, patience_);
    reroute();
    exchange_.send(*this, awaiting_response_);
  } else if (retries_left_ > 0) {
    --retries_left_;
    exchange_.start_timer(*this, patience_);
    if (route_.peer == kNobody) {
      reroute();
    }
    exchange_.send(*this, awaiting_response_);
  } else if (state_ == State::kDreqSent) {
    enter(State::kTimewait);
    report(EventType::kDisconnected, -ETIMEDOUT);
  } else {
    enter(State::kIdle);
    report(EventType::kUnreachable, -ETIMEDOUT);
  }
}

// Acts on the message that a kernel would have sent for the dead process.
void Connection::lose_peer() {
  switch (state_) {
    case State::kReqReceived:
      return receive({.kind = Kind::kRej, .reason = Reason::kTimeout});
    case State::kEstablished:
      return receive({.kind = Kind::kDreq, .remote_qpn = local_qpn_});
    case State::kDreqSent:
      return receive({.kind = Kind::kDrep});
    case State::kSidrReqSent:
      return receive({.kind = Kind::kSidrRep, .status = SidrStatus::kRejected});
    default:
      return receive({.kind = Kind::kRej, .reason = Reason::kConsumer});
  }
}

void Connection::adopt_offer(const Message& message) {
  remote_id_ = message.local_id;
  remote_guid_ = message.guid;
  terms_.remote_qpn = message.offer.qpn;
  terms_.send_psn = message.offer.psn;
  terms_.responder_resources = message.offer.initiator_depth;
  terms_.initiator_depth = message.offer.responder_resources;
  terms_.rnr_retry_count = message.offer.rnr_retry_count;
  exchange_.remember_remote(*this, message.kind != Kind::kSidrReq);
}

Message Connection::compose(Kind kind, Bytes private_data) const {
  Message message{
      .kind = kind, .transaction = transaction_, .local_id = id_, .remote_id = remote_id_};
  require(message.set_private_data(private_data), EINVAL, "the private data is too long");
  return message;
}

Message Connection::compose_rej(Reason reason, Bytes private_data) const {
  Message rej = compose(Kind::kRej, private_data);
  rej.reason = reason;
  rej.guid = exchange_.settings().guid;
  if (state_ == State::kReqReceived) {
    rej.subject = Subject::kReq;
  } else if (state_ == State::kRepReceived) {
    rej.subject = Subject::kRep;
  } else {
    rej.subject = Subject::kOther;
  }
  return rej;
}

Message Connection::compose_dreq() const {
  Message dreq = compose(Kind::kDreq);
  dreq.transaction = exchange_.new_transaction();
  dreq.remote_qpn = terms_.remote_qpn;
  return dreq;
}

Message Connection::compose_sidr_rep(SidrStatus status, const Offer& offer,
                                     Bytes private_data) const {
  Message reply = compose(Kind::kSidrRep, private_data);
  reply.service_id = service_id_;
  reply.status = status;
  reply.offer = offer;
  return reply;
}

void Connection::send(const Message& message) {
  exchange_.send(*this, encode(message));
}

void Connection::send_mra(Subject subject) {
  Message mra = compose(Kind::kMra);
  mra.subject = subject;
  mra.service_timeout = kServiceTimeout;
  send(mra);
}

void Connection::send_sidr_rep(SidrStatus status, const Offer& offer, Bytes private_data) {
  const Message reply = compose_sidr_rep(status, offer, private_data);
  enter(State::kIdle);
  send(reply);
}

void Connection::send_and_await(const Message& message, State state) {
  enter(state);
  awaiting_response_ = encode(message);
  patience_ = response_time_;
  retries_left_ = max_retries_;
  exchange_.start_timer(*this, patience_);
  exchange_.send(*this, awaiting_response_);
}

void Connection::enter(State state) {
  state_ = state;
  exchange_.environment_.leave_farewell(*this);
  exchange_.stop_timer(*this);
  if (state == State::kIdle || state == State::kTimewait) {
    exchange_.forget_remote(*this);
  }
  if (state == State::kTimewait) {
    exchange_.start_timer(*this, duration_of(terms_.path.ack_timeout));
  }
}

// The end of Timewait is the one event that follows a disconnection, and it follows nothing else.
void Connection::report(EventType type, int status, const Message* cause) {
  if (observer_ != nullptr && reported_disconnection_ == (type == EventType::kTimewaitExit)) {
    reported_disconnection_ |= type == EventType::kDisconnected;
    observer_->notify(type, status, cause);
  }
}

}  // namespace ndv::cm

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/cm/exchange.hpp"

#include "embedded/udp/mad_port.hpp"
#include "embedded/uverbs/refusal.hpp"

namespace ndv::cm {
namespace {

using udp::kMemberShift;

constexpr uint32_t kSerials = (1U << kMemberShift) - 1;  // zero is left out
constexpr uint32_t kPsnMask = 0xffffff;
constexpr uint16_t kFullMember = 0x8000;

Message response_of_kind(Kind kind, const Message& message) {
  return {.kind = kind,
          .transaction = message.transaction,
          .local_id = message.remote_id,
          .remote_id = message.local_id};
}

Message rejection_of(const Message& message, Reason reason) {
  Message rej = response_of_kind(Kind::kRej, message);
  rej.subject = message.kind == Kind::kReq ? Subject::kReq : Subject::kRep;
  rej.reason = reason;
  return rej;
}

template <typename Index>
Connection* find_in(const Index& index, const typename Index::key_type& key) {
  const auto found = index.find(key);
  return found != index.end() ? found->second : nullptr;
}

// Another connection may have taken over the key.
template <typename Index>
void erase_from(Index& index, const typename Index::key_type& key, const Connection& connection) {
  if (find_in(index, key) == &connection) {
    index.erase(key);
  }
}

}  // namespace

std::optional<Message> response_to_stray(const Message& message) {
  if (message.kind == Kind::kReq) {
    return rejection_of(message, Reason::kInvalidServiceId);
  }
  if (message.kind == Kind::kDreq) {
    return response_of_kind(Kind::kDrep, message);
  }
  if (message.kind == Kind::kSidrReq) {
    Message reply = response_of_kind(Kind::kSidrRep, message);
    reply.service_id = message.service_id;
    reply.status = SidrStatus::kUnsupported;
    return reply;
  }
  return std::nullopt;
}

Exchange::Exchange(Environment& environment, const Settings& settings)
    : environment_(environment),
      settings_(settings),
      random_(settings.guid + settings.salt),
      last_serial_(random_() % kSerials) {}

// Ids are used in rotation, so a late message does not find a newer connection.
Connection& Exchange::open(const Route& route) {
  uverbs::require(connections_.size() < kSerials, ENOMEM, "there are too many connections");
  for (;;) {
    last_serial_ = last_serial_ % kSerials + 1;
    const uint32_t id = settings_.member_index << kMemberShift | last_serial_;
    const auto [place, added] =
        connections_.try_emplace(id, *this, id, route, random_() & kPsnMask);
    if (added) {
      return place->second;
    }
  }
}

void Exchange::close(Connection& connection) {
  try {
    connection.abandon();
  } catch (const std::bad_alloc&) {
    // To the other end, this is a lost message.
  }
  discard(connection);
}

void Exchange::receive(const Route& route, Bytes mad) {
  const auto message = decode(mad);
  if (!message) {
    return;
  }
  Connection* connection = addressee(route, *message);
  if (connection == nullptr) {
    return message->is_request() ? receive_request(route, *message)
                                 : respond(route, response_to_stray(*message));
  }
  if (!environment_.is_open(connection->route())) {
    return;
  }
  if (route.peer_port) {
    connection->route_.peer_port = route.peer_port;
  }
  const bool first_reply =
      message->kind == Kind::kRep && connection->state() == Connection::State::kReqSent;
  if (!first_reply || !refuse_if_stale(route, *message)) {
    connection->receive(*message);
  }
}

void Exchange::lose_peer(PeerId peer) {
  for (auto& [id, connection] : connections_) {
    if (connection.route().peer == peer) {
      connection.lose_peer();
    }
  }
}

void Exchange::abandon_all() {
  for (auto& [id, connection] : connections_) {
    connection.abandon();
  }
}

std::optional<Clock::time_point> Exchange::next_deadline() const {
  return timers_.empty() ? std::nullopt : std::optional(timers_.begin()->first);
}

void Exchange::run_timers() {
  const Clock::time_point now = environment_.now();
  while (!timers_.empty() && timers_.begin()->first <= now) {
    connections_.at(timers_.extract(timers_.begin()).value().second).expire();
  }
}

bool Exchange::empty() const {
  return connections_.empty() && by_remote_id_.empty() && by_remote_qp_.empty() && timers_.empty();
}

Connection* Exchange::addressee(const Route& route, const Message& message) {
  // A requester that gives up before the REP has not learnt this end's id.
  if (message.is_request() || (message.kind == Kind::kRej && message.remote_id == 0)) {
    return find_in(by_remote_id_, {route, message.local_id});
  }
  const auto found = connections_.find(message.remote_id);
  if (found == connections_.end() || found->second.route() != route) {
    return nullptr;
  }
  Connection& connection = found->second;
  const bool knows_remote = connection.state() != Connection::State::kReqSent &&
                            connection.state() != Connection::State::kSidrReqSent;
  return !knows_remote || connection.remote_id_ == message.local_id ? &connection : nullptr;
}

void Exchange::receive_request(const Route& route, const Message& request) {
  if (request.kind == Kind::kReq) {
    if (const auto fault = fault_in(route, request)) {
      return respond(route, rejection_of(request, *fault));
    }
    if (refuse_if_stale(route, request)) {
      return;
    }
  }
  Connection& connection = open(route);
  Admission admission{};
  try {
    connection.receive_request(request);
    admission = environment_.admit(connection, request);
  } catch (const std::bad_alloc&) {
    admission = Admission::kBacklogFull;
  }
  switch (admission) {
    case Admission::kAdmitted:
      return;
    case Admission::kNoListener:
      discard(connection);
      return respond(route, response_to_stray(request));
    case Admission::kBacklogFull:
    case Admission::kUnheard:
      // Silence makes the requester try again.
      return discard(connection);
    case Admission::kRefused:
      return close(connection);
  }
}

std::optional<Reason> Exchange::fault_in(const Route& route, const Message& req) const {
  if (req.transport > Transport::kUc || req.extended_transport != 0) {
    return Reason::kInvalidTransport;
  }
  // Otherwise a request could aim this end's QP at a third party.
  if (req.local_gid != route.remote || req.remote_gid != route.local ||
      (req.pkey | kFullMember) != kDefaultPkey) {
    return Reason::kInvalidGid;
  }
  if (req.path.mtu == 0 || req.path.mtu > environment_.max_mtu()) {
    return Reason::kInvalidMtu;
  }
  return std::nullopt;
}

// If the other side offers a QP that is still connected here, it has forgotten that connection.
bool Exchange::refuse_if_stale(const Route& route, const Message& message) {
  Connection* stale = find_in(by_remote_qp_, {route, message.guid, message.offer.qpn});
  if (stale == nullptr) {
    return false;
  }
  respond(route, rejection_of(message, Reason::kStaleConnection));
  stale->disconnect();
  return true;
}

void Exchange::respond(const Route& route, const std::optional<Message>& message) {
  if (message) {
    environment_.send(route, 0, encode(*message));
  }
}

void Exchange::discard(Connection& connection) {
  connection.enter(Connection::State::kIdle);
  connections_.erase(connection.id());
}

void Exchange::send(const Connection& connection, const Mad& mad) {
  environment_.send(connection.route(), connection.terms().path.traffic_class, mad);
}

void Exchange::start_timer(Connection& connection, Clock::duration delay) {
  stop_timer(connection);
  connection.deadline_ = environment_.now() + delay;
  timers_.emplace(connection.deadline_, connection.id());
}

void Exchange::stop_timer(const Connection& connection) {
  timers_.erase({connection.deadline_, connection.id()});
}

void Exchange::remember_remote(Connection& connection, bool has_qp) {
  const Route& route = connection.route();
  by_remote_id_[{route, connection.remote_id_}] = &connection;
  if (has_qp) {
    by_remote_qp_[{route, connection.remote_guid_, connection.terms().remote_qpn}] = &connection;
  }
}

void Exchange::forget_remote(const Connection& connection) {
  const Route& route = connection.route();
  erase_from(by_remote_id_, {route, connection.remote_id_}, connection);
  erase_from(by_remote_qp_, {route, connection.remote_guid_, connection.terms().remote_qpn},
             connection);
}

}  // namespace ndv::cm

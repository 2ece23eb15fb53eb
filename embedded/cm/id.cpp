// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/cm/id.hpp"

#include <rdma/ib_user_ioctl_verbs.h>

#include <algorithm>
#include <cstring>

#include "embedded/cm/manager.hpp"
#include "embedded/uverbs/refusal.hpp"

namespace ndv::cm {
namespace {

using uverbs::require;

constexpr uint32_t kDefaultQkey = 0x01234567;
constexpr uint32_t kMaxBacklog = 1024;
constexpr uint8_t kMaxRetryCount = 7;

Bytes private_data_of(const rdma_ucm_conn_param& param) {
  return {param.private_data, param.private_data_len};
}

}  // namespace

Id::Id(Manager& manager, uint32_t number, Channel& channel, uint16_t port_space, uint8_t qp_type)
    : manager_(manager),
      number_(number),
      channel_(&channel),
      qp_type_(qp_type),
      qkey_(kDefaultQkey) {
  binding_.port_space = port_space;
}

Id::~Id() {
  release();
}

void Id::release() {
  if (connection_ != nullptr) {
    manager_.exchange().close(*std::exchange(connection_, nullptr));
  }
  if (state_ == State::kListening) {
    manager_.announce_listener(binding_.address.port, false);
  }
  if (std::exchange(is_bound_, false)) {
    manager_.ports().release(number_, binding_);
  }
}

bool Id::is_datagram() const {
  return qp_type_ == IB_UVERBS_QPT_UD;
}

Event Id::event_of(EventType type, int status) {
  Event event{this, nullptr, nullptr, {}};
  event.response.uid = user_;
  event.response.id = number_;
  event.response.event = static_cast<uint32_t>(type);
  event.response.status = status;
  return event;
}

// The other side's depths are given as this side has to match them.
void Id::describe(const Message& message, size_t skipped, rdma_ucm_event_resp& response) const {
  const Bytes data = message.private_data().subspan(skipped);
  const Offer& offer = message.offer;
  response.ece = {offer.ece_vendor, offer.ece_options};
  if (is_datagram()) {
    rdma_ucm_ud_param& param = response.param.ud;
    param.private_data_len = std::ranges::copy(data, param.private_data).out - param.private_data;
    if (message.kind == Kind::kSidrRep && message.status == SidrStatus::kSuccess) {
      param.qp_num = offer.qpn;
      param.qkey = offer.qkey;
      param.ah_attr = address_vector(destination_.gid);
    }
    return;
  }
  rdma_ucm_conn_param& param = response.param.conn;
  param.private_data_len = std::ranges::copy(data, param.private_data).out - param.private_data;
  param.qp_num = offer.qpn;
  param.responder_resources = offer.initiator_depth;
  param.initiator_depth = offer.responder_resources;
  param.flow_control = offer.flow_control ? 1 : 0;
  param.retry_count = offer.retry_count;
  param.rnr_retry_count = offer.rnr_retry_count;
  param.srq = offer.srq ? 1 : 0;
}

void Id::notify(EventType type, int status, const Message* cause) {
  if (user_ == 0) {
    return;
  }
  Event event = event_of(type, status);
  if (cause != nullptr) {
    describe(*cause, 0, event.response);
  }
  channel_->post(event);
}

void Id::write_event(EventType type, int status, uint64_t argument) {
  require(type == EventType::kUser || type == EventType::kInternal, EINVAL,
          "a program cannot write an event of that type");
  require(user_ != 0, EINVAL, "the id has no events until it is accepted");
  Event event = event_of(type, status);
  std::memcpy(&event.response.param, &argument, sizeof(argument));
  channel_->post(event);
}

void Id::count_report(const Event& event) {
  ++events_reported_;
  if (event.group_count != nullptr) {
    ++*event.group_count;
  }
  if (event.newcomer != nullptr) {
    event.newcomer->is_known_ = true;
    ++backlog_;
  }
}

Events Id::withdraw_events() {
  return channel_->withdraw([this](const Event& event) { return event.id == this; });
}

void Id::move_to(Channel& channel) {
  Events events = withdraw_events();
  channel_ = &channel;
  for (const Event& event : events) {
    if (event.newcomer != nullptr) {
      event.newcomer->channel_ = &channel;
    }
  }
  channel.adopt(std::move(events));
}

bool Id::is_established() const {
  return user_ != 0 && connection_ != nullptr &&
         connection_->state() == Connection::State::kEstablished;
}

bool Id::upset(fabric::control::Order order) {
  if (is_established() && order == fabric::control::Order::kChangeAddress) {
    notify(EventType::kAddressChange, 0, nullptr);
  } else if (is_established()) {
    connection_->ignore_disconnection();
  }
  return is_established();
}

bool Id::lose_device(unsigned device) {
  if (port_.device != device || !std::exchange(has_device_, false)) {
    return false;
  }
  release();
  state_ = State::kRemoved;
  notify(EventType::kDeviceRemoval, 0, nullptr);
  return true;
}

void Id::listen(uint32_t backlog) {
  if (state_ == State::kIdle) {
    bind(Address::wildcard(AF_INET));
  }
  require(state_ == State::kBound, EINVAL, "the id cannot listen in this state");
  manager_.ports().listen(number_, binding_);
  manager_.announce_listener(binding_.address.port, true);
  backlog_ = backlog != 0 && backlog < kMaxBacklog ? backlog : kMaxBacklog;
  state_ = State::kListening;
}

// Where the choice is open, a request stays on its rail if it can.
std::optional<fabric::PortId> Id::port_for_request(const Route& route,
                                                   const Address& destination) const {
  const Rails& rails = manager_.rails();
  if (const auto named = has_device_ ? port_ : rails.named_by(destination)) {
    return rails.works(*named) ? named : std::nullopt;
  }
  const fabric::PortId same = rails.counterpart(route.peer_port.value_or(fabric::PortId()));
  return rails.works(same) ? same : rails.first_working();
}

// A listener in the InfiniBand port space may have no type, and then takes either kind of request.
Exchange::Admission Id::admit(Connection& connection, const Message& request,
                              const IpHeader& header) {
  const auto named = manager_.rails().named_by(header.destination);
  if ((header.source.family == AF_IB) != (source_.family == AF_IB) ||
      (named && !manager_.rails().is_own(*named))) {
    return Exchange::Admission::kNoListener;
  }
  const auto port = port_for_request(connection.route(), header.destination);
  if (!port) {
    return Exchange::Admission::kUnheard;
  }
  connection.set_port(*port);
  const uint8_t connected =
      request.transport == Transport::kUc ? IB_UVERBS_QPT_UC : IB_UVERBS_QPT_RC;
  const uint8_t wanted = request.kind == Kind::kSidrReq ? uint8_t{IB_UVERBS_QPT_UD} : connected;
  if (qp_type_ != 0 && qp_type_ != wanted) {
    return Exchange::Admission::kRefused;
  }
  if (backlog_ == 0) {
    return Exchange::Admission::kBacklogFull;
  }
  Id& newcomer = manager_.create_id(*channel_, binding_.port_space, wanted);
  Event event = event_of(EventType::kConnectRequest);
  event.newcomer = &newcomer;
  event.response.id = newcomer.number_;
  newcomer.describe(request, header.size(), event.response);
  try {
    channel_->post(event);
  } catch (const std::bad_alloc&) {
    manager_.destroy_id(newcomer);
    throw;
  }
  newcomer.adopt(*this, connection, header);
  --backlog_;
  return Exchange::Admission::kAdmitted;
}

void Id::adopt(const Id& listener, Connection& connection, const IpHeader& header) {
  is_known_ = false;
  state_ = State::kConnecting;
  has_device_ = true;
  port_ = connection.route().port.value();
  source_ = header.destination;
  destination_ = header.source;
  traffic_class_ = listener.traffic_class_;
  connection_ = &connection;
  connection.observe(*this);
}

Connection& Id::connection() const {
  require(connection_ != nullptr, EINVAL, "the id has no connection");
  return *connection_;
}

Offer Id::offer_of(const rdma_ucm_conn_param& param, const rdma_ucm_ece& ece) const {
  return {.qpn = param.qp_num & NDV_QPN_MASK,
          .qkey = is_datagram() ? qkey_ : 0,
          .responder_resources = param.responder_resources,
          .initiator_depth = param.initiator_depth,
          .retry_count = std::min(param.retry_count, kMaxRetryCount),
          .rnr_retry_count = std::min(param.rnr_retry_count, kMaxRetryCount),
          .flow_control = param.flow_control != 0,
          .srq = param.srq != 0,
          .ece_vendor = ece.vendor_id,
          .ece_options = ece.attr_mod};
}

void Id::connect(const rdma_ucm_conn_param& param, const rdma_ucm_ece& ece) {
  require(param.valid != 0, EINVAL, "there are no connection parameters");
  require(state_ == State::kRouteResolved, EINVAL, "the route is not resolved");
  require(qp_type_ >= IB_UVERBS_QPT_RC && qp_type_ <= IB_UVERBS_QPT_UD, EINVAL,
          "the device has no QPs of the id's type");
  const IpHeader header{binding_.port_space, source_, destination_};
  Message request{.kind = is_datagram() ? Kind::kSidrReq : Kind::kReq,
                  .offer = offer_of(param, ece),
                  .transport = qp_type_ == IB_UVERBS_QPT_UC ? Transport::kUc : Transport::kRc,
                  .path = path()};
  require(request.set_private_data(private_data_of(param), header.size()), EINVAL,
          "the private data is too long");
  write_ip_header(header, request);
  require(!is_datagram() || read_ip_header(request), EOPNOTSUPP,
          "a UD id needs an IP header to connect to an AF_IB address");
  connection_ = &manager_.exchange().open(manager_.route_to(source_, destination_, request));
  connection_->observe(*this);
  connection_->set_port(port_);
  state_ = State::kConnecting;
  if (manager_.dooms_connection()) {
    connection_->fail_to_connect();
  } else {
    connection_->connect(request);
  }
}

// librdmacm also calls this, without parameters, to respond to a reply.
void Id::accept(const rdma_ucm_conn_param& param, const rdma_ucm_ece& ece, uint64_t user) {
  if (param.valid == 0) {
    connection().confirm();
    return;
  }
  Connection& request = connection();
  try {
    request.accept(offer_of(param, ece), private_data_of(param));
  } catch (const uverbs::Refusal&) {
    // As in Linux. librdmacm goes on to put the QP in the error state.
    if (request.can_reject()) {
      request.reject(Reason::kConsumer, {});
    }
    throw;
  }
  user_ = user;
}

void Id::reject(Reason reason, Bytes private_data) {
  require(reason == Reason::kConsumer || reason == Reason::kVendorOption, EINVAL,
          "a program cannot give that reason");
  connection().reject(reason, private_data);
}

ib_uverbs_qp_attr Id::qp_attributes(uint32_t qp_state) const {
  require(has_device_, EINVAL, "the id has no device");
  require(qp_state <= NDV_QPS_ERR, EINVAL, "no such QP state");
  ib_uverbs_qp_attr attr{};
  attr.qp_state = qp_state;
  attr.port_num = port_.number;
  attr.qp_attr_mask = NDV_QP_STATE;
  if (connection_ == nullptr || is_datagram()) {
    attr.qp_attr_mask |=
        NDV_QP_PKEY_INDEX | NDV_QP_PORT | (is_datagram() ? NDV_QP_QKEY : NDV_QP_ACCESS);
    attr.qkey = is_datagram() ? qkey_ : 0;
    return attr;
  }

  using enum Connection::State;
  const Connection::State state = connection_->state();
  const Terms& terms = connection_->terms();
  const bool reliable = qp_type_ == IB_UVERBS_QPT_RC;
  require(state >= (qp_state == NDV_QPS_INIT ? kReqSent : kReqReceived) && state <= kEstablished &&
              qp_state >= NDV_QPS_INIT && qp_state <= NDV_QPS_RTS,
          EINVAL, "the connection has no attributes for that state");
  if (qp_state == NDV_QPS_INIT) {
    attr.qp_attr_mask |= NDV_QP_ACCESS | NDV_QP_PKEY_INDEX | NDV_QP_PORT;
    attr.qp_access_flags = NDV_ACCESS_REMOTE_WRITE;
    attr.qp_access_flags |= terms.responder_resources != 0
                                ? NDV_ACCESS_REMOTE_READ | NDV_ACCESS_REMOTE_ATOMIC |
                                      NDV_ACCESS_FLUSH_GLOBAL | NDV_ACCESS_FLUSH_PERSISTENT
                                : 0;
  } else if (qp_state == NDV_QPS_RTR) {
    attr.qp_attr_mask |= NDV_QP_PATH | NDV_QP_PATH_MTU | NDV_QP_DEST_QPN | NDV_QP_RQ_PSN;
    attr.qp_attr_mask |= reliable ? NDV_QP_MAX_DEST_RD_ATOMIC | NDV_QP_MIN_RNR_TIMER : 0;
    attr.ah_attr = address_vector(connection_->route().remote);
    attr.path_mtu = terms.path.mtu;
    attr.dest_qp_num = terms.remote_qpn;
    attr.rq_psn = terms.receive_psn;
    attr.max_dest_rd_atomic = terms.responder_resources;
  } else {
    attr.qp_attr_mask |= NDV_QP_SQ_PSN;
    attr.qp_attr_mask |=
        reliable ? NDV_QP_RETRY_CNT | NDV_QP_RNR_RETRY | NDV_QP_MAX_RD_ATOMIC | NDV_QP_TIMEOUT : 0;
    attr.sq_psn = terms.send_psn;
    attr.retry_cnt = terms.retry_count;
    attr.rnr_retry = terms.rnr_retry_count;
    attr.max_rd_atomic = terms.initiator_depth;
    attr.timeout = ack_timeout_.value_or(terms.path.ack_timeout);
  }
  return attr;
}

}  // namespace ndv::cm

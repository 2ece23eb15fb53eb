// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "nd/endpoint.hpp"

namespace ndv::nd {
inline namespace v0 {
namespace {

using detail::ConnectorState;
using detail::Endpoint;

// `begin` is Endpoint::connect() or Endpoint::accept().
template <typename Begin>
Operation<> start_connecting(const std::shared_ptr<ConnectorState>& connector,
                             const QueuePair& queue_pair, const char* what, Begin begin) {
  const auto& pair = child_of(*connector->adapter, queue_pair);
  Endpoint& endpoint = *connector->endpoint;
  return detail::Handles::operation(connector->scheduler().start(
      connector, endpoint.connected(), what, [&](detail::Pending& pending) {
        const int error = begin(endpoint, *pair);
        if (error == 0) {
          connector->queue_pair = pair;
          pending.on_cancel = [&endpoint] { endpoint.abandon(); };
        }
        return error;
      }));
}

Operation<> await_close(const std::shared_ptr<ConnectorState>& connector, bool disconnect) {
  Endpoint& endpoint = *connector->endpoint;
  return detail::Handles::operation(connector->scheduler().start(
      connector, endpoint.closed(), "cannot wait for the connection to end", [&](detail::Pending&) {
        const int error = disconnect ? endpoint.disconnect() : 0;
        if (endpoint.is_closed()) {
          connector->scheduler().finish_all(endpoint.closed(), 0);
        }
        return error;
      }));
}

template <typename Question>
auto ask(const Connector& connector, Question question) {
  const ConnectorState& state = *state_of(connector);
  const auto guard = state.scheduler().lock();
  return question(*state.endpoint);
}

Address address_of(const Connector& connector, sockaddr* (*end)(rdma_cm_id*)) {
  return ask(connector, [end](const Endpoint& endpoint) {
    if (endpoint.id() == nullptr || end(endpoint.id())->sa_family == AF_UNSPEC) {
      detail::fail(ENOTCONN, "the connector has no addresses");
    }
    return Address(end(endpoint.id()));
  });
}

}  // namespace

ConnectorState::~ConnectorState() {
  const auto guard = scheduler().lock();
  endpoint.reset();
}

Connector Adapter::create_connector() const {
  auto connector = std::make_shared<ConnectorState>(state_of(*this));
  connector->endpoint = std::make_unique<Endpoint>(*connector->adapter);
  return detail::Handles::wrap<Connector>(std::move(connector));
}

Operation<> Connector::connect(const QueuePair& queue_pair, const Address& peer,
                               const ConnectOptions& options) const {
  return start_connecting(
      state_of(*this), queue_pair, "cannot connect",
      [&](Endpoint& endpoint, auto& pair) { return endpoint.connect(pair, peer, options); });
}

Operation<> Connector::accept(const QueuePair& queue_pair, const ConnectOptions& options) const {
  return start_connecting(
      state_of(*this), queue_pair, "cannot accept",
      [&](Endpoint& endpoint, auto& pair) { return endpoint.accept(pair, options); });
}

void Connector::reject(std::span<const std::byte> private_data) const {
  detail::check(ask(*this, [&](Endpoint& endpoint) { return endpoint.reject(private_data); }),
                "cannot reject");
}

Operation<> Connector::disconnect() const {
  return await_close(state_of(*this), true);
}

Operation<> Connector::notify_disconnect() const {
  return await_close(state_of(*this), false);
}

std::vector<std::byte> Connector::private_data() const {
  return ask(*this, [](const Endpoint& endpoint) { return endpoint.peer_data(); });
}

ReadLimits Connector::read_limits() const {
  return ask(*this, [](const Endpoint& endpoint) { return endpoint.read_limits(); });
}

Address Connector::local_address() const {
  return address_of(*this, rdma_get_local_addr);
}

Address Connector::peer_address() const {
  return address_of(*this, rdma_get_peer_addr);
}

rdma_cm_id* Connector::native() const {
  return ask(*this, [](const Endpoint& endpoint) { return endpoint.id(); });
}

}  // namespace v0
}  // namespace ndv::nd

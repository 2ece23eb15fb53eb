// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "nd/endpoint.hpp"

namespace ndv::nd {
inline namespace v0 {

struct detail::ListenerState final : Child, CmHandler {
  using Child::Child;

  ~ListenerState() {
    const auto guard = scheduler().lock();
    requests.clear();
    id.reset();
  }

  void handle(CmEvent event) override {
    if (event.type != RDMA_CM_EVENT_CONNECT_REQUEST) {
      return;
    }
    requests.push_back(std::make_unique<Endpoint>(*adapter, std::move(event)));
    hand_out();
    if (requests.size() > backlog) {
      requests.pop_back();  // which rejects it
    }
  }

  void hand_out() {
    while (!requests.empty()) {
      Pending* taker = scheduler().oldest(requested);
      if (taker == nullptr) {
        return;
      }
      taker->connector->endpoint = std::move(requests.front());
      requests.pop_front();
      scheduler().finish(*taker, 0);
    }
  }

  CmId id;
  uint32_t backlog = 0;
  std::deque<std::unique_ptr<Endpoint>> requests;
  Topic requested;
};

Listener Adapter::listen(uint16_t port, uint32_t backlog) const {
  if (backlog == 0) {
    detail::fail(EINVAL, "a listener needs a backlog of at least 1");
  }
  const auto listener = std::make_shared<detail::ListenerState>(state_of(*this));
  listener->backlog = backlog;
  const Address local = address().with_port(port);
  const std::string what = "cannot listen on " + local.host() + " port " + std::to_string(port);

  const auto guard = listener->scheduler().lock();
  listener->id = listener->adapter->pump.create_id(*listener);
  // The connection manager drops what exceeds its own backlog, and the caller then waits for a
  // retry. So that one stays at the system's default, and handle() enforces the real one.
  if (!listener->id ||
      rdma_bind_addr(listener->id.get(), const_cast<sockaddr*>(local.native())) != 0 ||
      rdma_listen(listener->id.get(), 0) != 0) {
    detail::fail(detail::last_error(), what);
  }
  return detail::Handles::wrap<Listener>(listener);
}

Address Listener::address() const {
  return Address(rdma_get_local_addr(native()));
}

Operation<Connector> Listener::next_request() const {
  const auto& listener = state_of(*this);
  const auto connector = std::make_shared<detail::ConnectorState>(listener->adapter);
  const auto take = [&](detail::Pending& pending) {
    pending.connector = connector;
    listener->hand_out();
    return 0;
  };
  return detail::Handles::operation<Connector>(
      listener->scheduler().start(listener, listener->requested, "cannot wait for a caller", take),
      connector);
}

rdma_cm_id* Listener::native() const {
  return state_of(*this)->id.get();
}

}  // namespace v0
}  // namespace ndv::nd

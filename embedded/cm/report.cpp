// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What the connection manager tells `rdma resource` of its ids.
#include "embedded/cm/manager.hpp"

namespace ndv::cm {

// Linux lists the ids that have a device, and a listener on any address under every device.
void Id::add_to(fabric::control::Report& report, uint32_t member) const {
  // Linux's enum rdma_cm_state, which is in no public header.
  const std::map<State, uint32_t> listed_states{{State::kAddressResolved, 2},
                                                {State::kRouteResolved, 4},
                                                {State::kConnecting, 5},
                                                {State::kBound, 7},
                                                {State::kListening, 8}};
  const auto state = listed_states.find(state_);
  if (state == listed_states.end() || !(has_device_ || state_ == State::kListening)) {
    return;
  }
  fabric::control::CmIdRecord& record = report.cm_ids.emplace_back();
  record.number = fabric::control::resource_number(member, number_);
  record.port_space = binding_.port_space;
  record.qp_type = qp_type_;
  record.state = state->second;
  record.device = port_.device;
  record.port = has_device_ ? port_.number : 0;
  record.is_established = is_established() ? 1 : 0;
  record.qp = connection_ != nullptr ? connection_->local_qpn() : 0;
  source_.store(&record.source);
  destination_.store(&record.destination);
}

void Manager::add_to(uverbs::Report& report) {
  const std::lock_guard guard(*this);
  for (const auto& [number, id] : ids_) {
    id.add_to(report, member_index());
  }
}

}  // namespace ndv::cm

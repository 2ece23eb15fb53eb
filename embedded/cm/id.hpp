// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// An rdma_cm id, with the behaviour that the kernel gives one on a RoCE port.
//
//   Idle -> Bound -> Listening
//   Idle -> Bound -> AddressResolved -> RouteResolved -> Connecting
//
// An id that a listener makes starts at Connecting, and stays there once connected. The manager's
// lock guards all of it, and bad calls are thrown as uverbs::Refusal.
#pragma once

#include <map>

#include "embedded/cm/channel.hpp"
#include "embedded/cm/exchange.hpp"
#include "embedded/cm/ports.hpp"
#include "fabric/control.hpp"

namespace ndv::cm {

class Manager;

inline constexpr uint8_t kHopLimit = 64;

class Id final : Observer {
 public:
  Id(Manager& manager, uint32_t number, Channel& channel, uint16_t port_space, uint8_t qp_type);
  ~Id();
  Id(const Id&) = delete;
  Id& operator=(const Id&) = delete;

  uint32_t number() const { return number_; }
  Channel& channel() const { return *channel_; }
  void set_user(uint64_t user) { user_ = user; }
  // False until the program has read the request that made it.
  bool is_known() const { return is_known_; }
  void add_to(fabric::control::Report& report, uint32_t member) const;

  // Events.

  uint32_t events_reported() const { return events_reported_; }
  void count_report(const Event& event);
  void write_event(EventType type, int status, uint64_t argument);
  Events withdraw_events();
  void move_to(Channel& channel);
  // Returns whether it had that one.
  bool lose_device(unsigned device);
  // Carries out an order of `ndv fault cm-event`. False unless it is connected.
  bool upset(fabric::control::Order order);

  // id_addressing.cpp

  void set_option(uint32_t name, Bytes value);
  void bind(const Address& address);
  void resolve_address(const Address& source, Address destination);
  void resolve_route();
  // In its place, with an array of ibv_path_data.
  void set_path(Bytes records);
  rdma_ucm_query_route_resp route() const;
  const Address& source() const { return source_; }
  const Address& destination() const { return destination_; }
  uint16_t port_space() const { return binding_.port_space; }
  // Both return the group's number, or its count of reported events.
  uint32_t join(const Address& group, uint64_t user);
  uint32_t leave(uint32_t group);
  bool has_group(uint32_t group) const { return groups_.contains(group); }

  // Connections.

  void listen(uint32_t backlog);
  Exchange::Admission admit(Connection& connection, const Message& request, const IpHeader& header);
  void connect(const rdma_ucm_conn_param& param, const rdma_ucm_ece& ece);
  void accept(const rdma_ucm_conn_param& param, const rdma_ucm_ece& ece, uint64_t user);
  void reject(Reason reason, Bytes private_data);
  void disconnect() { connection().disconnect(); }
  void assume_established() { connection().assume_established(); }
  ib_uverbs_qp_attr qp_attributes(uint32_t qp_state) const;

 private:
  enum class State {
    kIdle,
    kBound,
    kListening,
    kAddressResolved,
    kRouteResolved,
    kConnecting,
    kRemoved
  };

  void notify(EventType type, int status, const Message* cause) override;
  Event event_of(EventType type, int status = 0);
  void describe(const Message& message, size_t skipped, rdma_ucm_event_resp& response) const;
  void adopt(const Id& listener, Connection& connection, const IpHeader& header);
  Connection& connection() const;
  Offer offer_of(const rdma_ucm_conn_param& param, const rdma_ucm_ece& ece) const;
  bool is_datagram() const;
  bool is_established() const;
  std::optional<fabric::PortId> port_for_request(const Route& route,
                                                 const Address& destination) const;
  void release();

  void check_ip_address(const Address& address) const;
  void complete_gid_address(Binding& binding) const;
  bool is_shown_as_gid(const Gid& gid) const;
  std::optional<fabric::PortId> port_with(const Address& address) const;
  std::optional<fabric::PortId> port_towards_destination() const;
  fabric::PortId peer_port() const;
  int choose_source();
  int choose_gids();
  Path path() const;
  ib_uverbs_ah_attr address_vector(const Gid& destination) const;

  Manager& manager_;
  const uint32_t number_;
  Channel* channel_;
  uint8_t qp_type_;
  uint64_t user_ = 0;  // no event is made while it is 0
  bool is_known_ = true;
  uint32_t events_reported_ = 0;

  State state_ = State::kIdle;
  Binding binding_;
  bool is_bound_ = false;
  bool has_device_ = false;
  fabric::PortId port_;  // of that device
  Address source_;
  Address destination_;
  uint32_t backlog_ = 0;  // how many more requests may wait unread
  Connection* connection_ = nullptr;
  std::map<uint32_t, uint32_t> groups_;  // the count of reported events, by number

  std::optional<bool> family_only_;
  uint8_t traffic_class_ = 0;
  std::optional<uint8_t> ack_timeout_;
  std::optional<Path> given_path_;
  uint32_t qkey_;
};

}  // namespace ndv::cm

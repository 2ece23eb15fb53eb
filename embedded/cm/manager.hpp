// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A process's connection manager, which exists while it has an rdma_cm descriptor. It carries the
// messages of its ids: by mailbox within the fabric, and by QP1 to other hosts.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "embedded/cm/exchange.hpp"
#include "embedded/cm/id.hpp"
#include "embedded/cm/mailbox.hpp"
#include "embedded/cm/rails.hpp"

namespace ndv::cm {

// Every call but the static ones needs the lock.
class Manager final : Exchange::Environment, Mailbox::Recipient, uverbs::DeviceUser {
 public:
  // A share in the manager.
  class Share {
   public:
    explicit Share(uverbs::ShareDevice share_device);
    ~Share();
    Share(const Share&) = delete;
    Share& operator=(const Share&) = delete;

    Manager& operator*() const { return *manager_; }
    Manager* operator->() const { return manager_; }

   private:
    Manager* manager_;
  };

  static void before_fork();
  static void after_fork_in_parent();
  static void after_fork_in_child();

  void lock() { mutex_.lock(); }
  // Also sets the alarm for whatever timers were started meanwhile.
  void unlock();

  Id& create_id(Channel& channel, uint16_t port_space, uint8_t qp_type);
  // ENOENT if there is none, and EINVAL if it is another channel's.
  Id& find_id(uint32_t number, const Channel& channel);
  // Returns how many of its events were reported.
  uint32_t destroy_id(Id& id);
  void destroy_ids_of(const Channel& channel);
  uint32_t new_number();
  Id* owner_of_group(uint32_t number, const Channel& channel);

  // For the ids.
  const uverbs::Device& device() const { return *device_; }
  const Rails& rails() const { return rails_; }
  bool dooms_connection() { return device_->dooms_connection(); }
  Ports& ports() { return ports_; }
  Exchange& exchange() { return exchange_; }
  uint8_t max_mtu() const override;
  bool is_on_wire(const Address& address) const;
  Route route_to(const Address& source, const Address& destination, const Message& request);
  void announce_listener(uint16_t port, bool listening);

 private:
  explicit Manager(uverbs::DeviceShare device);
  ~Manager();

  Clock::time_point now() const override { return Clock::now(); }
  void send(const Route& route, uint8_t traffic_class, const Mad& mad) override;
  bool is_open(const Route& route) const override;
  void leave_farewell(const Connection& connection) noexcept override;
  Exchange::Admission admit(Connection& connection, const Message& request) override;
  Clock::duration wait_for_listener() const override;
  Route reroute(const Route& route, const Message& request) override;
  void receive(const Route& route, Bytes mad) override;
  void lose_peer(PeerId peer) override;
  void catch_up() override { device_->catch_up(); }
  void follow_lanes() override { mailbox_.follow_lanes(); }
  unsigned remove(unsigned device) override;
  unsigned upset_connection(const fabric::control::Request& request) override;
  void add_to(uverbs::Report& report) override;

  uint32_t member_index() const { return device_->membership().self().index; }
  udp::MadPort* wire() const { return device_->mad_port(); }
  void receive_from_wire(const ndv_path& path, udp::Mad mad) noexcept;
  bool is_cut_off(const Address& destination);
  PeerId peer_for(const Message& request);
  bool pass_on(const Letter& letter);

  const uverbs::DeviceShare device_;
  const Rails rails_{*device_};
  std::mutex mutex_;
  Ports ports_;
  Mailbox mailbox_;
  Exchange exchange_;
  fabric::Descriptor alarm_;
  std::optional<Clock::time_point> alarm_time_;
  uint32_t last_number_ = 0;
  std::map<uint32_t, Id> ids_;
  std::optional<host::ControlThread::Duty> mail_duty_;
  std::optional<host::ControlThread::Duty> alarm_duty_;
};

}  // namespace ndv::cm

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The one owner of all that a process has while any of its devices is open.
#pragma once

#include <optional>
#include <set>

#include "embedded/host/run_settings.hpp"
#include "embedded/process/data_path.hpp"
#include "embedded/sysfs/network.hpp"
#include "embedded/uverbs/device.hpp"
#include "fabric/witness.hpp"

namespace ndv {

class ProcessDevice final : uverbs::Device {
 public:
  // The first share joins the fabric of the run, and the last leaves it.
  static uverbs::DeviceShare share();

  static void before_fork();
  static void after_fork_in_parent();
  static void after_fork_in_child();
  static void at_exit();

  ProcessDevice(const ProcessDevice&) = delete;
  ProcessDevice& operator=(const ProcessDevice&) = delete;

 private:
  ProcessDevice();
  ~ProcessDevice();
  static void give_back(uverbs::Device* share);

  const fabric::Shape& shape() const override { return shape_; }
  const fabric::Membership& membership() const override { return data_path_.membership(); }
  std::shared_ptr<const fabric::GidTable> gids() const override { return network_.gids(); }
  bool is_in_fabric(const fabric::Gid& address) const override {
    return network_.is_in_fabric(address);
  }
  bool is_up(fabric::PortId port) const override { return (down_ports_ & port.bit()) == 0; }
  bool is_plugged(unsigned device) const override { return (unplugged_ >> device & 1) == 0; }
  bool dooms_connection() override;
  host::Lanes& lanes() override { return data_path_.lanes(); }
  unsigned active_mtu() const override;
  u64 counter(ndv_counter which) const override;
  host::Observer* observer() override { return data_path_.observer(); }
  host::Quota::Share count_qp() override;
  host::Quota::Share count_as_locked(host::AddressRange bytes) override;
  void add_user(uverbs::DeviceUser& user) override;
  void remove_user(uverbs::DeviceUser& user) override;
  host::ControlThread& control_thread() override { return control_thread_; }
  host::PeerWatch& peer_watch() override { return data_path_.peer_watch(); }
  host::Persistence& persistence() override { return data_path_.persistence(); }
  std::shared_ptr<ndv_context> create_context(uverbs::IoPages& pages,
                                              const ndv_context_request& request,
                                              ndv_context_response& response) override;
  bool prepare_path(const ndv_path& path, u32 qpn) noexcept override {
    return data_path_.prepare_path(path, qpn);
  }
  void qp_was_reset(u32 qpn) noexcept override { data_path_.streams().forget(qpn); }
  void collect() noexcept override { data_path_.collect(); }
  void catch_up() override { data_path_.catch_up(); }
  udp::MadPort* mad_port() const override { return data_path_.mad_port(); }
  udp::Farewells* farewells() const override { return data_path_.farewells(); }
  void capture_mad(const ndv_path& path, udp::Mad mad) const override {
    data_path_.capture_mad(path, mad);
  }

  DataPathServices services();
  int lock_memory(u64 bytes) noexcept;
  void follow_conditions(bool gids_changed);
  void report_to_witness() noexcept;

  // What `ndv` asks for, in control_requests.cpp.
  void admit_caller();
  void hear(const fabric::Descriptor& caller);
  fabric::control::Reply describe_process();

  const fabric::Shape shape_ = host::placed_shape();
  const fabric::Directory directory_ = host::run_settings().open_fabric();
  const uint64_t witnessed_run_ = fabric::witnessed_run();
  sysfs::Network network_{directory_, shape_};
  host::Quota qps_{host::device_limits().max_qp};
  host::Quota locked_memory_{host::device_limits().memlock};
  std::atomic<bool> has_named_memlock_ = false;
  DataPath data_path_{directory_, shape_, host::run_settings().trial, services()};
  const fabric::Descriptor control_ = data_path_.membership().listen(fabric::Service::kControl);
  std::atomic<u32> down_ports_ = 0;
  std::atomic<u32> unplugged_ = 0;
  std::atomic<bool> dooms_connections_ = false;

  // Under the control thread's lock.
  std::set<uverbs::DeviceUser*> users_;

  host::ControlThread control_thread_;
  std::optional<host::ControlThread::Duty> control_duty_;
  std::optional<host::ControlThread::Duty> network_duty_;
};

}  // namespace ndv

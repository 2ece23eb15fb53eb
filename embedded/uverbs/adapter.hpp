// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// All that a process has while any of its devices is open.
#pragma once

#include <optional>
#include <set>

#include "embedded/host/control_thread.hpp"
#include "embedded/process/data_path.hpp"
#include "embedded/uverbs/network.hpp"
#include "fabric/control.hpp"

namespace ndv::uverbs {

struct Report {
  std::vector<fabric::control::QpRecord> qps;
  std::vector<fabric::control::RegionRecord> regions;
};

// A context or the connection manager. The control thread makes these calls. They return how many
// objects they have affected.
class AdapterUser {
 public:
  enum class PortChange { kUp, kDown, kGids };

  virtual void follow(fabric::PortId /*port*/, PortChange /*change*/) {}
  virtual unsigned remove(unsigned device) = 0;
  virtual unsigned break_qp(u32 /*number*/) { return 0; }
  virtual void add_to(Report& /*report*/) {}

 protected:
  ~AdapterUser() = default;
};

class Adapter {
 public:
  // Joins the fabric that the environment names. Throws std::system_error.
  Adapter();
  ~Adapter();
  Adapter(const Adapter&) = delete;
  Adapter& operator=(const Adapter&) = delete;

  const fabric::Shape& shape() const { return shape_; }
  const Network& network() const { return network_; }
  Device& device() { return device_; }
  host::ControlThread& control_thread() { return control_thread_; }
  bool is_up(fabric::PortId port) const { return (down_ports_ & port.bit()) == 0; }

  // These wait for the control thread, so the caller must hold no lock that the user's calls take.
  void add_user(AdapterUser& user);
  void remove_user(AdapterUser& user);

 private:
  DeviceServices services();
  void follow_conditions(bool gids_changed);
  void admit_caller();
  void hear(const fabric::Descriptor& caller);
  fabric::control::Reply describe_process();
  fabric::Counters counters_not_handed_in();
  void hand_in_counters();

  const fabric::Shape shape_ = fabric::Shape::from_environment();
  const fabric::Directory directory_{fabric::default_path()};
  Network network_{directory_, shape_};
  Device device_{directory_, shape_, services()};
  const fabric::Descriptor control_ = device_.membership().listen(fabric::Service::kControl);
  std::atomic<u32> down_ports_ = 0;

  // Under the control thread's lock.
  std::set<AdapterUser*> users_;
  fabric::Counters handed_in_{};

  host::ControlThread control_thread_;
  std::optional<host::ControlThread::Duty> control_duty_;
  std::optional<host::ControlThread::Duty> network_duty_;
};

}  // namespace ndv::uverbs

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The process's device, as the commands and the connection manager see it. It serves every device
// and port of the process's shape.
#pragma once

#include <memory>

#include "embedded/host/control_thread.hpp"
#include "embedded/host/lanes.hpp"
#include "embedded/host/observer.hpp"
#include "embedded/host/persistence.hpp"
#include "embedded/host/quota.hpp"
#include "embedded/udp/farewells.hpp"
#include "engine/engine.h"
#include "fabric/control.hpp"
#include "fabric/gid_table.hpp"
#include "fabric/membership.hpp"
#include "fabric/nodes.hpp"

namespace ndv::uverbs {

class IoPages;

using fabric::control::Report;

// A context or the connection manager. The control thread makes these calls. They return how many
// objects they have affected.
class DeviceUser {
 public:
  enum class PortChange { kUp, kDown, kGids };

  virtual void follow(fabric::PortId /*port*/, PortChange /*change*/) {}
  virtual void follow_lanes() {}
  virtual unsigned remove(unsigned device) = 0;
  virtual unsigned break_qp(u32 /*number*/) { return 0; }
  // The order is one that concerns an id of rdma_cm.
  virtual unsigned upset_connection(const fabric::control::Request& /*request*/) { return 0; }
  virtual void add_to(Report& /*report*/) {}

 protected:
  ~DeviceUser() = default;
};

class Device {
 public:
  virtual const fabric::Shape& shape() const = 0;
  virtual const fabric::Membership& membership() const = 0;
  virtual std::shared_ptr<const fabric::GidTable> gids() const = 0;
  // Whether another process of the fabric has the address, which may be in another namespace.
  virtual bool is_in_fabric(const fabric::Gid& address) const = 0;
  // Whether its node exists, and would have it with this process's shape.
  bool knows(fabric::PortId port) const {
    return shape().has(port) && (port.node == shape().node_number ||
                                 !name_of_node(membership().directory(), port.node).empty());
  }
  virtual bool is_up(fabric::PortId port) const = 0;
  virtual bool is_plugged(unsigned device) const = 0;
  // Whether `ndv fault` wants this attempt to connect to fail.
  virtual bool dooms_connection() = 0;
  virtual host::Lanes& lanes() = 0;
  virtual host::Persistence& persistence() = 0;
  // In bytes.
  virtual unsigned active_mtu() const = 0;
  virtual u64 counter(ndv_counter which) const = 0;

  // Null outside strict mode.
  virtual host::Observer* observer() = 0;
  // Both throw Refusal at a limit that the run has set.
  virtual host::Quota::Share count_qp() = 0;
  virtual host::Quota::Share count_as_locked(host::AddressRange bytes) = 0;

  // These wait for the control thread, so the caller must hold no lock that the user's calls take.
  virtual void add_user(DeviceUser& user) = 0;
  virtual void remove_user(DeviceUser& user) = 0;
  virtual host::ControlThread& control_thread() = 0;
  virtual host::PeerWatch& peer_watch() = 0;

  // A context of the engine, which `pages` must outlive. The owner of each CQ, QP and SRQ in it
  // must be an EventObject. Throws Refusal.
  virtual std::shared_ptr<ndv_context> create_context(IoPages& pages,
                                                      const ndv_context_request& request,
                                                      ndv_context_response& response) = 0;
  // Makes the link to QP `qpn`, so that the first post does not have to. False if the path stays in
  // the fabric, and no QP there can have that number.
  virtual bool prepare_path(const ndv_path& path, u32 qpn) noexcept = 0;
  virtual void qp_was_reset(u32 qpn) noexcept = 0;
  // Takes the acknowledgements that have come.
  virtual void collect() noexcept = 0;
  // Handles the frames that other processes have sent so far.
  virtual void catch_up() = 0;

  // Null without a netdev.
  virtual udp::MadPort* mad_port() const = 0;
  virtual udp::Farewells* farewells() const = 0;
  // Adds a management datagram to the capture, if there is one.
  virtual void capture_mad(const ndv_path& path, udp::Mad mad) const = 0;

 protected:
  ~Device() = default;
};

// The device stays in its fabric for as long as anything holds a share in it.
using DeviceShare = std::unique_ptr<Device, void (*)(Device*)>;
// Joins the fabric if there is no share yet. Throws std::system_error.
using ShareDevice = DeviceShare (*)();

}  // namespace ndv::uverbs

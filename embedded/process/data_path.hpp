// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The data path of a process's device: an engine, its links, and what keeps them moving.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "abi/direct.h"
#include "embedded/host/capture.hpp"
#include "embedded/host/faults.hpp"
#include "embedded/host/persistence.hpp"
#include "embedded/shm/fabric_link.hpp"
#include "embedded/strict/inspector.hpp"
#include "embedded/udp/farewells.hpp"
#include "embedded/udp/wire.hpp"
#include "engine/engine.h"
#include "engine/link.h"
#include "fabric/ledger.hpp"
#include "fabric/membership.hpp"
#include "fabric/roster.hpp"
#include "fabric/shape.hpp"
#include "fabric/trial.hpp"

namespace ndv {

// What the device leaves to its creator. engine/host.h says how the first six are called.
struct DataPathServices {
  void (*event)(void* owner, ndv_event event);
  void (*completion_event)(void* cq_owner);
  int (*pin)(void* context_owner, u64 address, u32 length, ndv_pin* pin);
  void (*unpin)(void* context_owner, ndv_pin* pin);
  int (*create_io_page)(void* context_owner, u64 mmap_offset, ndv_pin* page);
  void (*destroy_io_page)(void* context_owner, ndv_pin* page);
  // These are called with engine locks held, from any thread.
  unsigned (*device_of)(void* qp_owner);
  std::function<bool(const fabric::Gid& gid)> is_local_address;
  std::function<bool(const fabric::Gid& gid)> is_in_fabric;  // in another network namespace
};

class DataPath {
 public:
  // Joins the fabric and starts its threads. Throws std::system_error.
  DataPath(const fabric::Directory& directory, const fabric::Shape& shape,
           const fabric::Trial& trial, DataPathServices services);
  // Only once the engine's contexts are gone. A process may also exit without it.
  ~DataPath();
  DataPath(const DataPath&) = delete;
  DataPath& operator=(const DataPath&) = delete;

  ndv_device* engine() const { return engine_.get(); }
  const fabric::Membership& membership() const { return membership_; }
  host::PeerWatch& peer_watch() { return peer_watch_; }
  host::Persistence& persistence() { return persistence_; }
  // Null outside strict mode.
  host::Observer* observer() const { return inspector_.get(); }
  // Null without a netdev.
  udp::MadPort* mad_port() const { return wire_.get(); }
  udp::Farewells* farewells() const { return farewells_.get(); }

  const host::Streams& streams() const { return streams_; }
  host::Lanes& lanes() { return lanes_; }
  void set_faults(const fabric::Conditions& conditions, const fabric::StandingFaults& standing);
  // Handles the frames that other processes have sent so far.
  void catch_up();
  void at_exit() noexcept;
  // Makes the link to QP `qpn` ahead of the first post. The result is as for uverbs::Device.
  bool prepare_path(const ndv_path& path, u32 qpn) noexcept;
  // Takes the acknowledgements that have come.
  void collect() noexcept { progress_.collect(); }
  // Adds a management datagram to the capture, if there is one.
  void capture_mad(const ndv_path& path, udp::Mad mad) const;

  // Fills direct_calls and direct_context.
  void offer_direct_calls(ndv_context_response& response);

  // A forked child inherits no shared mapping, and must neither use nor destroy the object.
  void before_fork() { link_.peers().lock(); }
  void after_fork_in_parent() { link_.peers().unlock(); }

 private:
  static DataPath& of(void* host) { return *static_cast<DataPath*>(host); }
  static ndv_host_ops make_ops(const DataPathServices& services);
  static const ndv_export_ops kExportOps;
  static const ndv_count_ops kCountOps;
  static ndv_direct_calls make_direct_calls(bool is_strict);
  static const ndv_tap kTap;

  u32 claim_qpns();
  void join(const u8* mgid);
  void leave(const u8* mgid);
  bool has_port(std::optional<fabric::PortId> port) const { return port && shape_.has(*port); }
  bool is_local(const fabric::Gid& gid) const {
    return has_port(fabric::PortId::with_gid(gid)) || services_.is_local_address(gid);
  }
  ndv_link* route(const ndv_path& path, u32 qpn);
  void observe(const ndv_frame& frame, u32 mtu, bool arriving);

  host::Progress progress_;
  const fabric::Shape shape_;
  const DataPathServices services_;
  const ndv_host_ops ops_;
  const ndv_direct_calls direct_calls_;
  std::optional<ndv_trial> trial_;
  const bool fails_requests_;
  const std::optional<host::Capture> capture_;
  host::Streams streams_;
  host::Persistence persistence_;
  fabric::Membership membership_;
  host::Faults faults_{membership_, streams_};
  host::Lanes lanes_{membership_, shape_.node, streams_};
  fabric::Ledger ledger_{membership_.directory(), membership_.self()};
  host::PeerWatch peer_watch_{membership_, progress_.sleeper()};
  shm::ExportTable exports_{capture_ ? capture_->id() : 0};
  shm::FabricLink link_{membership_, exports_, progress_, peer_watch_, lanes_};
  std::unique_ptr<ndv_device, void (*)(ndv_device*)> engine_{nullptr, ndv_device_destroy};
  std::unique_ptr<strict::Inspector> inspector_;
  std::unique_ptr<udp::Wire> wire_;
  std::unique_ptr<udp::Farewells> farewells_;
};

}  // namespace ndv

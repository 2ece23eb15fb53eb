// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/process/data_path.hpp"

#include <optional>

#include "abi/direct.h"
#include "embedded/host/capture.hpp"
#include "embedded/host/faults.hpp"
#include "embedded/process/progress.hpp"
#include "engine/roce/grh.h"

namespace ndv {
namespace {

// Large enough that a directly placed message of 1 MiB takes one system call.
constexpr u32 kBudget = 2 * 1024 * 1024;

template <typename Action>
int errno_of(Action action) noexcept {
  try {
    action();
    return 0;
  } catch (const std::system_error& error) {
    host::debug(error.what());
    return -error.code().value();
  } catch (const std::exception&) {
    return -ENOMEM;
  }
}

fabric::Group group_at(const u8* mgid) {
  return fabric::Group(mgid, NDV_GID_SIZE);
}

}  // namespace

// The parts of the device, and the engine's view of them.
class DataPath::Host {
 public:
  Host(const fabric::Directory& directory, const fabric::Shape& chosen, DataPathServices given)
      : shape(chosen),
        services(std::move(given)),
        ops(make_ops(services)),
        capture(shape.capture.empty() ? std::nullopt : std::optional<host::Capture>(shape.capture)),
        membership(directory) {
    const ndv_device_config config{&ops, this, static_cast<u32>(::getpagesize()), kBudget,
                                   static_cast<u8>(shape.ports)};
    ndv_device* made = nullptr;
    if (const int error = ndv_device_create(&config, &made)) {
      fabric::fail(-error, "cannot create the device");
    }
    engine.reset(made);
    if (!shape.netdev.empty()) {
      wire = std::make_unique<udp::Wire>(shape.netdev, made, membership, peer_table, link,
                                         services.is_local_address, [this] { sleeper.wake(); });
      sleeper.watch(wire->fd());
      link.set_wire(wire.get());
    }
    progress.start(made, wire.get());
  }
  ~Host() { progress.stop(); }
  Host(const Host&) = delete;
  Host& operator=(const Host&) = delete;

  static const ndv_direct_calls kDirectCalls;
  static const ndv_tap kTap;

  bool abandoned = false;
  const fabric::Shape shape;
  const DataPathServices services;
  const ndv_host_ops ops;
  const std::optional<host::Capture> capture;
  host::Faults faults;
  fabric::Membership membership;
  shm::ExportTable board{capture ? capture->id() : 0};
  host::Sleeper sleeper;
  shm::PeerTable peer_table{membership, board, sleeper};
  shm::FabricLink link{peer_table, board};
  Progress progress{board, sleeper, peer_table, link};
  std::unique_ptr<ndv_device, void (*)(ndv_device*)> engine{nullptr, ndv_device_destroy};
  std::unique_ptr<udp::Wire> wire;

 private:
  static Host& of(void* host) { return *static_cast<Host*>(host); }
  static const Caller& caller_at(u64 address) {
    return *reinterpret_cast<const Caller*>(static_cast<uintptr_t>(address));
  }
  static ndv_host_ops make_ops(const DataPathServices& services);
  static const ndv_exposure_ops kExposure;

  u32 claim_qpns();
  void join(const u8* mgid);
  void leave(const u8* mgid);
  bool has_port(std::optional<fabric::PortId> port) const { return port && shape.has(*port); }
  bool is_local(const fabric::Gid& gid) const {
    return has_port(fabric::PortId::with_gid(gid)) || services.is_local_address(gid);
  }
  ndv_link* route(const ndv_path& path, u32 qpn);
  void observe(const ndv_frame& frame, u32 mtu, bool arriving);
};

u32 DataPath::Host::claim_qpns() {
  const u32 block = membership.claim_block();
  board.add_block(block);
  if (wire) {
    wire->attract_block(block);
  }
  return block * NDV_QPN_BLOCK;
}

void DataPath::Host::join(const u8* mgid) {
  membership.join(group_at(mgid));
  try {
    if (wire) {
      wire->join(host::gid_at(mgid));
    }
  } catch (const std::exception&) {
    membership.leave(group_at(mgid));
    throw;
  }
}

void DataPath::Host::leave(const u8* mgid) {
  if (wire) {
    wire->leave(host::gid_at(mgid));
  }
  membership.leave(group_at(mgid));
}

ndv_link* DataPath::Host::route(const ndv_path& path, u32 qpn) {
  if (ndv_gid_is_multicast(path.dgid)) {
    return wire ? static_cast<ndv_link*>(wire.get()) : &link;
  }
  const fabric::Gid gid = host::gid_at(path.dgid);
  if (shape.infiniband) {
    const auto port = fabric::PortId::with_gid(gid);
    if (!has_port(port) || fabric::PortId::with_lid(path.dlid) != port) {
      return nullptr;
    }
  } else if (!is_local(gid)) {
    if (wire || !services.is_in_fabric(gid)) {
      return wire.get();
    }
  }
  return membership.owns(shm::block_of(qpn)) ? ndv_loopback_link(engine.get()) : &link;
}

// A frame between two processes that share the capture is recorded by its sender.
void DataPath::Host::observe(const ndv_frame& frame, u32 mtu, bool arriving) {
  if (!capture) {
    return;
  }
  const bool from_fabric = arriving && (!wire || is_local(host::gid_at(frame.path->sgid)));
  shm::PeerLink* sender = from_fabric ? peer_table.peer_for(frame.header.src_qpn) : nullptr;
  if (sender == nullptr || !sender->captures_to(capture->id())) {
    capture->add(frame, mtu);
  }
}

const ndv_tap DataPath::Host::kTap = {
    .allows =
        [](void* host, void* qp_owner, u8 port, bool arriving) {
          return of(host).faults.allows({of(host).services.device_of(qp_owner), port}, arriving);
        },
    .observe = [](void* host, const ndv_frame* frame, u32 mtu,
                  bool arriving) { of(host).observe(*frame, mtu, arriving); },
    .delay = [](void* host) { return of(host).faults.delay(); },
};

ndv_host_ops DataPath::Host::make_ops(const DataPathServices& services) {
  return {
      .pin = services.pin,
      .unpin = [](void*, ndv_pin*) {},
      .create_io_page = services.create_io_page,
      .destroy_io_page = services.destroy_io_page,
      .claim_qpns = [](void* host,
                       u32* first) { return errno_of([&] { *first = of(host).claim_qpns(); }); },
      .join_group = [](void* host,
                       const u8* mgid) { return errno_of([&] { of(host).join(mgid); }); },
      .leave_group = [](void* host, const u8* mgid) { of(host).leave(mgid); },
      .now = [](void*) { return host::now(); },
      .schedule = [](void* host, void*, u32 qpn) noexcept { of(host).progress.schedule(qpn); },
      .set_timer = [](void* host, void*, u32 qpn,
                      u64 deadline) noexcept { of(host).progress.set_timer(qpn, deadline); },
      .route = [](void* host, const ndv_path* path, u32 qpn) { return of(host).route(*path, qpn); },
      .is_registered = nullptr,
      .event = services.event,
      .completion_event = services.completion_event,
      .debug = [](void*, u32 qpn, const char* reason) { host::debug(reason, qpn); },
      .exposure = &kExposure,
  };
}

const ndv_exposure_ops DataPath::Host::kExposure = {
    .expose_region = [](void* host, const ndv_region_view* view) { of(host).board.expose(*view); },
    .conceal_region = [](void* host, u32 key) { of(host).board.conceal_region(key); },
    .expose_qp = [](void* host, const ndv_qp_view* view) { of(host).board.expose(*view); },
    .conceal_qp = [](void* host, u32 qpn) { of(host).board.conceal_qp(qpn); },
    .quiesce = [](void* host) { of(host).link.quiesce(); },
};

const ndv_direct_calls DataPath::Host::kDirectCalls = {
    .doorbell =
        [](u64 address, u32 qpn) {
          const Caller& caller = caller_at(address);
          caller.device->doorbell(caller.context, qpn);
        },
    .progress =
        [](u64 address) {
          if (Host& host = *caller_at(address).device->host_; !host.abandoned) {
            host.progress.poll();
          }
        },
    .armed =
        [](u64 address) {
          if (Host& host = *caller_at(address).device->host_; !host.abandoned) {
            host.progress.armed();
          }
        },
};

DataPath::DataPath(const fabric::Directory& directory, const fabric::Shape& shape,
                   DataPathServices services)
    : host_(std::make_unique<Host>(directory, shape, std::move(services))) {}

DataPath::~DataPath() = default;

ndv_device* DataPath::engine() const {
  return host_->engine.get();
}

const fabric::Membership& DataPath::membership() const {
  return host_->membership;
}

udp::MadPort* DataPath::mad_port() const {
  return host_->wire.get();
}

void DataPath::set_conditions(const fabric::Conditions& conditions) {
  host_->faults.set(conditions, host_->membership.self().index);
  ndv_device_set_tap(engine(), conditions.has_fault() || host_->capture ? &Host::kTap : nullptr);
}

void DataPath::catch_up() const {
  host_->progress.catch_up();
}

void DataPath::prepare_path(const ndv_path& /*path*/, u32 /*qpn*/) noexcept {}

void DataPath::collect() noexcept {}

void DataPath::capture_mad(const ndv_path& path, udp::Mad mad) const {
  if (host_->capture) {
    ndv_span span{};
    host_->capture->add(udp::frame_of_mad(path, mad, span), udp::kMadSize);
  }
}

void DataPath::offer_direct_calls(const Caller& caller, ndv_context_response& response) {
  response.direct_calls = reinterpret_cast<uintptr_t>(&Host::kDirectCalls);
  response.direct_context = reinterpret_cast<uintptr_t>(&caller);
}

int DataPath::doorbell(ndv_context* context, u32 qpn) {
  if (ndv_unlikely(host_->abandoned)) {
    return -EIO;
  }
  const int result = ndv_doorbell(context, qpn);
  host_->progress.posted();
  return result;
}

void DataPath::before_fork() {
  host_->peer_table.lock();
}

void DataPath::after_fork_in_parent() {
  host_->peer_table.unlock();
}

void DataPath::abandon_in_child() {
  host_->abandoned = true;
}

}  // namespace ndv

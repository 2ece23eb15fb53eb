// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/process/data_path.hpp"

#include <sys/mman.h>

#include <algorithm>

#include "embedded/host/call.hpp"
#include "embedded/host/paging.hpp"
#include "embedded/host/planned_failures.hpp"
#include "embedded/uverbs/descriptors.hpp"
#include "engine/roce/grh.h"

namespace ndv {
namespace {

// What one post copies at most by loopback, in some tens of microseconds.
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

int map_page(int fd, __u64 offset, void** page) {
  const MapRequest request{nullptr, static_cast<size_t>(::getpagesize()), PROT_READ | PROT_WRITE,
                           MAP_SHARED, static_cast<off64_t>(offset)};
  const auto file = uverbs::descriptors::find(fd);
  return file ? errno_of([&] { *page = file->mmap(request); }) : -EBADF;
}

fabric::Group group_at(const u8* mgid) {
  return fabric::Group(mgid, NDV_GID_SIZE);
}

DataPath& data_path_at(u64 address) {
  return *reinterpret_cast<DataPath*>(static_cast<uintptr_t>(address));
}

}  // namespace

DataPath::DataPath(const fabric::Directory& directory, const fabric::Shape& shape,
                   const fabric::Trial& trial, DataPathServices services)
    : shape_(shape),
      services_(std::move(services)),
      ops_(make_ops(services_)),
      direct_calls_(make_direct_calls(trial.seed.has_value())),
      fails_requests_(std::ranges::count(trial.failures(), fabric::PlannedFailure::kCompletion,
                                         &fabric::PlannedFailure::verb) != 0),
      capture_(shape.capture.empty() ? std::nullopt : std::optional<host::Capture>(shape.capture)),
      membership_(directory, shape.node_number) {
  const ndv_device_config config{&ops_, this, static_cast<u32>(::getpagesize()), kBudget,
                                 static_cast<u8>(shape.ports)};
  ndv_device* made = nullptr;
  if (const int error = ndv_device_create(&config, &made)) {
    fabric::fail(-error, "cannot create the device");
  }
  engine_.reset(made);
  if (trial.seed) {
    inspector_ = std::make_unique<strict::Inspector>(made, *trial.seed, trial.collector);
  }
  if (!trial.is_ordinary()) {
    trial_ = {[](const char* verb) { return host::planned_error(verb); },
              inspector_ ? &inspector_->calls() : nullptr, trial.limits().atomic_cap == 0 ? 1 : 0};
  }
  if (!shape.netdev.empty()) {
    wire_ = std::make_unique<udp::Wire>(shape.netdev, made, membership_, link_,
                                        services_.is_local_address,
                                        [this] { progress_.sleeper().wake(); });
    farewells_ = std::make_unique<udp::Farewells>(shape.netdev, membership_, *wire_, peer_watch_);
  }
  link_.start(made, wire_.get());
  progress_.start(made, link_, wire_.get(), peer_watch_);
}

DataPath::~DataPath() {
  if (inspector_) {
    inspector_->stop();
  }
  progress_.stop();
}

void DataPath::catch_up() {
  progress_.catch_up();
  if (inspector_) {
    inspector_->hurry();
  }
}

void DataPath::at_exit() noexcept {
  if (inspector_) {
    inspector_->settle();
  }
}

u32 DataPath::claim_qpns() {
  const u32 block = membership_.claim_block();
  progress_.add_block(block);
  exports_.add_block(block);
  streams_.add_block(block);
  if (wire_) {
    wire_->attract_block(block);
  }
  return block * NDV_QPN_BLOCK;
}

void DataPath::join(const u8* mgid) {
  membership_.join(group_at(mgid));
  try {
    if (wire_) {
      wire_->join(host::gid_at(mgid));
    }
  } catch (const std::exception&) {
    membership_.leave(group_at(mgid));
    throw;
  }
}

void DataPath::leave(const u8* mgid) {
  if (wire_) {
    wire_->leave(host::gid_at(mgid));
  }
  membership_.leave(group_at(mgid));
}

ndv_link* DataPath::route(const ndv_path& path, u32 qpn) {
  if (ndv_gid_is_multicast(path.dgid)) {
    return wire_ ? static_cast<ndv_link*>(wire_.get()) : &link_;
  }
  const fabric::Gid gid = host::gid_at(path.dgid);
  const auto port = fabric::PortId::with_gid(gid);
  if (shape_.infiniband) {
    if (!has_port(port) || fabric::PortId::with_lid(path.dlid) != port) {
      return nullptr;
    }
  } else if (!is_local(gid)) {
    if (wire_ || !services_.is_in_fabric(gid)) {
      return wire_.get();
    }
  }
  // A port's own address leads to its node alone. An IP address is of every node that has it.
  if (!membership_.owns(host::block_of(qpn))) {
    return link_.link_to(qpn, port ? std::optional(port->node) : std::nullopt);
  }
  return !port || port->node == shape_.node_number ? ndv_loopback_link(engine()) : nullptr;
}

bool DataPath::prepare_path(const ndv_path& path, u32 qpn) noexcept {
  progress_.follow_caller();
  if (ndv_gid_is_multicast(path.dgid) || route(path, qpn) != &link_) {
    return true;
  }
  link_.peers().connect(qpn);
  return route(path, qpn) != &link_;
}

// A frame between two processes that share the capture is recorded by its sender.
void DataPath::observe(const ndv_frame& frame, u32 mtu, bool arriving) {
  if (!arriving) {
    faults_.has_left(frame.header);
  }
  if (!capture_) {
    return;
  }
  const bool from_fabric = arriving && (!wire_ || is_local(host::gid_at(frame.path->sgid)));
  shm::PeerLink* sender = from_fabric ? link_.peers().find_existing(frame.header.src_qpn) : nullptr;
  if (sender == nullptr || !sender->captures_to(capture_->id())) {
    capture_->add(frame, mtu);
  }
}

void DataPath::set_faults(const fabric::Conditions& conditions,
                          const fabric::StandingFaults& standing) {
  lanes_.follow(standing, conditions.life);
  link_.follow_faults();
  const bool is_tapped = faults_.set(conditions) || capture_ || inspector_ || fails_requests_;
  ndv_store(&exports_.layout().is_tapped, is_tapped ? 1U : 0U);
  ndv_device_set_tap(engine(), is_tapped ? &kTap : nullptr);
}

void DataPath::capture_mad(const ndv_path& path, udp::Mad mad) const {
  if (capture_) {
    ndv_span span{};
    capture_->add(udp::frame_of_mad(path, mad, span), udp::kMadSize);
  }
}

void DataPath::offer_direct_calls(ndv_context_response& response) {
  response.direct_calls = reinterpret_cast<uintptr_t>(&direct_calls_);
  response.direct_context = reinterpret_cast<uintptr_t>(this);
}

const ndv_tap DataPath::kTap = {
    .allows =
        [](void* host, void* qp_owner, u8 port, const ndv_frame_header* leaving) {
          host::Faults& faults = of(host).faults_;
          return !faults.is_down({of(host).services_.device_of(qp_owner), port}) &&
                 (leaving == nullptr || !faults.drops(*leaving));
        },
    .observe = [](void* host, const ndv_frame* frame, u32 mtu,
                  bool arriving) { of(host).observe(*frame, mtu, arriving); },
    .delay = [](void* host) { return of(host).faults_.delay(); },
    .fate = [](void*) -> u8 { return host::planned_error(fabric::PlannedFailure::kCompletion); },
};

ndv_host_ops DataPath::make_ops(const DataPathServices& services) {
  return {
      .pin = services.pin,
      .unpin = services.unpin,
      .create_io_page = services.create_io_page,
      .destroy_io_page = services.destroy_io_page,
      .claim_qpns = [](void* host,
                       u32* first) { return errno_of([&] { *first = of(host).claim_qpns(); }); },
      .join_group = [](void* host,
                       const u8* mgid) { return errno_of([&] { of(host).join(mgid); }); },
      .leave_group = [](void* host, const u8* mgid) { of(host).leave(mgid); },
      .now = [](void*) { return host::now(); },
      .schedule = [](void* host, void*, u32 qpn) noexcept { of(host).progress_.schedule(qpn); },
      .set_timer = [](void* host, void*, u32 qpn,
                      u64 deadline) noexcept { of(host).progress_.set_timer(qpn, deadline); },
      .route = [](void* host, const ndv_path* path, u32 qpn) { return of(host).route(*path, qpn); },
      .await_links = [](void* host) { of(host).link_.peers().await_orders(); },
      .is_registered = nullptr,
      .load_pages = nullptr,
      .serve_pages =
          [](void* host, void*, ndv_page_request* request) {
            return host::serve_pages(*request, of(host).persistence_);
          },
      .forget_pages = nullptr,
      .event = services.event,
      .completion_event = services.completion_event,
      .debug =
          [](void*, u32 qpn, const char* reason) {
            qpn != 0 ? host::debug(reason, qpn) : host::Call::explain(reason);
          },
      .exports = &kExportOps,
      .counts = &kCountOps,
  };
}

const ndv_count_ops DataPath::kCountOps = {
    .device_counts = [](void* host) { return &of(host).ledger_.counts(); },
    .take_tally =
        [](void* host, ndv_tally** tally) {
          return errno_of([&] { *tally = &of(host).ledger_.take_tally(); });
        },
    .return_tally = [](void* host, ndv_tally* tally) { of(host).ledger_.return_tally(*tally); },
};

const ndv_export_ops DataPath::kExportOps = {
    .export_region = [](void* host,
                        const ndv_region_view* view) { of(host).exports_.export_region(*view); },
    .revoke_region =
        [](void* host, u32 key) {
          if (of(host).exports_.revoke_region(key)) {
            of(host).link_.await_key(key);
          }
        },
    .record_for = [](void* host, u32 qpn) { return of(host).exports_.record_for(qpn); },
    .export_qp = [](void* host, const ndv_qp_view* view) { of(host).exports_.export_qp(*view); },
    .await_qp = [](void* host, u32 qpn) { of(host).link_.await_qp(qpn); },
};

ndv_direct_calls DataPath::make_direct_calls(bool is_strict) {
  ndv_direct_calls calls = {
      .map_page = map_page,
      .find_queue = [](u64 address,
                       u32 qpn) { return ndv_find_queue(data_path_at(address).engine(), qpn); },
      .doorbell = ndv_queue_doorbell,
      .progress = [](u64 address) -> u32 {
        DataPath& self = data_path_at(address);
        return self.progress_.poll(self.link_);
      },
      .waiting = [](u64 address) { data_path_at(address).link_.wake_stalled_peers(); },
      .armed = [](u64 address) { data_path_at(address).progress_.armed(); },
      .trial = [](u64 address) -> const ndv_trial* {
        const DataPath& self = data_path_at(address);
        return self.trial_ ? &*self.trial_ : nullptr;
      },
  };
  if (is_strict) {
    calls.progress = [](u64 address) -> u32 {
      DataPath& self = data_path_at(address);
      const unsigned turns = self.inspector_->poll();
      return turns + self.progress_.poll(self.link_);
    };
  }
  return calls;
}

}  // namespace ndv

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/device/device.hpp"

#include <algorithm>

#include "abi/direct.h"
#include "embedded/device/progress.hpp"

namespace ndv {
namespace {

// Large enough that a directly placed message of 1 MiB takes one system call.
constexpr u32 kBudget = 2 * 1024 * 1024;

// IPv6 multicast, or an IPv4 multicast address mapped into IPv6.
bool is_multicast(const u8* gid) {
  constexpr std::array<u8, 12> kMappedPrefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
  return gid[0] == 0xff || (std::equal(kMappedPrefix.begin(), kMappedPrefix.end(), gid) &&
                            (gid[kMappedPrefix.size()] & 0xf0) == 0xe0);
}

template <typename Action>
int errno_of(Action action) noexcept {
  try {
    action();
    return 0;
  } catch (const std::system_error& error) {
    device::debug(error.what());
    return -error.code().value();
  } catch (const std::bad_alloc&) {
    return -ENOMEM;
  }
}

fabric::Group group_at(const u8* mgid) {
  return fabric::Group(mgid, NDV_GID_SIZE);
}

}  // namespace

// The parts of the device, and the engine's view of them.
class Device::Host {
 public:
  Host(const fabric::Directory& directory, const DeviceServices& services)
      : is_local_gid(services.is_local_gid), ops(make_ops(services)), membership(directory) {
    const ndv_device_config config{&ops, this, static_cast<u32>(::getpagesize()), kBudget};
    ndv_device* made = nullptr;
    if (const int error = ndv_device_create(&config, &made)) {
      fabric::fail(-error, "cannot create the device");
    }
    engine.reset(made);
    progress.start(made);
  }
  ~Host() { progress.stop(); }
  Host(const Host&) = delete;
  Host& operator=(const Host&) = delete;

  static const ndv_direct_calls kDirectCalls;

  bool abandoned = false;
  bool (*is_local_gid)(const u8* gid);
  const ndv_host_ops ops;
  fabric::Membership membership;
  device::Board board;
  device::Sleeper sleeper;
  device::Switchboard switchboard{membership, board, sleeper};
  device::SharedLink link{switchboard};
  device::Progress progress{board, sleeper, switchboard, link};
  std::unique_ptr<ndv_device, void (*)(ndv_device*)> engine{nullptr, ndv_device_destroy};

 private:
  static Host& of(void* host) { return *static_cast<Host*>(host); }
  static const Caller& caller_at(u64 address) {
    return *reinterpret_cast<const Caller*>(static_cast<uintptr_t>(address));
  }
  static ndv_host_ops make_ops(const DeviceServices& services);
  static const ndv_exposure_ops kExposure;

  u32 claim_qpns();
  ndv_link* route(const ndv_path& path, u32 qpn);
};

u32 Device::Host::claim_qpns() {
  const u32 block = membership.claim_block();
  board.add_block(block);
  return block * NDV_QPN_BLOCK;
}

ndv_link* Device::Host::route(const ndv_path& path, u32 qpn) {
  if (is_multicast(path.dgid)) {
    return &link;
  }
  if (!is_local_gid(path.dgid)) {
    return nullptr;
  }
  return membership.owns(device::block_of(qpn)) ? ndv_loopback_link(engine.get()) : &link;
}

ndv_host_ops Device::Host::make_ops(const DeviceServices& services) {
  return {
      .pin = services.pin,
      .unpin = [](void*, ndv_pin*) {},
      .create_io_page = services.create_io_page,
      .destroy_io_page = services.destroy_io_page,
      .claim_qpns = [](void* host,
                       u32* first) { return errno_of([&] { *first = of(host).claim_qpns(); }); },
      .join_group =
          [](void* host, const u8* mgid) {
            return errno_of([&] { of(host).membership.join(group_at(mgid)); });
          },
      .leave_group = [](void* host, const u8* mgid) { of(host).membership.leave(group_at(mgid)); },
      .now = [](void*) { return device::now(); },
      .schedule = [](void* host, void*, u32 qpn) noexcept { of(host).progress.schedule(qpn); },
      .set_timer = [](void* host, void*, u32 qpn,
                      u64 deadline) noexcept { of(host).progress.set_timer(qpn, deadline); },
      .route = [](void* host, const ndv_path* path, u32 qpn) { return of(host).route(*path, qpn); },
      .event = services.event,
      .completion_event = services.completion_event,
      .debug = [](void*, u32 qpn, const char* reason) { device::debug(reason, qpn); },
      .exposure = &kExposure,
  };
}

const ndv_exposure_ops Device::Host::kExposure = {
    .expose_region = [](void* host, const ndv_region_view* view) { of(host).board.expose(*view); },
    .conceal_region = [](void* host, u32 key) { of(host).board.conceal_region(key); },
    .expose_qp = [](void* host, const ndv_qp_view* view) { of(host).board.expose(*view); },
    .conceal_qp = [](void* host, u32 qpn) { of(host).board.conceal_qp(qpn); },
    .quiesce = [](void* host) { of(host).link.quiesce(); },
};

const ndv_direct_calls Device::Host::kDirectCalls = {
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

Device::Device(const fabric::Directory& directory, const DeviceServices& services)
    : host_(std::make_unique<Host>(directory, services)) {}

Device::~Device() = default;

ndv_device* Device::engine() const {
  return host_->engine.get();
}

void Device::offer_direct_calls(const Caller& caller, ndv_context_response& response) {
  response.direct_calls = reinterpret_cast<uintptr_t>(&Host::kDirectCalls);
  response.direct_context = reinterpret_cast<uintptr_t>(&caller);
}

int Device::doorbell(ndv_context* context, u32 qpn) {
  if (ndv_unlikely(host_->abandoned)) {
    return -EIO;
  }
  const int result = ndv_doorbell(context, qpn);
  host_->progress.posted();
  return result;
}

void Device::before_fork() {
  host_->switchboard.lock();
}

void Device::after_fork_in_parent() {
  host_->switchboard.unlock();
}

void Device::abandon_in_child() {
  host_->abandoned = true;
  host_->progress.abandon();
  host_->switchboard.abandon();
  host_->sleeper.abandon();
  host_->board.abandon();
  host_->membership.abandon();
}

}  // namespace ndv

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/udp/wire.hpp"

#include <net/if.h>

namespace ndv::udp {
namespace {

// What one connection may have under way: about what an unprivileged socket's buffer holds.
constexpr u32 kWindowPackets = 128;
constexpr unsigned kDatagramsPerTurn = 64;

// A process's sockets close one after another, so the one on port 4791 may outlast the news.
constexpr std::array<u64, 3> kProbeNanoseconds{0, 2'000'000, 50'000'000};

Netdev find_netdev(const std::string& name) {
  const unsigned index = ::if_nametoindex(name.c_str());
  if (index == 0) {
    fabric::fail(ENODEV, "cannot use netdev " + name);
  }
  return {name, static_cast<int>(index)};
}

// Steering that fails costs time and not data, since packets are passed on.
template <typename Action>
void attempt(Action action) noexcept {
  const host::Uncancellable uncancellable;
  try {
    action();
  } catch (const std::exception& error) {
    host::debug(error.what());
  }
}

}  // namespace

const ndv_link_ops Wire::kOps = {
    .send = [](ndv_link* link, const ndv_frame* frame,
               u64 /*receipt*/) noexcept { return static_cast<Wire*>(link)->send(*frame); },
    .flush = [](ndv_link* link) noexcept { static_cast<Wire*>(link)->sender_.flush(); },
    .send_short = nullptr,
    .acknowledge = nullptr,
    .in_transit = nullptr,
};

Wire::Wire(const std::string& netdev, ndv_device* device, fabric::Membership& membership,
           host::Neighbours& neighbours, AddressTest is_local, std::function<void()> wake_helper)
    : ndv_link{.ops = &kOps,
               .max_payload = 0,
               .max_read = NDV_READ_PART,
               .window = kWindowPackets,
               .lossy = true,
               .provisional = false,
               .burst = 0,
               .generation = 0},
      netdev_(find_netdev(netdev)),
      device_(device),
      membership_(membership),
      neighbours_(neighbours),
      is_local_(std::move(is_local)),
      wake_helper_(std::move(wake_helper)),
      steering_(membership, netdev_),
      sender_(netdev_, device),
      receiver_(netdev_, [this] { return steering_.has_company(); }) {
  steering_.start(receiver_.fd());
  neighbours_.meet(steering_.group());
  attempt([this] { steering_.probe(); });
  serve();
  learn_position();
  wake_helper_();
}

ndv_link_verdict Wire::send(const ndv_frame& frame) {
  if (ndv_frame_is_multicast(&frame.header)) {
    if (const auto verdict = neighbours_.send_to_group(frame); verdict != NDV_LINK_TAKEN) {
      return verdict;
    }
  }
  // The neighbours have their copy of a multicast, so that is not tried again.
  if (!sender_.add(frame) && !ndv_frame_is_multicast(&frame.header)) {
    return NDV_LINK_BUSY;
  }
  if (frame.header.transport == NDV_QPT_UD) {
    sender_.flush();
  }
  return NDV_LINK_TAKEN;
}

void Wire::serve() {
  const std::lock_guard guard(reading_);
  read_socket();
  hand_over_mads();
}

void Wire::poll() {
  if (const std::unique_lock guard(reading_, std::try_to_lock); guard && held_mad_count_ == 0) {
    read_socket();
    if (held_mad_count_ != 0) {
      has_held_mads_ = true;
      wake_helper_();
    }
  }
}

void Wire::read_socket() {
  const host::Uncancellable uncancellable;
  std::optional<u32> own_position;
  Datagram datagram{};
  for (unsigned count = 0;
       count < kDatagramsPerTurn && held_mad_count_ == 0 && receiver_.receive(datagram); ++count) {
    if (const auto position = Steering::position_in(datagram.bytes);
        position && is_local_(host::gid_at(datagram.path.sgid))) {
      own_position = position;
      continue;
    }
    std::span<const u8> left = datagram.bytes;
    u16 position = 0;
    do {
      const size_t size = std::min<size_t>(left.size(), datagram.segment);
      take_packet(datagram, position++, left.first(size));
      left = left.subspan(size);
    } while (!left.empty());
  }
  if (own_position) {
    probed_position_ = *own_position;
    wake_helper_();
  }
}

// It allocates, so a poll leaves it to the helper.
void Wire::learn_position() {
  if (const u32 position = probed_position_.exchange(kNoPosition); position != kNoPosition) {
    attempt([&] { steering_.learn(position); });
  }
}

// The packet's position is its IPv4 id if it came in a batch from another embedded device.
void Wire::take_packet(const Datagram& datagram, u16 position, std::span<const u8> packet) {
  const ndv_envelope envelope{datagram.source_port, position, false, true};
  ndv_frame frame;
  ndv_span span;
  if (!ndv_roce_decode(device_, &datagram.path, &envelope, packet.data(), packet.size(), &frame,
                       &span)) {
    return;
  }
  const u32 qpn = frame.header.dest_qpn;
  if (qpn == kManagementQp) {
    take_mad(frame);
  } else if (qpn == NDV_MULTICAST_QPN || membership_.owns(host::block_of(qpn))) {
    ndv_receive(device_, this, &frame);
  } else {
    forward(frame);
  }
}

void Wire::take_mad(const ndv_frame& frame) {
  const ndv_frame_header& header = frame.header;
  if (header.transport != NDV_QPT_UD || header.op != NDV_FRAME_SEND || header.length != kMadSize ||
      header.key != kManagementQkey || !mad_handler_ || held_mad_count_ == held_mads_.size()) {
    ndv_link_dropped(device_, kManagementQp, "nothing takes this management datagram");
    return;
  }
  HeldMad& held = held_mads_[held_mad_count_++];
  held.path = *frame.path;
  ndv_payload_read(&frame.payload, held.bytes.data());
}

void Wire::hand_over_mads() {
  for (const HeldMad& held : std::span(held_mads_).first(std::exchange(held_mad_count_, 0))) {
    if (mad_handler_) {
      mad_handler_(held.path, held.bytes);
    }
  }
}

void Wire::forward(const ndv_frame& frame) {
  if (!neighbours_.forward(frame)) {
    ndv_link_dropped(device_, frame.header.dest_qpn, "no such QP");
    return;
  }
  if (!misdelivered_.exchange(true)) {
    wake_helper_();
  }
}

bool Wire::tend() {
  if (has_held_mads_.exchange(false)) {
    serve();
  }
  learn_position();
  const bool settled = probes_done_ == kProbeNanoseconds.size();
  const unsigned departures = neighbours_.departures();
  if (std::exchange(departures_, departures) != departures ||
      (settled && misdelivered_.exchange(false))) {
    probes_done_ = 0;
    unsettled_since_ = host::now();
  } else if (settled) {
    return false;
  }
  if (host::now() - unsettled_since_ >= kProbeNanoseconds[probes_done_]) {
    ++probes_done_;
    attempt([this] { steering_.probe(); });
  }
  return true;
}

void Wire::attract(u32 key, bool attract) noexcept {
  attempt([&] { steering_.attract(key, attract); });
}

void Wire::attract_port(u16 port, bool attract) noexcept {
  this->attract(Steering::kPort | port, attract);
}

void Wire::send_mad(const ndv_path& path, Mad mad) noexcept {
  ndv_span span{};
  send(frame_of_mad(path, mad, span));
}

void Wire::set_mad_handler(Handler handler) {
  attract(Steering::kMember | membership_.self().index, handler != nullptr);
  const std::lock_guard guard(reading_);
  mad_handler_ = std::move(handler);
}

}  // namespace ndv::udp

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The engine's link to other hosts: RoCEv2 on one netdev, without privileges.
#pragma once

#include "embedded/host/links.hpp"
#include "embedded/udp/mad_port.hpp"
#include "embedded/udp/receiver.hpp"
#include "embedded/udp/sender.hpp"
#include "embedded/udp/steering.hpp"

namespace ndv::udp {

class Wire final : public ndv_link, public host::SocketLink, public MadPort {
 public:
  using AddressTest = std::function<bool(const fabric::Gid&)>;

  // `wake_helper` has tend() called soon. Throws std::system_error.
  Wire(const std::string& netdev, ndv_device* device, fabric::Membership& membership,
       host::Neighbours& neighbours, AddressTest is_local, std::function<void()> wake_helper);
  Wire(const Wire&) = delete;
  Wire& operator=(const Wire&) = delete;

  int fd() const override { return receiver_.fd(); }
  void serve() override;
  void poll() override;
  // Keeps the steering right as processes come and go.
  bool tend() override;

  void attract_block(u32 block) noexcept { attract(Steering::kBlock | block, true); }
  void join(const fabric::Gid& group) { receiver_.join(group); }
  void leave(const fabric::Gid& group) noexcept { receiver_.leave(group); }

  void send_mad(const ndv_path& path, Mad mad) noexcept override;
  void set_mad_handler(Handler handler) override;
  void attract_port(u16 port, bool attract) noexcept override;

 private:
  ndv_link_verdict send(const ndv_frame& frame);
  void attract(u32 key, bool attract) noexcept;
  // Stops after a datagram that has brought management datagrams.
  void read_socket();
  void hand_over_mads();
  void learn_position();
  void take_packet(const Datagram& datagram, u16 position, std::span<const u8> packet);
  void take_mad(const ndv_frame& frame);
  void forward(const ndv_frame& frame);

  static constexpr size_t kMostHeldMads = 128;  // as many as one datagram can bring
  static constexpr u32 kNoPosition = UINT32_MAX;
  static const ndv_link_ops kOps;

  const Netdev netdev_;
  ndv_device* const device_;
  const fabric::Membership& membership_;
  host::Neighbours& neighbours_;
  const AddressTest is_local_;
  const std::function<void()> wake_helper_;
  Steering steering_;
  Sender sender_;

  host::Lock reading_;
  Receiver receiver_;
  Handler mad_handler_;
  // The handler allocates, so it is called by the helper, and a poll leaves these for it.
  struct HeldMad {
    ndv_path path;
    std::array<u8, kMadSize> bytes;
  };
  std::array<HeldMad, kMostHeldMads> held_mads_;
  size_t held_mad_count_ = 0;
  std::atomic<bool> has_held_mads_ = false;

  std::atomic<u32> probed_position_ = kNoPosition;  // what a probe has shown, for the helper
  std::atomic<bool> misdelivered_ = false;
  // The helper's own.
  unsigned departures_ = 0;
  size_t probes_done_ = 0;
  u64 unsettled_since_ = host::now();
};

}  // namespace ndv::udp

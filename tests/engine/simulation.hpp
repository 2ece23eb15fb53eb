// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Engines on a simulated network: one thread, virtual time, and real RoCEv2 packets.
#pragma once

#include <array>
#include <cstdint>

#include <functional>
#include <map>

#include <vector>

#include "abi/doorbell.h"
#include "engine/engine.h"
#include "engine/roce/roce.h"

namespace ndv::sim {

using Bytes = std::vector<std::uint8_t>;

inline constexpr std::uint32_t kPageSize = 4096;
inline constexpr std::uint64_t kMicrosecond = 1000;
inline constexpr std::uint64_t kSecond = 1'000'000'000;
inline constexpr std::uint64_t kLatency = 5 * kMicrosecond;
inline constexpr std::uint32_t kWindow = 32;  // of one QP, in packets

class Node;

// Throws unless the engine has accepted a call.
void must(int result);

struct Packet {
  Bytes bytes;
  ndv_path path;
  ndv_envelope envelope;
};

class Network {
 public:
  // Says after what delays copies of a packet arrive: none if it is lost.
  using Fate = std::function<std::vector<std::uint64_t>(const Packet&)>;

  Fate fate = [](const Packet&) { return std::vector{kLatency}; };

  std::uint64_t now() const { return now_; }
  void at(std::uint64_t time, std::function<void()> action);
  void carry(const Packet& packet);

  // False if nothing is left to happen.
  bool step();
  // Until nothing is left to happen, or `duration` has passed.
  void run(std::uint64_t duration = 60 * kSecond);
  // Forgets what was to happen, and sets the clock back.
  void start_over() {
    agenda_.clear();
    now_ = 1;
  }

 private:
  friend class Node;

  std::uint64_t now_ = 1;
  std::multimap<std::uint64_t, std::function<void()>> agenda_;
  std::vector<Node*> nodes_;
};

// A host with one device and one context.
class Node {
 public:
  enum class Family { ipv4, ipv6 };

  explicit Node(Network& network, Family family = Family::ipv4, std::uint32_t budget = 1U << 20,
                bool privileged = false);
  ~Node();
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;

  ndv_path path_to(const Node& other) const;
  void receive(const Packet& packet);
  Packet encode(const ndv_frame_header& header, const Bytes& payload, const Node& to) const;
  ndv_link* wire() { return &wire_.link; }
  std::uint64_t counter(ndv_counter which) const { return ndv_device_counter(device, which); }

  ndv_device* device = nullptr;
  ndv_context* context = nullptr;
  ndv_pd* pd = nullptr;
  ndv_uar* uar = nullptr;
  ndv_link* link = wire();  // to all other nodes

  std::function<ndv_paging(ndv_page_request&)> serve_pages = [](ndv_page_request&) {
    return NDV_PAGES_FAILED;
  };
  std::vector<ndv_event> events;
  ndv_link_verdict wire_verdict = NDV_LINK_TAKEN;  // any other keeps the frames back
  std::uint64_t timer_lag = 0;                     // as on a busy machine
  int pins = 0;
  int pins_until_failure = -1;

 private:
  struct Wire {
    ndv_link link;
    Node* node;
  };

  static const ndv_host_ops& host_ops();
  static ndv_link_verdict send(ndv_link* link, const ndv_frame* frame, u64 receipt);
  Packet encode(const ndv_frame& frame) const;

  Network& network_;
  std::array<std::uint8_t, NDV_GID_SIZE> gid_{};
  Wire wire_{};
  std::map<std::uint32_t, std::uint64_t> deadlines_;  // by QP: a timer replaces the one before
  std::uint32_t next_qpn_ = NDV_QPN_BLOCK;
  alignas(64) std::array<std::uint8_t, kPageSize> io_page_{};
};

}  // namespace ndv::sim

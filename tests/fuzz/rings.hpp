// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The engine's queues, each with the provider's side of its mappings.
#pragma once

#include "tests/engine/simulation.hpp"
#include "tests/fuzz/block.hpp"

namespace ndv::fuzz {

inline constexpr std::uint32_t kDepth = 8;
inline constexpr std::uint32_t kSegments = 3;
inline constexpr std::uint32_t kQkey = 0x1234;
inline constexpr std::uint32_t kRemoteAccess =
    NDV_ACCESS_REMOTE_WRITE | NDV_ACCESS_REMOTE_READ | NDV_ACCESS_REMOTE_ATOMIC;

struct Cq {
  static constexpr std::uint32_t kEntries = 32;

  explicit Cq(sim::Node& node);
  ~Cq() { sim::must(ndv_cq_destroy(cq)); }

  // Takes all completions, and returns how many were a success.
  unsigned drain();

  Block ring{kEntries * sizeof(ndv_cqe)};
  Block record{sizeof(ndv_cq_record)};
  Block arm_sequence{sizeof(ndv_arm_sequence)};
  ndv_cq* cq = nullptr;
  std::uint32_t polled = 0;
};

struct Srq {
  static constexpr std::uint32_t kEntrySize = (1 + kSegments) * NDV_WQE_UNIT;

  explicit Srq(sim::Node& node);
  ~Srq() { sim::must(ndv_srq_destroy(srq)); }

  void post(const sim::Bytes& segments);

  Block ring{kDepth * kEntrySize};
  Block record{sizeof(ndv_producer_record)};
  ndv_srq* srq = nullptr;
  std::uint32_t posted = 0;
};

struct Qp {
  Qp(sim::Node& owner, ndv_pd* pd, ndv_qp_type qp_type, Cq& cq, Srq* shared = nullptr);
  ~Qp() { sim::must(ndv_qp_destroy(qp)); }

  std::uint32_t number() const { return ndv_qp_number(qp); }
  // From any state, by way of a reset.
  void connect(const Qp& peer, std::uint8_t path_mtu = 1, std::uint8_t retries = 2);
  // An entry that is too long is cut short.
  void post_send(const sim::Bytes& entry);
  void post_recv(const sim::Bytes& segments);

  sim::Node& node;
  const ndv_qp_type type;
  Srq* const srq;
  ndv_qp_geometry geometry{};
  Block ring;
  Block send_record{sizeof(ndv_producer_record)};
  Block recv_record{sizeof(ndv_recv_record)};
  ndv_qp* qp = nullptr;
  std::uint32_t sent = 0;
  std::uint32_t received = 0;
};

}  // namespace ndv::fuzz

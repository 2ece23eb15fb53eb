// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// A QP with its CQ and one region, driven by writing its rings by hand.
#pragma once

#include <memory>
#include <optional>
#include <span>

#include "abi/encode.h"
#include "tests/engine/simulation.hpp"

namespace ndv::sim {

struct Request {
  ndv_wqe_opcode opcode = NDV_WQE_SEND;
  std::uint32_t length = 0;
  std::uint32_t local = 0;  // offsets in the two regions
  std::uint32_t remote = 0;
  std::uint64_t operand = 0;
  std::uint64_t compare = 0;
  std::uint32_t imm = 0;
  std::uint32_t key = 0;   // in place of the peer's, or the one to register
  std::uint32_t lkey = 0;  // in place of its own
};

struct Completion {
  bool is_send;
  std::uint8_t opcode;
  std::uint8_t syndrome;
  std::uint16_t index;
  std::uint32_t length;
  std::uint32_t imm;
};

struct Settings {
  std::uint32_t psn = 0xfffff0;  // so that every test crosses the wrap
  std::uint8_t path_mtu = 1;
  std::uint8_t timeout = 14;
  std::uint8_t retry_cnt = 7;
  std::uint8_t rnr_retry = 7;
  std::uint8_t min_rnr_timer = 1;
};

class Endpoint {
 public:
  static constexpr std::uint32_t kDepth = 64;
  static constexpr std::uint32_t kMemory = 1U << 20;
  static constexpr std::uint32_t kMtu = 256;  // of the default settings

  // The provider's side of the mappings. The records share the last page.
  struct Rings {
    alignas(kPageSize) std::array<ndv_cqe, 4 * kDepth> cq;
    alignas(kPageSize) std::array<std::uint8_t, 2 * kPageSize> qp;
    alignas(kPageSize) ndv_cq_record cq_record;
    ndv_arm_sequence arm_sequence;
    ndv_producer_record send_record;
    ndv_recv_record recv_record;
  };

  // The receive queue is as much shorter as its entries have more elements.
  explicit Endpoint(Node& owner, ndv_qp_type type = NDV_QPT_RC, std::uint32_t size = kMemory,
                    std::uint32_t recv_elements = 1);
  ~Endpoint();
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;

  void connect(const Endpoint& peer, const Settings& settings = {});
  // For the states that take no attributes.
  void enter(ndv_qp_state state);
  // By way of SQD.
  void change_path(const Endpoint& peer);
  // Writes the entry and the record, and leaves the doorbell to the caller.
  void enqueue(const Request& request);
  void post(const Request& request);
  void post_recv(std::uint32_t offset, std::uint32_t length);
  void post_recv(std::span<const ndv_element> elements);
  std::optional<Completion> poll();
  std::vector<Completion> drain();

  std::uint32_t qpn() const { return ndv_qp_number(qp_); }
  std::uint32_t key() const { return ndv_mr_key(mr_); }
  std::uint32_t state() const;
  Bytes slice(std::uint32_t offset, std::uint32_t length) const;
  void fill(std::uint32_t offset, std::uint32_t length, std::uint32_t seed);

  Node& node;
  Bytes memory;  // registered at address 0
  std::unique_ptr<Rings> rings;
  std::uint32_t doorbell_bit = 0;

 private:
  void create_queues(std::uint32_t recv_elements);
  void destroy();

  ndv_qp_type type_;
  ndv_qp_geometry geometry_{};
  ndv_mr* mr_ = nullptr;
  ndv_cq* cq_ = nullptr;
  ndv_qp* qp_ = nullptr;
  std::uint32_t rkey_ = 0;
  std::uint32_t sent_ = 0;
  std::uint32_t received_ = 0;
  std::uint32_t polled_ = 0;
};

// Two connected endpoints on two nodes.
struct Connection {
  explicit Connection(const Settings& settings = {}, ndv_qp_type type = NDV_QPT_RC,
                      Node::Family family = Node::Family::ipv4);

  Network network;
  Node here;
  Node there;
  Endpoint requester;
  Endpoint responder;
};

}  // namespace ndv::sim

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "tests/engine/simulation.hpp"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "engine/roce/grh.h"

namespace ndv::sim {
namespace {

Node& node_of(void* host) {
  return *static_cast<Node*>(host);
}

}  // namespace

void must(int result) {
  if (result != 0) {
    throw std::runtime_error("the engine refuses a valid call");
  }
}

void Network::at(std::uint64_t time, std::function<void()> action) {
  agenda_.emplace(time, std::move(action));
}

void Network::carry(const Packet& packet) {
  for (const std::uint64_t delay : fate(packet)) {
    at(now_ + delay, [this, packet] {
      for (Node* node : nodes_) {
        node->receive(packet);
      }
    });
  }
}

bool Network::step() {
  if (agenda_.empty()) {
    return false;
  }
  auto next = agenda_.extract(agenda_.begin());
  now_ = std::max(now_, next.key());
  next.mapped()();
  return true;
}

void Network::run(std::uint64_t duration) {
  const std::uint64_t end = now_ + duration;
  while (!agenda_.empty() && agenda_.begin()->first <= end) {
    step();
  }
}

const ndv_host_ops& Node::host_ops() {
  static const ndv_host_ops ops = [] {
    ndv_host_ops table{};
    table.pin = [](void* owner, u64 address, u32, ndv_pin* pin) {
      if (node_of(owner).pins_until_failure-- == 0) {
        return -EFAULT;
      }
      node_of(owner).pins++;
      pin->address = reinterpret_cast<void*>(address);
      return 0;
    };
    table.unpin = [](void* owner, ndv_pin*) { node_of(owner).pins--; };
    table.create_io_page = [](void* owner, u64, ndv_pin* page) {
      page->address = node_of(owner).io_page_.data();
      return 0;
    };
    table.destroy_io_page = [](void*, ndv_pin*) {};
    table.claim_qpns = [](void* host, u32* first) {
      *first = std::exchange(node_of(host).next_qpn_, node_of(host).next_qpn_ + NDV_QPN_BLOCK);
      return 0;
    };
    table.now = [](void* host) -> u64 { return node_of(host).network_.now(); };
    table.set_timer = [](void* host, void*, u32 qpn, u64 deadline) {
      Node& node = node_of(host);
      node.deadlines_[qpn] = deadline;
      node.network_.at(deadline + node.timer_lag, [&node, qpn, deadline] {
        if (node.deadlines_[qpn] == deadline) {
          node.deadlines_[qpn] = 0;
          ndv_qp_work(node.device, qpn);
        }
      });
    };
    table.schedule = [](void* host, void*, u32 qpn) {
      Node& node = node_of(host);
      node.network_.at(node.network_.now(), [&node, qpn] { ndv_qp_work(node.device, qpn); });
    };
    table.route = [](void* host, const ndv_path* path, u32) {
      Node& node = node_of(host);
      return std::ranges::equal(path->dgid, node.gid_) ? ndv_loopback_link(node.device) : node.link;
    };
    table.load_pages = [](void* owner, ndv_memory* memory) -> u64 {
      Bytes& bytes = *static_cast<Bytes*>(owner);
      *memory = {bytes.data(), nullptr, false};
      return bytes.size();
    };
    table.serve_pages = [](void* host, void*, ndv_page_request* request) {
      return node_of(host).serve_pages(*request);
    };
    table.event = [](void* owner, ndv_event event) { node_of(owner).events.push_back(event); };
    table.completion_event = [](void*) {};
    table.debug = [](void*, u32, const char*) {};
    return table;
  }();
  return ops;
}

Node::Node(Network& network, Family family, std::uint32_t budget, bool privileged)
    : network_(network) {
  static const ndv_link_ops link_ops = {send, nullptr, nullptr, nullptr, nullptr};
  const auto number = static_cast<std::uint8_t>(network.nodes_.size() + 1);
  if (family == Family::ipv4) {
    gid_ = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 192, 0, 2, number};
  } else {
    gid_ = {0x20, 0x01, 0x0d, 0xb8, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, number};
  }
  wire_ = {{&link_ops, 0, 2 * kPageSize, kWindow, true, false, 0, 0}, this};
  network.nodes_.push_back(this);

  const ndv_device_config config{&host_ops(), this, kPageSize, budget, 1};
  ndv_context_request request{};
  ndv_context_response response{};
  request.abi_version = NDV_ABI_VERSION;
  request.mappings[NDV_CONTEXT_UAR] = {
      NDV_MAPPING_IO_SPACE, {NDV_MAPPING_CACHED}, {}, kPageSize, 0};
  must(ndv_device_create(&config, &device));
  must(ndv_context_create(device, this, privileged, &request, &response, &context));
  must(ndv_pd_create(context, &pd));
  uar = reinterpret_cast<ndv_uar*>(io_page_.data());
}

Node::~Node() {
  std::erase(network_.nodes_, this);
  ndv_pd_destroy(pd);
  ndv_context_destroy(context);
  ndv_device_destroy(device);
}

ndv_path Node::path_to(const Node& other) const {
  ndv_path path{};
  std::ranges::copy(other.gid_, path.dgid);
  std::ranges::copy(gid_, path.sgid);
  path.hop_limit = 64;
  return path;
}

Packet Node::encode(const ndv_frame& frame) const {
  Packet packet{Bytes(ndv_roce_size(&frame)), ndv_roce_path(&frame), {}};
  packet.envelope.source_port = ndv_roce_source_port(&frame);
  if (!ndv_roce_encode(device, &frame, &packet.envelope, packet.bytes.data())) {
    packet.bytes.clear();
  }
  return packet;
}

Packet Node::encode(const ndv_frame_header& header, const Bytes& payload, const Node& to) const {
  const ndv_path path = path_to(to);
  ndv_span span{nullptr, reinterpret_cast<std::uintptr_t>(payload.data()),
                static_cast<u32>(payload.size()), 0};
  return encode(ndv_frame{header, {&span, 1}, &path});
}

ndv_link_verdict Node::send(ndv_link* link, const ndv_frame* frame, u64 /*receipt*/) {
  Node& node = *reinterpret_cast<Wire*>(link)->node;
  if (node.wire_verdict != NDV_LINK_TAKEN) {
    return node.wire_verdict;
  }
  const Packet packet = node.encode(*frame);
  if (packet.bytes.empty()) {
    return NDV_LINK_BUSY;
  }
  node.network_.carry(packet);
  return NDV_LINK_TAKEN;
}

void Node::receive(const Packet& packet) {
  ndv_frame frame;
  ndv_span span;
  if ((std::ranges::equal(packet.path.dgid, gid_) || ndv_gid_is_multicast(packet.path.dgid)) &&
      ndv_roce_decode(device, &packet.path, &packet.envelope, packet.bytes.data(),
                      static_cast<u32>(packet.bytes.size()), &frame, &span)) {
    ndv_receive(device, &wire_.link, &frame);
  }
}

}  // namespace ndv::sim

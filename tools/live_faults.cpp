// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The faults that need a process in the fabric, and last no longer than its last one.
#include <fmt/core.h>
#include <infiniband/verbs.h>

#include <algorithm>
#include <random>
#include <stdexcept>

#include "fabric/inquiry.hpp"
#include "fabric/nodes.hpp"
#include "fabric/roster.hpp"
#include "tools/fault.hpp"

namespace ndv::tools {
namespace {

using fabric::Response;
using fabric::Responses;
using fabric::control::Order;

class LiveFault {
 public:
  LiveFault(const fabric::Directory& directory, const FaultOptions& options);

  std::string remove_device() const;
  std::string break_qp() const;
  std::string upset_connection() const;
  std::string change_conditions() const;

 private:
  void require_port() const;
  // One of the numbers, by the seed.
  uint32_t choose(std::vector<uint32_t> numbers) const;
  std::string change(fabric::Conditions& conditions) const;
  std::string doom_connection(fabric::Conditions& conditions) const;

  const fabric::Directory& directory_;
  const FaultOptions& options_;
  const std::string on_node_ = options_.node.empty() ? "" : " on node " + options_.node;
  std::optional<unsigned> node_;
  Responses processes_;  // of that node, or of all
};

LiveFault::LiveFault(const fabric::Directory& directory, const FaultOptions& options)
    : directory_(directory), options_(options) {
  if (fabric::Roster(directory).member_indices().empty()) {
    throw std::runtime_error("no process has a device of fabric " + directory.path() + " open");
  }
  if (!options.node.empty()) {
    node_ = fabric::number_of_node(directory, options.node);
  }
  processes_ = ask_all(directory, {.order = Order::kReport}, node_);
  require_port();
}

// A node that has no process yet may come with any ports.
void LiveFault::require_port() const {
  const fabric::PortId port = options_.port;
  if (processes_.missing == 0 && !processes_.given.empty() &&
      std::ranges::none_of(processes_.given, [&](const Response& response) {
        return port.device < response.reply.devices && port.number <= response.reply.ports;
      })) {
    throw std::runtime_error(fmt::format("no process{} has port {} of {}", on_node_, port.number,
                                         fabric::device_name(port.device)));
  }
}

uint32_t LiveFault::choose(std::vector<uint32_t> numbers) const {
  std::ranges::sort(numbers);
  return numbers[std::mt19937_64(options_.seed)() % numbers.size()];
}

std::string LiveFault::remove_device() const {
  give_order(directory_, Order::kRemoveDevice, options_.port.device, node_);
  return fmt::format("{} is removed from the processes{} that had it open",
                     fabric::device_name(options_.port.device), on_node_);
}

std::string LiveFault::break_qp() const {
  std::vector<uint32_t> in_use;
  for (const Response& response : processes_.given) {
    for (const fabric::control::QpRecord& qp : response.qps) {
      if (qp.state != IBV_QPS_RESET && qp.state != IBV_QPS_ERR &&
          options_.qp.value_or(qp.number) == qp.number) {
        in_use.push_back(qp.number);
      }
    }
  }
  if (in_use.empty()) {
    throw std::runtime_error(
        (options_.qp ? fmt::format("QP {:#x} is not in use", *options_.qp) : "no QP is in use") +
        on_node_);
  }
  const uint32_t qp = choose(in_use);
  if (give_order(directory_, Order::kBreakQp, qp, node_) == 0) {
    throw std::runtime_error(fmt::format("QP {:#x} has gone", qp));
  }
  return fmt::format("QP {:#x} is in the error state", qp);
}

std::string LiveFault::upset_connection() const {
  std::vector<uint32_t> ids;
  std::map<uint32_t, uint32_t> qps;
  for (const Response& response : processes_.given) {
    for (const fabric::control::CmIdRecord& id : response.cm_ids) {
      if (id.is_established != 0 && options_.qp.value_or(id.qp) == id.qp) {
        ids.push_back(id.number);
        qps[id.number] = id.qp;
      }
    }
  }
  if (ids.empty()) {
    throw std::runtime_error(
        fmt::format("rdma_cm has no established connection{}{}",
                    options_.qp ? fmt::format(" of QP {:#x}", *options_.qp) : "", on_node_));
  }
  const uint32_t id = choose(ids);
  const bool changes = options_.event == CmEvent::kAddressChange;
  if (give_order(directory_, changes ? Order::kChangeAddress : Order::kIgnoreDisconnection, id,
                 node_) == 0) {
    throw std::runtime_error(fmt::format("the connection of QP {:#x} has gone", qps[id]));
  }
  return changes ? fmt::format("the connection of QP {:#x} has got ADDR_CHANGE", qps[id])
                 : fmt::format("a disconnection of QP {:#x} will go unanswered", qps[id]);
}

std::string LiveFault::doom_connection(fabric::Conditions& conditions) const {
  // These would be from before the fabric's last process left.
  if (std::exchange(conditions.dooms_connections, 1) == 0) {
    ::unlinkat(directory_.fd(), fabric::doomed_connection({}).c_str(), 0);
    for (const auto& [node, name] : fabric::list_nodes(directory_)) {
      ::unlinkat(directory_.fd(), fabric::doomed_connection(node).c_str(), 0);
    }
  }
  directory_.open(fabric::doomed_connection(node_));
  return fmt::format("the next attempt to connect{} will get UNREACHABLE", on_node_);
}

std::string LiveFault::change(fabric::Conditions& conditions) const {
  if (options_.fault == Fault::kCmEvent) {
    return doom_connection(conditions);
  }
  if (options_.fault == Fault::kDrop) {
    conditions.drops_per_million = options_.link.losses_per_million;
    conditions.seed = options_.seed;
    conditions.drop_serial = new_serial();
    return fmt::format("{}% of frames are lost, from seed {}",
                       conditions.drops_per_million / 10'000.0, options_.seed);
  }
  if (options_.fault == Fault::kDelay) {
    conditions.delay_nanoseconds = uint64_t{options_.microseconds} * 1000;
    return fmt::format("each request waits {} microseconds", options_.microseconds);
  }
  const fabric::PortId port = options_.port;
  const bool is_down = options_.fault == Fault::kPortDown;
  for (uint32_t& ports :
       std::span(conditions.down_ports).subspan(node_.value_or(0), node_ ? 1 : fabric::kMaxNodes)) {
    ports = is_down ? ports | port.bit() : ports & ~port.bit();
  }
  return fmt::format("port {} of {}{} is {}", port.number, fabric::device_name(port.device),
                     on_node_, is_down ? "down" : "up");
}

std::string LiveFault::change_conditions() const {
  fabric::Roster roster(directory_);
  fabric::Conditions conditions = roster.conditions();
  std::string outcome = change(conditions);
  roster.set_conditions(conditions);
  give_order(directory_, Order::kReadConditions, 0, node_);
  return outcome;
}

}  // namespace

std::string inject_live(const fabric::Directory& directory, const FaultOptions& options) {
  const LiveFault fault(directory, options);
  if (options.fault == Fault::kRemove) {
    return fault.remove_device();
  }
  if (options.fault == Fault::kQpError) {
    return fault.break_qp();
  }
  if (options.fault == Fault::kCmEvent && options.event != CmEvent::kUnreachable) {
    return fault.upset_connection();
  }
  return fault.change_conditions();
}

}  // namespace ndv::tools

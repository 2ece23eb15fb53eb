// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "tools/fault.hpp"

#include <fmt/core.h>
#include <infiniband/verbs.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <random>
#include <stdexcept>

#include "fabric/inquiry.hpp"
#include "fabric/roster.hpp"

namespace ndv::tools {
namespace {

using fabric::Response;
using fabric::Responses;
using fabric::control::Order;

// Returns how many objects were affected.
unsigned give_order(const fabric::Directory& directory, Order order, uint32_t subject = 0) {
  const Responses responses = ask_all(directory, {.order = order, .subject = subject});
  if (responses.missing != 0) {
    fmt::print(stderr, "ndv: {} of the processes did not answer, and will follow when they run\n",
               responses.missing);
  }
  unsigned affected = 0;
  for (const Response& response : responses.given) {
    affected += response.reply.affected;
  }
  return affected;
}

void require_port(const Responses& processes, fabric::PortId port) {
  if (processes.missing == 0 &&
      std::ranges::none_of(processes.given, [&](const Response& response) {
        return port.device < response.reply.devices && port.number <= response.reply.ports;
      })) {
    throw std::runtime_error(fmt::format("no process of the fabric has port {} of {}", port.number,
                                         fabric::device_name(port.device)));
  }
}

uint32_t choose_qp(const Responses& processes, const FaultOptions& options) {
  std::vector<uint32_t> in_use;
  for (const Response& response : processes.given) {
    for (const fabric::control::QpRecord& qp : response.qps) {
      if (qp.state != IBV_QPS_RESET && qp.state != IBV_QPS_ERR &&
          options.qp.value_or(qp.number) == qp.number) {
        in_use.push_back(qp.number);
      }
    }
  }
  if (in_use.empty()) {
    throw std::runtime_error(options.qp ? fmt::format("QP {:#x} is not in use", *options.qp)
                                        : "no QP is in use");
  }
  std::ranges::sort(in_use);
  return in_use[std::mt19937_64(options.seed)() % in_use.size()];
}

// Returns the words for it.
std::string change(fabric::Conditions& conditions, const FaultOptions& options) {
  const std::string port =
      fmt::format("port {} of {}", options.port.number, fabric::device_name(options.port.device));
  switch (options.fault) {
    case Fault::kPortDown:
      conditions.down_ports |= options.port.bit();
      return port + " is down";
    case Fault::kPortUp:
      conditions.down_ports &= ~options.port.bit();
      return port + " is up";
    case Fault::kDrop:
      conditions.drops_per_million = std::lround(options.percent * 10'000);
      conditions.seed = options.seed;
      return fmt::format("{}% of frames are lost, from seed {}", options.percent, options.seed);
    default:
      conditions.delay_nanoseconds = uint64_t{options.microseconds} * 1000;
      return fmt::format("each request waits {} microseconds", options.microseconds);
  }
}

}  // namespace

void inject(const FaultOptions& options) {
  if (!std::filesystem::exists(options.fabric)) {
    throw std::runtime_error("there is no fabric " + options.fabric);
  }
  const fabric::Directory directory(options.fabric);
  const Responses processes = ask_all(directory, {.order = Order::kReport});
  if (processes.given.empty() && processes.missing == 0) {
    throw std::runtime_error("no process has a device of fabric " + directory.path() + " open");
  }
  require_port(processes, options.port);
  if (options.fault == Fault::kRemove) {
    give_order(directory, Order::kRemoveDevice, options.port.device);
    fmt::print("{} is removed from the processes that had it open\n",
               fabric::device_name(options.port.device));
  } else if (options.fault == Fault::kQpError) {
    const uint32_t qp = choose_qp(processes, options);
    if (give_order(directory, Order::kBreakQp, qp) == 0) {
      throw std::runtime_error(fmt::format("QP {:#x} has gone", qp));
    }
    fmt::print("QP {:#x} is in the error state\n", qp);
  } else {
    fabric::Roster roster(directory);
    fabric::Conditions conditions = roster.conditions();
    const std::string outcome = change(conditions, options);
    roster.set_conditions(conditions);
    give_order(directory, Order::kReadConditions);
    fmt::print("{}\n", outcome);
  }
}

}  // namespace ndv::tools

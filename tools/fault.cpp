// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "tools/fault.hpp"

#include <fmt/core.h>
#include <sys/file.h>

#include <filesystem>
#include <random>
#include <set>
#include <stdexcept>

#include "embedded/sysfs/device_tree.hpp"
#include "fabric/inquiry.hpp"
#include "fabric/ledger.hpp"
#include "fabric/nodes.hpp"

namespace ndv::tools {
namespace {

// Commands that run at once must not lose each other's changes. No device waits for this lock.
fabric::Descriptor await_other_commands(const fabric::Directory& directory) {
  fabric::Descriptor file = directory.open("faults.lock");
  fabric::check(TEMP_FAILURE_RETRY(::flock(file.get(), LOCK_EX)), "cannot lock the faults");
  return file;
}

// It may be a misspelling.
void note_unused_nodes(const fabric::Directory& directory, const FaultOptions& options) {
  std::set<std::string> names(options.from.begin(), options.from.end());
  names.insert(options.to.begin(), options.to.end());
  names.insert(options.node);
  names.erase("");
  if (!names.empty()) {
    for (const auto& [node, totals] : fabric::read_totals_by_node(directory)) {
      names.erase(fabric::name_of_node(directory, node));
    }
  }
  std::string list;
  for (const std::string& name : names) {
    list += (list.empty() ? "" : ", ") + name;
  }
  if (!names.empty()) {
    fmt::print(stderr, "ndv: note: no device has been used on {} {} yet\n",
               names.size() == 1 ? "node" : "the nodes", list);
  }
}

// The device can no longer be opened by the time that its users lose it.
std::string change_plug(const fabric::Directory& directory, const FaultOptions& options) {
  using fabric::control::Order;
  const bool plugs = options.fault == Fault::kPlug;
  const unsigned device = options.port.device;
  auto faults = fabric::StandingFaults::read(directory);
  faults.set_plugged(device, options.node, plugs);
  faults.write(directory);
  give_order(directory, Order::kReadConditions);
  sysfs::follow_unplugging(directory, faults);
  if (!plugs && options.node.empty()) {
    give_order(directory, Order::kRemoveDevice, device);
  }
  for (const auto& [number, name] : fabric::list_nodes(directory)) {
    if (!plugs && name == options.node) {
      give_order(directory, Order::kRemoveDevice, device, number);
    }
  }
  return fmt::format("{}{} is {}", fabric::device_name(device),
                     options.node.empty() ? "" : " of node " + options.node,
                     plugs ? "plugged in" : "unplugged");
}

std::string carry_out(const fabric::Directory& directory, const FaultOptions& options) {
  switch (options.fault) {
    case Fault::kLink:
    case Fault::kPartition:
    case Fault::kHeal:
      return change_links(directory, options);
    case Fault::kUnplug:
    case Fault::kPlug:
      return change_plug(directory, options);
    case Fault::kCrash:
      return crash_node(directory, options.node);
    default:
      return inject_live(directory, options);
  }
}

}  // namespace

unsigned give_order(const fabric::Directory& directory, fabric::control::Order order,
                    uint32_t subject, std::optional<unsigned> node) {
  const fabric::Responses responses =
      ask_all(directory, {.order = order, .subject = subject}, node);
  if (responses.missing != 0) {
    fmt::print(stderr, "ndv: {} of the processes did not answer, and will follow when they run\n",
               responses.missing);
  }
  unsigned affected = 0;
  for (const fabric::Response& response : responses.given) {
    affected += response.reply.affected;
  }
  return affected;
}

uint32_t new_serial() {
  return std::random_device()() | 1;
}

void inject(const FaultOptions& options) {
  const bool stands = options.fault == Fault::kLink || options.fault == Fault::kPartition ||
                      options.fault == Fault::kUnplug;
  if (!stands && !std::filesystem::exists(options.fabric)) {
    // A script may start by ending whatever an earlier run has left.
    if (options.fault != Fault::kHeal && options.fault != Fault::kPlug) {
      throw std::runtime_error("there is no fabric " + options.fabric);
    }
    fmt::print("there is no fabric {}, and so no fault\n", options.fabric);
    return;
  }
  const fabric::Directory directory(options.fabric);
  const fabric::Descriptor lock = await_other_commands(directory);
  const std::string outcome = carry_out(directory, options);
  note_unused_nodes(directory, options);
  fmt::print("{}\n", outcome);
}

}  // namespace ndv::tools

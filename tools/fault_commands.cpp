// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The command line of ndv fault.
#include <fmt/core.h>

#include <algorithm>

#include "fabric/nodes.hpp"
#include "fabric/words.hpp"
#include "tools/command_line.hpp"
#include "tools/units.hpp"

namespace ndv::tools {
namespace {

struct CmEventName {
  std::string_view name;
  CmEvent event;
};

constexpr CmEventName kCmEvents[] = {
    {"addr-change", CmEvent::kAddressChange},
    {"unreachable", CmEvent::kUnreachable},
    {"unanswered-disconnect", CmEvent::kUnansweredDisconnect},
};

// Also as librdmacm spells it.
CmEvent cm_event_in(std::string_view text) {
  std::string name(fabric::without_prefix(text, "RDMA_CM_EVENT_"));
  std::ranges::replace(name, '_', '-');
  const CmEventName* found = fabric::find_by_name(kCmEvents, name);
  if (found == nullptr) {
    throw std::invalid_argument(
        fmt::format("'{}' is not one of {}", text, fabric::list_of_names(kCmEvents)));
  }
  return found->event;
}

std::vector<std::string> nodes_in(std::string_view list) {
  std::vector<std::string> names;
  do {
    names.emplace_back(fabric::take_field(list, ","));
    if (const std::string flaw = fabric::flaw_in_node_name(names.back()); !flaw.empty()) {
      throw std::invalid_argument(flaw);
    }
  } while (!list.empty());
  return names;
}

// `read` throws std::invalid_argument.
template <typename Value, typename Read>
CLI::Option* add_value(CLI::App* command, const char* name, Value& value, Read read,
                       const char* purpose) {
  const auto take = [name, &value, read](const CLI::results_t& texts) {
    try {
      value = read(texts.front());
      return true;
    } catch (const std::invalid_argument& error) {
      throw CLI::ValidationError(name, error.what());
    }
  };
  return command->add_option(name, CLI::callback_t(take), purpose)->type_name("TEXT");
}

bool is_among(Fault fault, std::initializer_list<Fault> faults) {
  return std::ranges::count(faults, fault) != 0;
}

}  // namespace

CLI::App* CommandLine::add_fault(Fault fault, const char* name, const char* purpose,
                                 const char* example) {
  using enum Fault;
  constexpr uint32_t kHighestQp = 0xffffff;
  FaultOptions& options = fault_options_;
  CLI::App* command = add_command(*faults_, name, purpose, example, [this, &options] {
    options.fabric = fabric_;
    options.port.device = device_.back() - '0';
    inject(options);
    return 0;
  });
  command->preparse_callback([&options, fault](size_t) { options.fault = fault; });
  add_fabric_option(command);
  if (is_among(fault, {kPortDown, kPortUp, kRemove, kUnplug, kPlug, kQpError, kCmEvent})) {
    command->add_option("--node", options.node, "Only on this node (default: on all)")
        ->type_name("NAME")
        ->check(node_name());
  }
  if (is_among(fault, {kPortDown, kPortUp, kRemove, kUnplug, kPlug})) {
    std::vector<std::string> names(fabric::kMaxDevices);
    for (unsigned device = 0; device < fabric::kMaxDevices; ++device) {
      names[device] = fabric::device_name(device);
    }
    command->add_option("--device", device_, "The device (default: ndv0)")
        ->check(CLI::IsMember(names));
  }
  if (is_among(fault, {kPortDown, kPortUp})) {
    command->add_option("--port", options.port.number, "Its port (default: 1)")
        ->transform(whole_number(1, fabric::kMaxPorts));
  }
  if (is_among(fault, {kQpError, kCmEvent})) {
    command
        ->add_option_function<uint32_t>(
            "--qp", [&options](uint32_t number) { options.qp = number; },
            "The QP's number (default: any that is in use)")
        ->transform(whole_number(0, kHighestQp));
  }
  if (is_among(fault, {kQpError, kCmEvent, kDrop, kLink})) {
    command->add_option("--seed", options.seed, "For the random choices (default: 1)")
        ->transform(whole_number(0, UINT32_MAX));
  }
  if (is_among(fault, {kLink, kPartition, kHeal})) {
    add_value(command, "from", options.from, nodes_in, "The nodes at one end")
        ->type_name("A[,B...]")
        ->required(fault != kHeal);
    add_value(command, "to", options.to, nodes_in, "Those at the other")
        ->type_name("C[,D...]")
        ->required(fault != kHeal);
    command->add_flag("--one-way", options.is_one_way, "Only from the first to the second");
  }
  return command;
}

void CommandLine::add_device_faults() {
  constexpr uint32_t kLongestDelay = 60'000'000;
  FaultOptions& options = fault_options_;
  add_fault(Fault::kPortDown, "port-down", "Take a port down", "ndv fault port-down --port 2");
  add_fault(Fault::kPortUp, "port-up", "Bring it up again", "ndv fault port-up --port 2");
  add_fault(Fault::kRemove, "remove", "Remove a device from the processes that have it open",
            "ndv fault remove --device ndv1");
  add_fault(Fault::kUnplug, "unplug", "Remove a device, and take it off the list",
            "ndv fault unplug --node a");
  add_fault(Fault::kPlug, "plug", "Put it back", "ndv fault plug --node a");
  add_fault(Fault::kQpError, "qp-error", "Put a QP in the error state",
            "ndv fault qp-error --qp 0x402");
  add_value(add_fault(Fault::kCmEvent, "cm-event", "Upset one connection of rdma_cm",
                      "ndv fault cm-event addr-change --node a"),
            "event", options.event, cm_event_in,
            "addr-change, unreachable or unanswered-disconnect")
      ->type_name("EVENT")
      ->required();
  add_value(add_fault(Fault::kDrop, "drop", "Lose frames at random", "ndv fault drop 5 --seed 7"),
            "percent", options.link.losses_per_million, millionths_in, "How many; 0 ends the fault")
      ->type_name("PERCENT")
      ->required();
  add_fault(Fault::kDelay, "delay", "Hold each request back", "ndv fault delay 500")
      ->add_option("microseconds", options.microseconds, "How long; 0 ends the fault")
      ->transform(whole_number(0, kLongestDelay))
      ->required();
}

void CommandLine::add_link_faults() {
  fabric::LinkFault& fault = fault_options_.link;
  CLI::App* link = add_fault(Fault::kLink, "link", "Make the link between nodes slow or lossy",
                             "ndv fault link a b --latency 50us --bandwidth 10gbit");
  add_value(link, "--latency", fault.latency_nanoseconds, nanoseconds_in, "One way, as in 50us")
      ->type_name("TIME");
  add_value(link, "--jitter", fault.jitter_nanoseconds, nanoseconds_in,
            "By how much it varies, up and down")
      ->type_name("TIME");
  add_value(link, "--bandwidth", fault.bits_per_second, bits_per_second_in, "As in 10gbit")
      ->type_name("RATE");
  add_value(link, "--loss", fault.losses_per_million, millionths_in, "Of its frames, as in 0.1%")
      ->type_name("PERCENT");
  add_fault(Fault::kPartition, "partition", "Let nothing pass between nodes",
            "ndv fault partition a b,c");
  add_fault(Fault::kHeal, "heal", "End the link faults and partitions between nodes, or all",
            "ndv fault heal a b");
  add_fault(Fault::kCrash, "crash", "Kill a node's processes, as a power cut would",
            "ndv fault crash a")
      ->add_option("node", fault_options_.node, "Its name")
      ->check(node_name())
      ->required();
}

void CommandLine::add_faults() {
  faults_ = add_command(app_, "fault", "Inject a fault into an embedded fabric",
                        "ndv fault partition a b,c");
  add_fabric_option(faults_);
  add_link_faults();
  add_device_faults();
}

void CommandLine::check_fault_usage() const {
  const FaultOptions& options = fault_options_;
  const CLI::App* link = faults_->get_subcommand("link");
  const auto shared = std::ranges::find_first_of(options.from, options.to);
  if (options.from.empty() != options.to.empty() || (options.is_one_way && options.to.empty())) {
    throw CLI::ValidationError("heal takes the nodes at both ends, or none");
  }
  if (shared != options.from.end() &&
      (options.fault == Fault::kPartition || options.from.size() + options.to.size() == 2)) {
    throw CLI::ValidationError(fmt::format("node {} is at both ends", *shared));
  }
  if (options.fault == Fault::kLink && link->count("--latency") + link->count("--jitter") +
                                               link->count("--bandwidth") + link->count("--loss") ==
                                           0) {
    throw CLI::RequiredError("one of --latency, --bandwidth and --loss");
  }
  if (options.link.jitter_nanoseconds > options.link.latency_nanoseconds) {
    throw CLI::ValidationError("--jitter", "it cannot be more than --latency");
  }
  if (options.fault == Fault::kCmEvent && options.event == CmEvent::kUnreachable && options.qp) {
    throw CLI::ValidationError("--qp", "unreachable is for the next attempt, whichever QP it has");
  }
}

}  // namespace ndv::tools

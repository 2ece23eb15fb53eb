// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The status, for people.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "fabric/nodes.hpp"
#include "tools/fault.hpp"
#include "tools/status.hpp"

namespace ndv::tools {
namespace {

// A process chooses its own name, which must not reach a terminal as a control sequence.
std::string printable(const Json& value) {
  std::string text = value.is_string() ? value.get<std::string>() : "?";
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = [&](size_t at) { return static_cast<unsigned char>(text[at]); };
    if (byte(i) < ' ' || byte(i) == 0x7f) {
      text[i] = '?';
    } else if (byte(i) == 0xc2 && byte(i + 1) >= 0x80 && byte(i + 1) < 0xa0) {
      text.replace(i, 2, "?");  // the second set of controls, in UTF-8
    }
  }
  return text;
}

uint64_t whole(const Json& value) {
  return value.get<uint64_t>();
}

// Those that are not zero.
std::string counters_line(const char* indent, const Json& counters) {
  std::string line;
  for (const auto& [name, value] : counters.items()) {
    if (whole(value) != 0) {
      line += fmt::format("{}{} {}", line.empty() ? indent : ", ", name, whole(value));
    }
  }
  return line.empty() ? line : line + "\n";
}

// With their rates, where they have any.
std::string counts_lines(const Json& entry) {
  return counters_line("  ", entry["counters"]) +
         counters_line("  each second: ", entry.value("rates", Json()));
}

// Two directions that are alike share a line.
std::string link_lines(const Json& links) {
  std::map<std::pair<std::string, std::string>, std::string> faults;
  for (const Json& link : links) {
    faults[{printable(link["from"]), printable(link["to"])}] = link_fault_as_text(
        {.latency_nanoseconds = whole(link["latency_nanoseconds"]),
         .jitter_nanoseconds = whole(link["jitter_nanoseconds"]),
         .bits_per_second = link["bits_per_second"].is_null() ? 0 : whole(link["bits_per_second"]),
         .losses_per_million =
             static_cast<uint32_t>(std::lround(link["loss_percent"].get<double>() * 10'000)),
         .seed = link["seed"].is_null() ? 0 : link["seed"].get<uint32_t>(),
         .is_cut = link["partitioned"] == true ? 1U : 0U});
  }
  std::string text;
  for (const auto& [ends, words] : faults) {
    const auto back = faults.find({ends.second, ends.first});
    const bool is_mutual = back != faults.end() && back->second == words;
    if (!is_mutual || ends.first < ends.second) {
      text += fmt::format("  fault: {} {} {}: {}\n", ends.first, is_mutual ? "<->" : "->",
                          ends.second, words);
    }
  }
  return text;
}

std::string fabric_lines(const Json& fabric) {
  std::string text = fmt::format("fabric {}\n", printable(fabric["path"]));
  if (fabric["drop_percent"] != 0) {
    text += fmt::format("  fault: {}% of frames are lost\n", fabric["drop_percent"].get<double>());
  }
  if (fabric["delay_microseconds"] != 0) {
    text += fmt::format("  fault: requests wait {} microseconds\n",
                        whole(fabric["delay_microseconds"]));
  }
  text += link_lines(fabric["links"]);
  for (const Json& plug : fabric["plugs"]) {
    text += fmt::format("  fault: {} is {} on {}\n", printable(plug["device"]),
                        plug["unplugged"] == true ? "unplugged" : "plugged in again",
                        plug["node"].is_null() ? "every node" : "node " + printable(plug["node"]));
  }
  if (fabric["silent_processes"] != 0) {
    text += fmt::format("  processes that do not answer, and may be stopped: {}\n",
                        whole(fabric["silent_processes"]));
  }
  return text + counts_lines(fabric);
}

std::string node_lines(const Json& node) {
  std::string text =
      fmt::format("node {}: GID {}, LID {}, processes {}\n", printable(node["name"]),
                  printable(node["gid"]), whole(node["lid"]), whole(node["processes"]));
  for (const Json& port : node["down_ports"]) {
    text += fmt::format("  fault: port {} of {} is down\n", whole(port["port"]),
                        printable(port["device"]));
  }
  return text + counts_lines(node);
}

std::string size_as_text(uint64_t bytes) {
  constexpr std::array kUnits{"B", "KiB", "MiB", "GiB", "TiB"};
  const size_t power = std::min<size_t>((std::bit_width(bytes | 1) - 1) / 10, kUnits.size() - 1);
  return fmt::format("{:.4g} {}",
                     std::ldexp(static_cast<double>(bytes), -10 * static_cast<int>(power)),
                     kUnits.at(power));
}

// A matrix, or a list where that would be too wide.
std::string traffic_lines(const Json& traffic, bool has_rates) {
  constexpr size_t kMostColumns = 8;
  std::set<std::string> nodes;
  std::map<std::pair<std::string, std::string>, std::string> cells;
  size_t width = 0;
  for (const Json& entry : traffic) {
    const std::string from = *nodes.insert(printable(entry["from"])).first;
    const std::string to = *nodes.insert(printable(entry["to"])).first;
    const Json& counts = entry[has_rates ? "rates" : "counters"];
    const std::string& cell = cells[{from, to}] =
        size_as_text(whole(counts["bytes"])) + (has_rates ? "/s" : "") +
        (counts["lost_frames"] != 0 ? fmt::format(" ({} lost)", whole(counts["lost_frames"])) : "");
    width = std::max({width, cell.size(), from.size(), to.size()});
  }
  std::string text = nodes.empty() ? "" : "traffic, from each row to each column\n";
  if (nodes.size() > kMostColumns) {
    text = "traffic\n";
    for (const auto& [ends, cell] : cells) {
      text += fmt::format("  {} -> {}: {}\n", ends.first, ends.second, cell);
    }
    return text;
  }
  std::vector<std::string> rows(nodes.begin(), nodes.end());
  rows.insert(rows.begin(), nodes.empty() ? 0 : 1, "");
  for (const std::string& from : rows) {
    text += fmt::format("  {:<{}}", from, width);
    for (const std::string& to : nodes) {
      const auto cell = cells.find({from, to});
      text += fmt::format("  {:>{}}",
                          from.empty()          ? to
                          : cell != cells.end() ? cell->second
                                                : "-",
                          width);
    }
    text += "\n";
  }
  return text;
}

// A fabric that is one machine needs no word about nodes, and nor do namespaces that have gone.
std::vector<Json> nodes_to_show(const Json& fabric) {
  std::vector<Json> nodes;
  bool has_name = false;
  for (const Json& node : fabric.is_null() ? Json::array() : fabric["nodes"]) {
    const bool is_named = !fabric::is_node_of_namespace(printable(node["name"]));
    has_name |= is_named;
    if (is_named || node["processes"] != 0) {
      nodes.push_back(node);
    }
  }
  return has_name || nodes.size() > 1 ? nodes : std::vector<Json>();
}

std::string place_of(const Json& entry, bool names_node) {
  const bool has_node = names_node && !entry["node"].is_null();
  return printable(entry["host"]) + (has_node ? ", on node " + printable(entry["node"]) : "");
}

std::string device_lines(const Json& device, bool names_node) {
  std::string text =
      fmt::format("device {} ({})\n", printable(device["name"]), place_of(device, names_node));
  for (const Json& port : device["ports"]) {
    text += fmt::format("  port {}: {}, {}{}\n", whole(port["number"]), printable(port["state"]),
                        printable(port["link_layer"]),
                        port["netdev"].is_null() ? "" : ", on " + printable(port["netdev"]));
  }
  return text + counters_line("  ", device.value("counters", Json()));
}

std::string qp_lines(const Json& qp) {
  std::string text =
      fmt::format("  QP {:#x} on {}: {}, {}", whole(qp["number"]), printable(qp["device"]),
                  printable(qp["type"]), printable(qp["state"]));
  if (!qp["peer"].is_null()) {
    text += fmt::format(", to QP {:#x} at {}", whole(qp["peer"]["number"]),
                        printable(qp["peer"]["gid"]));
  }
  text += "\n" + counters_line("    ", qp["counters"]);
  return qp["error"].is_null() ? text : text + "    error: " + printable(qp["error"]) + "\n";
}

std::string region_line(const Json& region) {
  std::string text = "  region";
  if (!region["key"].is_null()) {
    text += fmt::format(" {:#x}", whole(region["key"]));
  }
  text += fmt::format(" on {}: {} B", printable(region["device"]), whole(region["length"]));
  if (!region["address"].is_null()) {
    text += fmt::format(" at {:#x}", whole(region["address"]));
  }
  for (const Json& right : region["access"]) {
    text += ", " + printable(right);
  }
  return text + "\n";
}

std::string process_lines(const Json& process, bool names_node) {
  std::string text = fmt::format("process {} ({}, {})\n", process["pid"].get<int>(),
                                 printable(process["command"]), place_of(process, names_node));
  text += counters_line("  ", process["counters"]);
  for (const Json& qp : process["qps"]) {
    text += qp_lines(qp);
  }
  for (const Json& region : process["regions"]) {
    text += region_line(region);
  }
  return text;
}

}  // namespace

std::string status_as_text(const Json& status) {
  const Json& fabric = status["fabric"];
  const std::vector<Json> nodes = nodes_to_show(fabric);
  std::string text = fabric.is_null() ? "" : fabric_lines(fabric);
  for (const Json& node : nodes) {
    text += node_lines(node);
  }
  text += fabric.is_null() ? "" : traffic_lines(fabric["traffic"], fabric.contains("rates"));
  for (const Json& device : status["devices"]) {
    text += device_lines(device, !nodes.empty());
  }
  for (const Json& process : status["processes"]) {
    text += process_lines(process, !nodes.empty());
  }
  return status["devices"].empty() ? text + "no device is in use\n" : text;
}

}  // namespace ndv::tools

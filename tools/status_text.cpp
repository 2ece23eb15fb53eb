// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The status, for people.
#include <fmt/core.h>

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

std::string fabric_lines(const Json& fabric) {
  std::string text = fmt::format("fabric {}\n", printable(fabric["path"]));
  if (fabric["drop_percent"] != 0) {
    text += fmt::format("  fault: {}% of frames are lost\n", fabric["drop_percent"].get<double>());
  }
  if (fabric["delay_microseconds"] != 0) {
    text += fmt::format("  fault: requests wait {} microseconds\n",
                        whole(fabric["delay_microseconds"]));
  }
  if (fabric["silent_processes"] != 0) {
    text += fmt::format("  processes that do not answer, and may be stopped: {}\n",
                        whole(fabric["silent_processes"]));
  }
  return text + counters_line("  ", fabric["counters"]);
}

std::string device_lines(const Json& device) {
  std::string text =
      fmt::format("device {} ({})\n", printable(device["name"]), printable(device["host"]));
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

std::string process_lines(const Json& process) {
  std::string text = fmt::format("process {} ({}, {})\n", process["pid"].get<int>(),
                                 printable(process["command"]), printable(process["host"]));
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
  std::string text = status["fabric"].is_null() ? "" : fabric_lines(status["fabric"]);
  for (const Json& device : status["devices"]) {
    text += device_lines(device);
  }
  for (const Json& process : status["processes"]) {
    text += process_lines(process);
  }
  return status["devices"].empty() ? text + "no device is in use\n" : text;
}

}  // namespace ndv::tools

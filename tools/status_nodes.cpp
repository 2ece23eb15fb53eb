// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// The part of the status that is about nodes.
#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <cmath>

#include "fabric/ledger.hpp"
#include "fabric/nodes.hpp"
#include "fabric/roster.hpp"
#include "fabric/standing_faults.hpp"
#include "fabric/traffic.hpp"
#include "tools/status.hpp"

namespace ndv::tools {
namespace {

// In the order of the names, since the numbers depend on which node came first.
using NodeNames = std::vector<std::pair<unsigned, std::string>>;

Json down_ports_json(uint32_t down_ports) {
  Json ports = Json::array();
  for (const fabric::PortId port :
       fabric::Shape{fabric::kMaxDevices, fabric::kMaxPorts, false, {}, {}}.all_ports()) {
    if ((down_ports & port.bit()) != 0) {
      ports.push_back({{"device", fabric::device_name(port.device)}, {"port", port.number}});
    }
  }
  return ports;
}

Json nodes_json(const fabric::Directory& directory, const NodeNames& names,
                const fabric::Responses& processes) {
  const fabric::Conditions conditions = fabric::Roster(directory).conditions();
  auto totals = fabric::read_totals_by_node(directory);
  Json nodes = Json::array();
  for (const auto& [number, name] : names) {
    const fabric::PortId port{0, 1, number};
    const uint64_t guid = fabric::node_guid(0, number);
    nodes.push_back(
        {{"name", name},
         {"guid", fmt::format("{:04x}:{:04x}:{:04x}:{:04x}", guid >> 48, guid >> 32 & 0xffff,
                              guid >> 16 & 0xffff, guid & 0xffff)},
         {"gid", gid_as_text(port.gid())},
         {"lid", port.lid()},
         {"processes", std::ranges::count(processes.given, number, &fabric::Response::node)},
         {"down_ports", down_ports_json(conditions.down_ports[number])},
         {"counters", counters_json(totals[number])}});
  }
  return nodes;
}

Json links_json(const fabric::StandingFaults& faults) {
  Json links = Json::array();
  for (const auto& [ends, fault] : faults.links) {
    links.push_back(
        {{"from", ends.first},
         {"to", ends.second},
         {"partitioned", fault.is_cut != 0},
         {"latency_nanoseconds", fault.latency_nanoseconds},
         {"jitter_nanoseconds", fault.jitter_nanoseconds},
         {"bits_per_second", fault.bits_per_second != 0 ? Json(fault.bits_per_second) : Json()},
         {"loss_percent", fault.losses_per_million / 10'000.0},
         {"seed", fault.serial != 0 ? Json(fault.seed) : Json()}});
  }
  return links;
}

Json plugs_json(const fabric::StandingFaults& faults) {
  Json plugs = Json::array();
  for (const auto& [place, is_unplugged] : faults.unplugged) {
    plugs.push_back({{"device", fabric::device_name(place.first)},
                     {"node", place.second.empty() ? Json() : Json(place.second)},
                     {"unplugged", is_unplugged}});
  }
  return plugs;
}

Json traffic_json(const fabric::Directory& directory, const NodeNames& names) {
  const auto load = [](uint64_t& count) { return std::atomic_ref(count).load(); };
  Json list = Json::array();
  for (const auto& [node, from] : names) {
    const auto traffic = fabric::look_at_traffic(directory, node);
    for (const auto& [other, to] : names) {
      fabric::LinkTraffic* link = traffic ? &(*traffic)[other] : nullptr;
      if (link != nullptr && load(link->frames) + load(link->lost_frames) != 0) {
        const Json counters{{"frames", load(link->frames)},
                            {"bytes", load(link->bytes)},
                            {"lost_frames", load(link->lost_frames)}};
        list.push_back({{"from", from}, {"to", to}, {"counters", counters}});
      }
    }
  }
  return list;
}

void add_rates_to(Json& entry, const Json& counters_before, double seconds) {
  Json rates = Json::object();
  for (const auto& [name, value] : entry["counters"].items()) {
    const auto before = counters_before.is_null() ? 0 : counters_before[name].get<uint64_t>();
    const uint64_t gain = value.get<uint64_t>() - std::min(before, value.get<uint64_t>());
    rates[name] = std::llround(static_cast<double>(gain) / seconds);
  }
  entry["rates"] = rates;
}

}  // namespace

void add_nodes(const fabric::Directory& directory, const fabric::Responses& processes,
               Json& fabric) {
  const auto numbered = fabric::list_nodes(directory);
  NodeNames names(numbered.begin(), numbered.end());
  std::ranges::sort(names, {}, &NodeNames::value_type::second);
  const auto faults = fabric::StandingFaults::read(directory);
  fabric["nodes"] = nodes_json(directory, names, processes);
  fabric["links"] = links_json(faults);
  fabric["plugs"] = plugs_json(faults);
  fabric["traffic"] = traffic_json(directory, names);
}

void add_rates(const Json& before, double seconds, Json& fabric) {
  const auto key_of = [](const Json& entry) {
    return entry.value("name", "") + entry.value("from", "") + "," + entry.value("to", "");
  };
  add_rates_to(fabric, before["counters"], seconds);
  for (const char* list : {"nodes", "traffic"}) {
    std::map<std::string, Json> counters;
    for (const Json& entry : before[list]) {
      counters[key_of(entry)] = entry["counters"];
    }
    for (Json& entry : fabric[list]) {
      add_rates_to(entry, counters[key_of(entry)], seconds);
    }
  }
}

}  // namespace ndv::tools

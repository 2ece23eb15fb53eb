// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Collects the status as the JSON that docs/ndv.md describes.
#include "tools/status.hpp"

#include <arpa/inet.h>
#include <rdma/rdma_netlink.h>

#include <cstdio>
#include <cstring>
#include <functional>
#include <map>
#include <thread>

#include "abi/commands.h"
#include "embedded/sysfs/device_tree.hpp"
#include "fabric/ledger.hpp"
#include "fabric/nodes.hpp"
#include "fabric/roster.hpp"
#include "fabric/words.hpp"
#include "tools/kernel_devices.hpp"

namespace ndv::tools {
namespace {

using fabric::text_in;

Json text_or_null(const std::string& text) {
  return text.empty() ? Json() : Json(text);
}

Json name_at(std::initializer_list<const char*> names, uint64_t index) {
  return index < names.size() ? Json(names.begin()[index]) : Json();
}

Json counters_by(const std::function<uint64_t(ndv_counter)>& value_of) {
  Json json;
  for (int i = 0; i < NDV_COUNTERS; ++i) {
    const auto counter = static_cast<ndv_counter>(i);
    json[ndv_counter_name(counter)] = value_of(counter);
  }
  return json;
}

const char* traffic_name(int index) {
  return ndv_counter_name(static_cast<ndv_counter>(NDV_COUNT_COMPLETED_REQUESTS + index));
}

Json qp_json(const std::string& device, const fabric::control::QpRecord& qp) {
  Json traffic;
  for (int i = 0; i < NDV_TRAFFIC_COUNTS; ++i) {
    traffic[traffic_name(i)] = qp.traffic[i];
  }
  const Json peer{{"number", qp.peer_number}, {"gid", gid_as_text(qp.peer_gid)}};
  return {{"device", device},
          {"port", qp.port},
          {"number", qp.number},
          {"type", name_at({"SMI", "GSI", "RC", "UC", "UD"}, qp.type)},
          {"state", name_at({"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"}, qp.state)},
          {"peer", qp.peer_number != 0 ? peer : Json()},
          {"counters", traffic},
          {"error", text_or_null(text_in(qp.failure))}};
}

Json access_json(uint32_t access) {
  constexpr std::array kRights{"local_write", "remote_write", "remote_read", "remote_atomic",
                               "bind"};
  Json rights = Json::array();
  for (size_t bit = 0; bit < kRights.size(); ++bit) {
    if ((access >> bit & 1) != 0) {
      rights.push_back(kRights[bit]);
    }
  }
  return rights;
}

Json process_json(const char* host, int pid, const std::string& command) {
  return {{"host", host},       {"node", Json()},       {"pid", pid},
          {"command", command}, {"qps", Json::array()}, {"regions", Json::array()},
          {"counters", Json()}};
}

Json embedded_process(const fabric::Response& response, const std::string& node) {
  Json process = process_json("embedded", response.reply.pid, text_in(response.reply.command));
  for (const fabric::control::QpRecord& qp : response.qps) {
    process["qps"].push_back(qp_json(fabric::device_name(qp.device), qp));
  }
  for (const fabric::control::RegionRecord& region : response.regions) {
    process["regions"].push_back({{"device", fabric::device_name(region.device)},
                                  {"key", region.key},
                                  {"address", region.address},
                                  {"length", region.length},
                                  {"access", access_json(region.access)}});
  }
  process["node"] = node;
  process["counters"] = counters_json(response.reply.counts);
  return process;
}

Json port_json(unsigned number, bool active, bool infiniband, const std::string& netdev) {
  return {{"number", number},
          {"state", active ? "active" : "down"},
          {"link_layer", infiniband ? "ib" : "ethernet"},
          {"netdev", text_or_null(netdev)}};
}

// Processes may see their devices in different shapes, and each is listed once for its node.
void add_embedded_devices(const fabric::Shape& shape, sysfs::NodeState state, Json& devices) {
  for (unsigned index = 0; index < shape.devices; ++index) {
    if ((state.unplugged >> index & 1) != 0) {
      continue;
    }
    Json device{{"name", fabric::device_name(index)},
                {"host", "embedded"},
                {"node", shape.node},
                {"ports", Json::array()}};
    for (unsigned port = 1; port <= shape.ports; ++port) {
      const bool active = (state.down_ports & fabric::PortId{index, port}.bit()) == 0;
      device["ports"].push_back(port_json(port, active, shape.infiniband, shape.netdev));
    }
    if (std::find(devices.begin(), devices.end(), device) == devices.end()) {
      devices.push_back(device);
    }
  }
}

fabric::Shape shape_in(const fabric::control::Reply& reply, const std::string& node) {
  return {std::min(reply.devices, fabric::kMaxDevices),
          std::min(reply.ports, fabric::kMaxPorts),
          reply.infiniband != 0,
          text_in(reply.netdev),
          {},
          node};
}

// Under `ndv run` the devices are there before anything opens them.
void add_devices_of_run(const fabric::Directory& directory, Json& devices) {
  std::error_code absent;
  if (sysfs::is_in_tree() &&
      std::filesystem::equivalent(directory.path(), fabric::default_path(), absent)) {
    const fabric::Shape shape = place_on_node(fabric::Shape::from_environment(), directory);
    add_embedded_devices(shape, sysfs::state_now(directory, shape), devices);
  }
}

void add_fabric(const fabric::Directory& directory, Json& status) {
  const fabric::Responses responses =
      ask_all(directory, {.order = fabric::control::Order::kReport});
  const fabric::Conditions conditions = fabric::Roster(directory).conditions();
  add_devices_of_run(directory, status["devices"]);
  for (const fabric::Response& response : responses.given) {
    const std::string node = fabric::name_of_node(directory, response.node);
    add_embedded_devices(shape_in(response.reply, node),
                         {response.reply.down_ports, response.reply.unplugged}, status["devices"]);
    status["processes"].push_back(embedded_process(response, node));
  }
  status["fabric"] = {{"path", directory.path()},
                      {"silent_processes", responses.missing},
                      {"drop_percent", conditions.drops_per_million / 10'000.0},
                      {"delay_microseconds", conditions.delay_nanoseconds / 1000},
                      {"counters", counters_json(fabric::read_totals(directory))}};
  add_nodes(directory, responses, status["fabric"]);
}

fabric::control::QpRecord record_of(KernelResource& qp) {
  const auto number = [&](int attribute) { return static_cast<uint32_t>(qp.numbers[attribute]); };
  fabric::control::QpRecord record{0,
                                   1,
                                   number(RDMA_NLDEV_ATTR_RES_LQPN),
                                   number(RDMA_NLDEV_ATTR_RES_TYPE),
                                   number(RDMA_NLDEV_ATTR_RES_STATE),
                                   number(RDMA_NLDEV_ATTR_RES_RQPN),
                                   {},
                                   {},
                                   {}};
  ::inet_pton(AF_INET6, qp.texts[NDV_NETLINK_PEER_GID].c_str(), record.peer_gid.data());
  for (int i = 0; i < NDV_TRAFFIC_COUNTS; ++i) {
    record.traffic[i] = qp.counts[traffic_name(i)];
  }
  qp.texts[NDV_NETLINK_FAILURE].copy(record.failure.data(), record.failure.size() - 1);
  return record;
}

Json kernel_device(const KernelDevice& device) {
  const std::filesystem::path port = device.folder / "ports/1";
  const Json counters = counters_by([&](ndv_counter counter) {
    return std::strtoull(read_attribute(port / "hw_counters" / ndv_counter_name(counter)).c_str(),
                         nullptr, 10);
  });
  std::error_code absent;
  const std::filesystem::directory_iterator netdev(device.folder / "device/net", absent);
  const std::string name = netdev != end(netdev) ? netdev->path().filename() : "";
  return {{"name", device.name},
          {"host", "kernel"},
          {"node", Json()},
          {"ports", Json::array({port_json(1, read_attribute(port / "state").ends_with("ACTIVE"),
                                           false, name)})},
          {"counters", counters}};
}

// The kernel's own objects are under process 0. It shows a region's key only to root.
void add_kernel(Json& status) {
  std::map<uint64_t, Json> processes;
  const auto owner = [&](KernelResource& resource) -> Json& {
    const uint64_t pid = resource.numbers[RDMA_NLDEV_ATTR_RES_PID];
    const std::string command =
        pid != 0 ? read_attribute("/proc/" + std::to_string(pid) + "/comm") : "kernel";
    return processes.try_emplace(pid, process_json("kernel", static_cast<int>(pid), command))
        .first->second;
  };
  for (const KernelDevice& device : kernel_devices()) {
    status["devices"].push_back(kernel_device(device));
    for (KernelResource& qp : qps_of(device)) {
      owner(qp)["qps"].push_back(qp_json(device.name, record_of(qp)));
    }
    for (KernelResource& region : regions_of(device)) {
      const auto key = region.numbers.find(RDMA_NLDEV_ATTR_RES_LKEY);
      owner(region)["regions"].push_back(
          {{"device", device.name},
           {"key", key != region.numbers.end() ? Json(key->second) : Json()},
           {"address", Json()},
           {"length", region.numbers[RDMA_NLDEV_ATTR_RES_MRLEN]},
           {"access", Json()}});
    }
  }
  for (const auto& [pid, process] : processes) {
    status["processes"].push_back(process);
  }
}

Json collect_status(const std::string& fabric_path) {
  Json status{{"fabric", Json()}, {"devices", Json::array()}, {"processes", Json::array()}};
  if (std::filesystem::exists(fabric_path)) {
    add_fabric(fabric::Directory(fabric_path), status);
  }
  add_kernel(status);
  return status;
}

struct Sample {
  Json fabric;
  std::chrono::steady_clock::time_point time;
};

std::string status_report(const StatusOptions& options, Sample& last) {
  constexpr const char* kClearScreen = "\033[H\033[2J";
  Json status = collect_status(options.fabric);
  const Sample before = std::exchange(last, {status["fabric"], std::chrono::steady_clock::now()});
  if (!before.fabric.is_null() && !last.fabric.is_null()) {
    add_rates(before.fabric, std::chrono::duration<double>(last.time - before.time).count(),
              status["fabric"]);
  }
  if (options.json) {
    return status.dump(options.watch ? -1 : 2, ' ', false, Json::error_handler_t::replace) + "\n";
  }
  const char* separator = ::isatty(STDOUT_FILENO) != 0 ? kClearScreen : "\n";
  return (options.watch ? separator : "") + status_as_text(status);
}

}  // namespace

std::string gid_as_text(const fabric::Gid& gid) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  return ::inet_ntop(AF_INET6, gid.data(), text.data(), text.size());
}

Json counters_json(const ndv_counts& counts) {
  return counters_by([&](ndv_counter counter) { return ndv_counter_of(&counts, counter); });
}

void show_status(const StatusOptions& options) {
  Sample last{};
  for (bool first = true;; first = false, std::this_thread::sleep_for(std::chrono::seconds(1))) {
    std::string text;
    if (options.sysfs) {
      const fabric::Directory directory(options.fabric);
      const std::string path = sysfs::publish_for_monitors(
          directory, place_on_node(fabric::Shape::from_environment(), directory));
      text = first ? path + "\n" : "";
    } else {
      text = status_report(options, last);
    }
    if (std::fputs(text.c_str(), stdout) < 0 || std::fflush(stdout) != 0) {
      fabric::fail(errno, "cannot write the status");
    }
    if (!options.watch) {
      return;
    }
  }
}

}  // namespace ndv::tools

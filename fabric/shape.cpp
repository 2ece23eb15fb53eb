// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "fabric/shape.hpp"

#include <endian.h>

#include <charconv>
#include <cstdlib>
#include <cstring>

#include "fabric/nodes.hpp"

namespace ndv::fabric {
namespace {

constexpr const char* kDevicesVariable = "NDV_DEVICES";
constexpr const char* kPortsVariable = "NDV_PORTS";
constexpr const char* kLinkLayerVariable = "NDV_LINK_LAYER";
constexpr const char* kNetdevVariable = "NDV_NETDEV";
constexpr const char* kCaptureVariable = "NDV_CAPTURE";

constexpr uint64_t kFirstGuid = 0x024e44fffe560001;
constexpr int kNodeShift = 40;
constexpr unsigned kPortsOfNode = kMaxDevices * kMaxPorts;

std::string text_of(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr ? value : "";
}

unsigned count_of(const char* variable) {
  const std::string text = text_of(variable);
  unsigned count = 1;
  const char* end = text.data() + text.size();
  if (const auto read = std::from_chars(text.data(), end, count);
      !text.empty() && (read.ptr != end || read.ec != std::errc())) {
    fail(EINVAL, std::string(variable) + " is not a number");
  }
  return count;
}

void set_unless_default(const char* variable, const std::string& value, const char* usual) {
  check(value == usual ? ::unsetenv(variable) : ::setenv(variable, value.c_str(), 1), variable);
}

}  // namespace

std::string device_name(unsigned device) {
  return "ndv" + std::to_string(device);
}

uint64_t node_guid(unsigned device, unsigned node) {
  return kFirstGuid + (uint64_t{node} << kNodeShift) + (uint64_t{device} << 8);
}

std::optional<PortId> PortId::with_lid(unsigned lid) {
  if (lid == 0 || lid > kMaxNodes * kPortsOfNode) {
    return std::nullopt;
  }
  return PortId{(lid - 1) % kPortsOfNode / kMaxPorts, (lid - 1) % kMaxPorts + 1,
                (lid - 1) / kPortsOfNode};
}

std::optional<PortId> PortId::with_gid(const Gid& gid) {
  const auto node = static_cast<uint16_t>((gid[9] << 8 | gid[10]) - (kFirstGuid >> kNodeShift));
  const PortId port{gid[14], gid[15], node};
  const bool exists =
      node < kMaxNodes && port.device < kMaxDevices && port.number >= 1 && port.number <= kMaxPorts;
  return exists && port.gid() == gid ? std::optional(port) : std::nullopt;
}

Gid PortId::gid() const {
  Gid gid{0xfe, 0x80};
  const uint64_t guid = htobe64(node_guid(device, node) + number - 1);
  std::memcpy(&gid[gid.size() - sizeof(guid)], &guid, sizeof(guid));
  return gid;
}

Shape Shape::from_environment() {
  const std::string link_layer = text_of(kLinkLayerVariable);
  if (!link_layer.empty() && link_layer != "ib" && link_layer != "ethernet") {
    fail(EINVAL, std::string(kLinkLayerVariable) + " is neither ethernet nor ib");
  }
  Shape shape{count_of(kDevicesVariable), count_of(kPortsVariable),  link_layer == "ib",
              text_of(kNetdevVariable),   text_of(kCaptureVariable), text_of(kNodeVariable)};
  shape.check();
  return shape;
}

void Shape::check() const {
  if (devices < 1 || devices > kMaxDevices || ports < 1 || ports > kMaxPorts) {
    fail(EINVAL, "there can be 1 to " + std::to_string(kMaxDevices) + " devices, with 1 to " +
                     std::to_string(kMaxPorts) + " ports each");
  }
  if (!netdev.empty() && (infiniband || devices * ports != 1)) {
    fail(EINVAL, "--netdev needs one device with one Ethernet port");
  }
  if (!node.empty() && !flaw_in_node_name(node).empty()) {
    fail(EINVAL, std::string(kNodeVariable) + ": " + flaw_in_node_name(node));
  }
}

void Shape::to_environment() const {
  set_unless_default(kDevicesVariable, std::to_string(devices), "1");
  set_unless_default(kPortsVariable, std::to_string(ports), "1");
  set_unless_default(kLinkLayerVariable, infiniband ? "ib" : "", "");
  set_unless_default(kNetdevVariable, netdev, "");
  set_unless_default(kCaptureVariable, capture, "");
  set_unless_default(kNodeVariable, node, "");
}

std::vector<PortId> Shape::all_ports() const {
  std::vector<PortId> all(size_t{devices} * ports);
  for (unsigned index = 0; index < all.size(); ++index) {
    all[index] = port(index / ports, index % ports + 1);
  }
  return all;
}

}  // namespace ndv::fabric

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/sysfs/device_tree.hpp"

#include <endian.h>
#include <fmt/core.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_cm.h>

#include <cstdlib>
#include <cstring>

#include "abi/identity.h"
#include "embedded/preload/interface.hpp"
#include "embedded/sysfs/counter_files.hpp"
#include "embedded/sysfs/netlink.hpp"
#include "engine/engine.h"
#include "fabric/ledger.hpp"
#include "fabric/port_facts.hpp"
#include "fabric/roster.hpp"
#include "fabric/tree_writer.hpp"

namespace ndv::sysfs {
namespace {

using fabric::Gid;
using fabric::GidEntry;
using fabric::GidTable;
using fabric::TreeWriter;

// The attributes of an empty GID slot can be opened, and reading them is EINVAL. So it is here.
constexpr const char* kUnreadableFile = "/proc/self/ns/uts";

// In a tree, beside "sys" and "dev". A link to the name of its node, and the folder in which the
// entries of an unplugged device wait. Whoever plugs it in may be in another network namespace.
constexpr const char* kNodeLink = "node";
constexpr const char* kShelf = "unplugged/";

std::string root_of_device(unsigned device, std::uint32_t unplugged) {
  return (unplugged >> device & 1) != 0 ? kShelf : "";
}

void move_device(const TreeWriter& writer, unsigned device, std::uint32_t unplugged) {
  for (const std::string& entry :
       {"sys/class/infiniband/" + fabric::device_name(device),
        fmt::format("sys/class/infiniband_verbs/{}", kNodes[device].name),
        fmt::format(".{}{}", kNodeDirectory, kNodes[device].name)}) {
    writer.move(root_of_device(device, ~unplugged) + entry,
                root_of_device(device, unplugged) + entry);
  }
}

class Folder {
 public:
  Folder(const TreeWriter& writer, const std::string& path) : writer_(writer), path_(path + "/") {}

  Folder below(const std::string& name) const { return {writer_, path_ + name}; }
  void show(const std::string& name, const std::string& value) const {
    writer_.file(path_ + name, value + "\n", 0444);
  }
  void show_unreadable(const std::string& name) const {
    writer_.link(path_ + name, kUnreadableFile);
  }
  void link(const std::string& name, const std::string& target) const {
    writer_.link(path_ + name, target);
  }
  void keep_only(const std::string& name) const { writer_.remove_all_but(path_, name); }
  bool remove(const std::string& name) const { return writer_.remove(path_ + name); }

 private:
  const TreeWriter& writer_;
  std::string path_;
};

// Groups of four hexadecimal digits, as in "fe80:0000".
std::string in_groups(const void* data, std::size_t size) {
  const auto* bytes = static_cast<const std::uint8_t*>(data);
  std::string text;
  for (std::size_t i = 0; i < size; i += 2) {
    text += fmt::format("{}{:02x}{:02x}", i == 0 ? "" : ":", bytes[i], bytes[i + 1]);
  }
  return text;
}

class Publisher {
 public:
  Publisher(const TreeWriter& writer, const fabric::Shape& shape, const GidTable& table,
            NodeState state)
      : writer_(writer), shape_(shape), table_(table), state_(state) {}

  void show_all() const;

 private:
  void show_gids(const Folder& folder, fabric::PortId port) const;
  void show_port(const Folder& folder, fabric::PortId port) const;
  void show_netdev(const Folder& folder) const;
  void show_device(const Folder& folder, unsigned device) const;
  void show_node(const std::string& root, const Folder& folder, const Node& node,
                 int abi_version) const;

  const TreeWriter& writer_;
  const fabric::Shape& shape_;
  const GidTable& table_;
  const NodeState state_;
};

void Publisher::show_gids(const Folder& folder, fabric::PortId port) const {
  const Folder gids = folder.below("gids");
  const Folder types = folder.below("gid_attrs/types");
  const Folder netdevs = folder.below("gid_attrs/ndevs");
  std::size_t index = 0;
  for (; index < table_.slots(); ++index) {
    const std::string name = std::to_string(index);
    const auto entry = table_.at(port, index);
    gids.show(name, in_groups((entry ? entry->gid : Gid{}).data(), sizeof(Gid)));
    if (entry) {
      types.show(name, shape_.infiniband ? "IB/RoCE v1" : "RoCE v2");
    } else {
      types.show_unreadable(name);
    }
    if (entry && !shape_.infiniband) {
      netdevs.show(name, entry->netdev);
    } else {
      netdevs.show_unreadable(name);
    }
  }
  // The table may have been longer.
  for (; gids.remove(std::to_string(index)); ++index) {
    types.remove(std::to_string(index));
    netdevs.remove(std::to_string(index));
  }
}

void Publisher::show_port(const Folder& folder, fabric::PortId port) const {
  const fabric::PortState& state =
      (state_.down_ports & port.bit()) != 0 ? fabric::kPortDown : fabric::kPortActive;
  folder.show("state", fmt::format("{}: {}", state.logical, state.logical_name));
  folder.show("phys_state", fmt::format("{}: {}", state.physical, state.physical_name));
  folder.show("link_layer", shape_.infiniband ? "InfiniBand" : "Ethernet");
  folder.show("rate", fabric::kPortRate);
  folder.show("cap_mask", fmt::format("{:#010x}", fabric::port_capabilities(shape_)));
  folder.show("lid", fmt::format("{:#x}", shape_.infiniband ? port.lid() : 0));
  folder.show("lid_mask_count", "0");
  folder.show("sm_lid", "0x0");
  folder.show("sm_sl", "0");
  folder.show("pkeys/0", fmt::format("{:#06x}", NDV_DEFAULT_PKEY));
  show_gids(folder, port);
}

// The devices and their netdev name each other, as the children of one adapter do.
void Publisher::show_netdev(const Folder& folder) const {
  const std::string name = netdev_of_ports(shape_, table_);
  if (!name.empty()) {
    folder.link("infiniband", "../..");
    folder.below("net").link(name, "/sys/class/net/" + name);
    folder.below("net").keep_only(name);
    const Folder netdevs(writer_, "sys/class/net");
    netdevs.link(name, "../infiniband/" + fabric::device_name(0));
    netdevs.keep_only(name);
  }
}

void Publisher::show_device(const Folder& folder, unsigned device) const {
  const std::uint64_t guid = htobe64(fabric::node_guid(device, shape_.node_number));
  folder.show(NDV_SYSFS_ATTRIBUTE, std::to_string(NDV_ABI_VERSION));
  folder.show("node_type", "1: CA");
  folder.show("node_desc", "ndverbs embedded device");
  folder.show("node_guid", in_groups(&guid, sizeof(guid)));
  folder.show("sys_image_guid", in_groups(&guid, sizeof(guid)));
  folder.show("fw_ver", NDV_FW_VERSION_TEXT);
  folder.show("hca_type", NDV_HCA_TYPE);
  folder.show("board_id", NDV_BOARD_ID);
  show_netdev(folder.below("device"));
  for (unsigned port = 1; port <= shape_.ports; ++port) {
    show_port(folder.below(fmt::format("ports/{}", port)), shape_.port(device, port));
  }
}

void Publisher::show_node(const std::string& root, const Folder& folder, const Node& node,
                          int abi_version) const {
  writer_.file(fmt::format("{}.{}{}", root, kNodeDirectory, node.name), "", kNodePermissions);
  folder.below(node.name).show("abi_version", std::to_string(abi_version));
  folder.below(node.name).show("dev", fmt::format("{}:{}", node.major_number, node.minor_number));
}

void Publisher::show_all() const {
  const Folder classes(writer_, "sys/class");
  writer_.link(kNodeLink, shape_.node);
  classes.show("infiniband_verbs/abi_version", std::to_string(IB_USER_VERBS_ABI_VERSION));
  for (unsigned device = 0; device < shape_.devices; ++device) {
    const std::string root = root_of_device(device, state_.unplugged);
    const Folder verbs(writer_, root + "sys/class/infiniband_verbs");
    move_device(writer_, device, state_.unplugged);
    show_device({writer_, root + "sys/class/infiniband/" + fabric::device_name(device)}, device);
    show_node(root, verbs, kNodes[device], NDV_UVERBS_ABI_MARK + NDV_ABI_VERSION);
    verbs.below(kNodes[device].name).show("ibdev", fabric::device_name(device));
  }
  show_node("", classes.below("misc"), kNodes[kCmNode], RDMA_USER_CM_ABI_VERSION);
}

// The trees of a shared fabric lie in the user's own.
std::string mark_of_fabric(const fabric::Directory& fabric) {
  return fabric.is_shared() ? fmt::format("tree.{:x}-", std::hash<std::string>()(fabric.path()))
                            : "tree-";
}

std::string tree_name(const fabric::Directory& fabric, const fabric::Shape& shape) {
  std::string name = mark_of_fabric(fabric) + std::to_string(fabric::network_namespace());
  if (shape.node_number != 0) {
    name += fmt::format("-node{}", shape.node_number);
  }
  if (shape.devices * shape.ports != 1 || shape.infiniband) {
    name += fmt::format("-{}x{}{}", shape.devices, shape.ports, shape.infiniband ? "ib" : "");
  }
  return shape.netdev.empty() ? name : fmt::format("{}-on-{}", name, shape.netdev);
}

std::string path_of(fabric::PortId port, std::uint32_t unplugged) {
  return fmt::format("{}sys/class/infiniband/{}/ports/{}", root_of_device(port.device, unplugged),
                     fabric::device_name(port.device), port.number);
}

void show_counters(const TreeWriter& writer, const fabric::Directory& fabric,
                   const fabric::Shape& shape, std::uint32_t unplugged) {
  const std::vector<CounterFile> files =
      counter_files(fabric::read_totals(fabric, shape.node_number));
  for (const fabric::PortId port : shape.all_ports()) {
    const Folder folder(writer, path_of(port, unplugged));
    for (const CounterFile& file : files) {
      folder.show(file.path, std::to_string(file.value));
    }
  }
}

NodeState injected_state(const fabric::Directory& fabric, const fabric::Shape& shape) {
  return {fabric::Roster(fabric).conditions().down_ports[shape.node_number],
          fabric::StandingFaults::read(fabric).unplugged_on(shape.node)};
}

}  // namespace

std::string netdev_of_ports(const fabric::Shape& shape, const GidTable& gids) {
  const std::vector<GidEntry> addresses = gids.addresses();
  return shape.netdev.empty() && !addresses.empty() ? addresses.front().netdev : shape.netdev;
}

NodeState state_now(const fabric::Directory& fabric, const fabric::Shape& shape) {
  const NodeState state = injected_state(fabric, shape);
  return {read_network(shape).has_carrier ? state.down_ports : UINT32_MAX, state.unplugged};
}

std::string publish_tree(const fabric::Directory& fabric, const fabric::Shape& shape,
                         const GidTable& gids, NodeState state) {
  const std::filesystem::path root =
      std::filesystem::path(fabric.private_part().path()) / tree_name(fabric, shape);
  const TreeWriter writer(root);
  state.down_ports = gids.has_carrier() ? state.down_ports : UINT32_MAX;
  Publisher(writer, shape, gids, state).show_all();
  if (state.unplugged != 0) {
    std::filesystem::create_directories(root / "sys/class/infiniband");
  }
  // A run's programs get each value as they open its file, so for them the files only have to
  // exist.
  if (!std::filesystem::exists(root / path_of({shape.devices - 1, shape.ports}, state.unplugged) /
                               counter_files({}).back().path)) {
    show_counters(writer, fabric, shape, state.unplugged);
  }
  return root;
}

std::string publish_tree(const fabric::Directory& fabric, const fabric::Shape& shape) {
  return publish_tree(fabric, shape, GidTable(shape, read_network(shape)),
                      injected_state(fabric, shape));
}

void enter_tree(const fabric::Directory& fabric, const fabric::Shape& shape) {
  fabric::check(::setenv(kTreeVariable, publish_tree(fabric, shape).c_str(), 1), kTreeVariable);
}

std::string publish_for_monitors(const fabric::Directory& fabric, const fabric::Shape& shape) {
  const std::string root = publish_tree(fabric, shape);
  show_counters(TreeWriter(root), fabric, shape, injected_state(fabric, shape).unplugged);
  return root + "/sys";
}

void follow_unplugging(const fabric::Directory& fabric, const fabric::StandingFaults& faults) {
  const fabric::Directory trees = fabric.private_part();
  for (const std::string& name : trees.entries()) {
    const std::filesystem::path root = std::filesystem::path(trees.path()) / name;
    std::error_code absent;
    const std::string node = std::filesystem::read_symlink(root / kNodeLink, absent);
    if (name.starts_with(mark_of_fabric(fabric)) && !absent) {
      const TreeWriter writer(root);
      for (unsigned device = 0; device < fabric::kMaxDevices; ++device) {
        move_device(writer, device, faults.unplugged_on(node));
      }
    }
  }
}

bool is_in_tree() {
  return std::getenv(kTreeVariable) != nullptr;
}

}  // namespace ndv::sysfs

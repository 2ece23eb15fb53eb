// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/uverbs/sysfs/device_tree.hpp"

#include <endian.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <rdma/ib_user_verbs.h>
#include <sys/stat.h>

#include <cstring>

#include "embedded/preload/interface.hpp"
#include "embedded/uverbs/sysfs/identity.hpp"
#include "embedded/uverbs/sysfs/tree_writer.hpp"
#include "engine/engine.h"

namespace ndv::sysfs {
namespace {

// The attributes of an empty GID slot can be opened, and reading them is EINVAL. So it is here.
constexpr const char* kUnreadableFile = "/proc/self/ns/uts";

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

void show_gids(const Folder& port, const GidTable& table) {
  const Folder gids = port.below("gids");
  const Folder types = port.below("gid_attrs/types");
  const Folder netdevs = port.below("gid_attrs/ndevs");
  std::size_t index = 0;
  for (const GidEntry& entry : table.entries()) {
    const std::string name = std::to_string(index++);
    gids.show(name, in_groups(entry.gid.data(), sizeof(Gid)));
    types.show(name, "RoCE v2");
    netdevs.show(name, entry.netdev);
  }
  while (index < table.slots()) {
    const std::string name = std::to_string(index++);
    gids.show(name, in_groups(Gid{}.data(), sizeof(Gid)));
    types.show_unreadable(name);
    netdevs.show_unreadable(name);
  }
  // The table may have been longer.
  for (; gids.remove(std::to_string(index)); ++index) {
    types.remove(std::to_string(index));
    netdevs.remove(std::to_string(index));
  }
}

void show_port(const Folder& port) {
  port.show("state", fmt::format("{}: ACTIVE", kPortActive));
  port.show("phys_state", fmt::format("{}: LinkUp", kPortLinkUp));
  port.show("link_layer", "Ethernet");
  port.show("rate", kPortRate);
  port.show("cap_mask", fmt::format("{:#010x}", kPortCapabilities));
  port.show("lid", "0x0");
  port.show("lid_mask_count", "0");
  port.show("sm_lid", "0x0");
  port.show("sm_sl", "0");
  port.show("pkeys/0", fmt::format("{:#06x}", NDV_DEFAULT_PKEY));
}

void show_device(const Folder& device) {
  const std::uint64_t guid = htobe64(kNodeGuid);
  device.show(NDV_SYSFS_ATTRIBUTE, std::to_string(NDV_ABI_VERSION));
  device.show("node_type", "1: CA");
  device.show("node_desc", "ndverbs embedded device");
  device.show("node_guid", in_groups(&guid, sizeof(guid)));
  device.show("sys_image_guid", in_groups(&guid, sizeof(guid)));
  device.show("fw_ver", "");
}

void show_verbs_class(const Folder& verbs) {
  verbs.show("abi_version", std::to_string(IB_USER_VERBS_ABI_VERSION));
  const Folder node = verbs.below(kUverbsNode.name);
  node.show("ibdev", kDeviceName);
  node.show("abi_version", std::to_string(NDV_ABI_VERSION));
  node.show("dev", fmt::format("{}:{}", kUverbsNode.major_number, kUverbsNode.minor_number));
}

// Zero on a kernel that has only one.
ino_t network_namespace() {
  struct stat status {};
  return ::stat("/proc/thread-self/ns/net", &status) == 0 ? status.st_ino : 0;
}

}  // namespace

std::string publish_tree(const fabric::Directory& fabric, const GidTable& gids) {
  const std::filesystem::path root =
      std::filesystem::path(fabric.path()) / fmt::format("tree-{}", network_namespace());
  const TreeWriter writer(root);

  const Folder device = Folder(writer, "sys/class/infiniband").below(kDeviceName);
  show_device(device);
  const Folder port = device.below(fmt::format("ports/{}", kPort));
  show_port(port);
  show_gids(port, gids);
  show_verbs_class({writer, "sys/class/infiniband_verbs"});
  for (const Node& node : kNodes) {
    writer.file(fmt::format(".{}{}", kNodeDirectory, node.name), "", kNodePermissions);
  }
  return root;
}

}  // namespace ndv::sysfs

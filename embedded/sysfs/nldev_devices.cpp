// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What `rdma system`, `dev`, `link` and `statistic` ask, and libibverbs when it lists the devices.
#include <net/if.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/rdma_user_cm.h>
#include <sys/sysmacros.h>

#include "abi/counters.h"
#include "abi/identity.h"
#include "embedded/host/run_settings.hpp"
#include "embedded/preload/interface.hpp"
#include "embedded/sysfs/device_tree.hpp"
#include "embedded/sysfs/netlink.hpp"
#include "embedded/sysfs/nldev_call.hpp"
#include "engine/engine.h"
#include "fabric/ledger.hpp"
#include "fabric/port_facts.hpp"

namespace ndv::sysfs {
namespace {

void put_infiniband_port(NldevReply& reply, const fabric::Shape& shape, fabric::PortId port) {
  constexpr uint64_t kLinkLocalPrefix = 0xfe80ULL << 48;
  reply.put<uint64_t>(RDMA_NLDEV_ATTR_CAP_FLAGS, fabric::port_capabilities(shape));
  reply.put<uint64_t>(RDMA_NLDEV_ATTR_SUBNET_PREFIX, kLinkLocalPrefix);
  reply.put<uint32_t>(RDMA_NLDEV_ATTR_LID, port.lid());
  reply.put<uint32_t>(RDMA_NLDEV_ATTR_SM_LID, 0);
  reply.put<uint8_t>(RDMA_NLDEV_ATTR_LMC, 0);
}

// `describe` adds what goes with each counter's name.
void reply_with_counters(NldevCall& call, const std::function<void(NldevReply&, int)>& describe) {
  call.reply([&](NldevReply& reply) {
    reply.put_port(call.port());
    reply.nest(RDMA_NLDEV_ATTR_STAT_HWCOUNTERS, [&] {
      for (int i = 0; i < NDV_COUNTERS; ++i) {
        reply.nest(RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY, [&] {
          reply.put_text(RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_NAME,
                         ndv_counter_name(static_cast<ndv_counter>(i)));
          describe(reply, i);
        });
      }
    });
  });
}

}  // namespace

// The device reaches memory by its address, so a fork takes no page away from a region.
void get_system(NldevCall& call) {
  call.reply([](NldevReply& reply) {
    reply.put<uint8_t>(RDMA_NLDEV_SYS_ATTR_NETNS_MODE, 1);  // shared
    reply.put<uint8_t>(RDMA_NLDEV_SYS_ATTR_COPY_ON_FORK, 1);
  });
}

void get_devices(NldevCall& call) {
  constexpr uint8_t kChannelAdapter = 1;
  for (const unsigned device : call.devices()) {
    call.reply([&](NldevReply& reply) {
      reply.put_device(device);
      reply.put<uint32_t>(RDMA_NLDEV_ATTR_PORT_INDEX, call.shape().ports);
      reply.put<uint64_t>(RDMA_NLDEV_ATTR_CAP_FLAGS, NDV_DEVICE_CAPS);
      reply.put_text(RDMA_NLDEV_ATTR_FW_VERSION, NDV_FW_VERSION_TEXT);
      reply.put<uint64_t>(RDMA_NLDEV_ATTR_NODE_GUID,
                          fabric::node_guid(device, call.shape().node_number));
      reply.put<uint64_t>(RDMA_NLDEV_ATTR_SYS_IMAGE_GUID,
                          fabric::node_guid(device, call.shape().node_number));
      reply.put<uint8_t>(RDMA_NLDEV_ATTR_DEV_NODE_TYPE, kChannelAdapter);
      reply.put_text(RDMA_NLDEV_ATTR_DEV_PROTOCOL, call.shape().infiniband ? "ib" : "roce");
    });
  }
}

void get_ports(NldevCall& call) {
  const fabric::Shape& shape = call.shape();
  const fabric::PortId first = call.is_dump() ? shape.port(call.device(), 1) : call.port();
  const unsigned last = call.is_dump() ? shape.ports : first.number;
  const uint32_t down = state_now(host::run_settings().open_fabric(), shape).down_ports;
  const std::string netdev = netdev_of_ports(shape, fabric::GidTable(shape, read_network(shape)));
  for (fabric::PortId port = first; port.number <= last; ++port.number) {
    call.reply([&](NldevReply& reply) {
      const fabric::PortState& state =
          (down & port.bit()) != 0 ? fabric::kPortDown : fabric::kPortActive;
      reply.put_port(port);
      reply.put<uint8_t>(RDMA_NLDEV_ATTR_PORT_STATE, state.logical);
      reply.put<uint8_t>(RDMA_NLDEV_ATTR_PORT_PHYS_STATE, state.physical);
      if (shape.infiniband) {
        put_infiniband_port(reply, shape, port);
      } else if (const unsigned index = ::if_nametoindex(netdev.c_str())) {
        reply.put<uint32_t>(RDMA_NLDEV_ATTR_NDEV_INDEX, index);
        reply.put_text(RDMA_NLDEV_ATTR_NDEV_NAME, netdev);
      }
    });
  }
}

// Only uverbs has a file for each device, and only then may the request name one.
void get_character_device(NldevCall& call) {
  const std::string type = call.text(RDMA_NLDEV_ATTR_CHARDEV_TYPE);
  const bool is_verbs = call.number(RDMA_NLDEV_ATTR_DEV_INDEX).has_value();
  const Node& node = kNodes[is_verbs ? call.device() : kCmNode];
  if (type != (is_verbs ? "uverbs" : "rdma_cm")) {
    fabric::fail(ENOENT, "there is no such character device");
  }
  call.reply([&](NldevReply& reply) {
    reply.put<uint64_t>(RDMA_NLDEV_ATTR_CHARDEV, makedev(node.major_number, node.minor_number));
    reply.put_text(RDMA_NLDEV_ATTR_CHARDEV_NAME, node.name);
    reply.put<uint64_t>(RDMA_NLDEV_ATTR_CHARDEV_ABI, is_verbs
                                                         ? NDV_UVERBS_ABI_MARK + NDV_ABI_VERSION
                                                         : RDMA_USER_CM_ABI_VERSION);
    if (is_verbs) {
      reply.put<uint32_t>(RDMA_NLDEV_ATTR_UVERBS_DRIVER_ID, RDMA_DRIVER_UNKNOWN);
    }
  });
}

// No counter can be bound to a QP or a region, so a dump of those is empty.
void get_statistics(NldevCall& call) {
  const uint32_t resource = call.number(RDMA_NLDEV_ATTR_STAT_RES).value_or(0);
  if (call.is_dump() &&
      (resource == RDMA_NLDEV_ATTR_RES_QP || resource == RDMA_NLDEV_ATTR_RES_MR)) {
    call.device();
  } else if (resource == RDMA_NLDEV_ATTR_RES_QP) {
    call.reply([&](NldevReply& reply) {
      reply.put_port(call.port());
      reply.put<uint32_t>(RDMA_NLDEV_ATTR_STAT_MODE, RDMA_COUNTER_MODE_NONE);
    });
  } else if (resource != 0 || call.is_dump()) {
    fabric::fail(EINVAL, "there are no such statistics");
  } else {
    const ndv_counts totals =
        fabric::read_totals(host::run_settings().open_fabric(), call.shape().node_number);
    reply_with_counters(call, [&](NldevReply& reply, int counter) {
      reply.put<uint64_t>(RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_VALUE,
                          ndv_counter_of(&totals, static_cast<ndv_counter>(counter)));
    });
  }
}

void get_counter_names(NldevCall& call) {
  reply_with_counters(call, [](NldevReply& reply, int counter) {
    reply.put<uint32_t>(RDMA_NLDEV_ATTR_STAT_HWCOUNTER_INDEX, counter);
  });
}

}  // namespace ndv::sysfs

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What `rdma resource` asks: the objects of all the fabric's processes.
#include <infiniband/verbs.h>

#include <algorithm>
#include <map>
#include <set>

#include "embedded/host/run_settings.hpp"
#include "embedded/sysfs/nldev_call.hpp"
#include "fabric/inquiry.hpp"

namespace ndv::sysfs {
namespace {

using fabric::control::CmIdRecord;
using fabric::control::ObjectRecord;
using fabric::control::QpRecord;
using fabric::control::RegionRecord;

struct ResourceKind {
  const char* name;
  unsigned command;
  int table;
  int entry;
  int number;
};

// In the order of Linux's summary.
constexpr std::array<ResourceKind, 7> kResourceKinds{{
    {"pd", RDMA_NLDEV_CMD_RES_PD_GET, RDMA_NLDEV_ATTR_RES_PD, RDMA_NLDEV_ATTR_RES_PD_ENTRY,
     RDMA_NLDEV_ATTR_RES_PDN},
    {"cq", RDMA_NLDEV_CMD_RES_CQ_GET, RDMA_NLDEV_ATTR_RES_CQ, RDMA_NLDEV_ATTR_RES_CQ_ENTRY,
     RDMA_NLDEV_ATTR_RES_CQN},
    {"qp", RDMA_NLDEV_CMD_RES_QP_GET, RDMA_NLDEV_ATTR_RES_QP, RDMA_NLDEV_ATTR_RES_QP_ENTRY,
     RDMA_NLDEV_ATTR_RES_LQPN},
    {"cm_id", RDMA_NLDEV_CMD_RES_CM_ID_GET, RDMA_NLDEV_ATTR_RES_CM_ID,
     RDMA_NLDEV_ATTR_RES_CM_ID_ENTRY, RDMA_NLDEV_ATTR_RES_CM_IDN},
    {"mr", RDMA_NLDEV_CMD_RES_MR_GET, RDMA_NLDEV_ATTR_RES_MR, RDMA_NLDEV_ATTR_RES_MR_ENTRY,
     RDMA_NLDEV_ATTR_RES_MRN},
    {"ctx", RDMA_NLDEV_CMD_RES_CTX_GET, RDMA_NLDEV_ATTR_RES_CTX, RDMA_NLDEV_ATTR_RES_CTX_ENTRY,
     RDMA_NLDEV_ATTR_RES_CTXN},
    {"srq", RDMA_NLDEV_CMD_RES_SRQ_GET, RDMA_NLDEV_ATTR_RES_SRQ, RDMA_NLDEV_ATTR_RES_SRQ_ENTRY,
     RDMA_NLDEV_ATTR_RES_SRQN},
}};

struct Resource {
  unsigned command;
  unsigned device;
  uint32_t number;
  pid_t pid;
  // Only for the kinds that have one. It is 0 for a QP that has none yet.
  std::optional<unsigned> port;
  std::function<void(NldevReply&)> describe;
};

void put_details(NldevReply& reply, const QpRecord& qp) {
  if (qp.type != IBV_QPT_UD) {
    reply.put<uint32_t>(RDMA_NLDEV_ATTR_RES_RQPN, qp.peer_number);
    reply.put<uint32_t>(RDMA_NLDEV_ATTR_RES_RQ_PSN, qp.receive_psn);
    reply.put<uint8_t>(RDMA_NLDEV_ATTR_RES_PATH_MIG_STATE, IBV_MIG_MIGRATED);
  }
  reply.put<uint32_t>(RDMA_NLDEV_ATTR_RES_SQ_PSN, qp.send_psn);
  reply.put<uint8_t>(RDMA_NLDEV_ATTR_RES_TYPE, qp.type);
  reply.put<uint8_t>(RDMA_NLDEV_ATTR_RES_STATE, qp.state);
  reply.put<uint32_t>(RDMA_NLDEV_ATTR_RES_PDN, qp.domain);
}

// Linux shows keys only to an administrator, but a fabric is one trust domain.
void put_details(NldevReply& reply, const RegionRecord& region) {
  reply.put<uint32_t>(RDMA_NLDEV_ATTR_RES_RKEY, region.key);
  reply.put<uint32_t>(RDMA_NLDEV_ATTR_RES_LKEY, region.key);
  reply.put<uint64_t>(RDMA_NLDEV_ATTR_RES_MRLEN, region.length);
  reply.put<uint32_t>(RDMA_NLDEV_ATTR_RES_PDN, region.domain);
}

void put_details(NldevReply& reply, const CmIdRecord& id) {
  reply.put<uint32_t>(RDMA_NLDEV_ATTR_RES_PS, id.port_space);
  reply.put<uint8_t>(RDMA_NLDEV_ATTR_RES_TYPE, id.qp_type);
  reply.put<uint8_t>(RDMA_NLDEV_ATTR_RES_STATE, id.state);
  if (id.source.ss_family != AF_UNSPEC) {
    reply.put_bytes(RDMA_NLDEV_ATTR_RES_SRC_ADDR, &id.source, sizeof(id.source));
  }
  if (id.destination.ss_family != AF_UNSPEC) {
    reply.put_bytes(RDMA_NLDEV_ATTR_RES_DST_ADDR, &id.destination, sizeof(id.destination));
  }
}

// A reply has to fit a page, so a longer list is cut. `rdma` prints less than that anyway.
void put_qps_of_srq(NldevReply& reply, const std::set<uint32_t>& qps) {
  constexpr int kMostRanges = 150;
  auto next = qps.begin();
  for (int ranges = 0; next != qps.end() && ranges < kMostRanges; ++ranges) {
    const uint32_t first = *next;
    uint32_t last = first;
    for (++next; next != qps.end() && *next == last + 1; ++next) {
      ++last;
    }
    reply.nest(RDMA_NLDEV_ATTR_RES_QP_ENTRY, [&] {
      reply.put<uint32_t>(first == last ? RDMA_NLDEV_ATTR_RES_LQPN : RDMA_NLDEV_ATTR_MIN_RANGE,
                          first);
      if (first != last) {
        reply.put<uint32_t>(RDMA_NLDEV_ATTR_MAX_RANGE, last);
      }
    });
  }
}

struct ListedObject : ObjectRecord {
  std::set<uint32_t> qps;  // of an SRQ
};

void put_details(NldevReply& reply, const ListedObject& object) {
  using enum ObjectRecord::Kind;
  if (object.kind == kCq) {
    reply.put<uint32_t>(RDMA_NLDEV_ATTR_RES_CQE, object.entries);
  }
  if (object.kind == kCq || object.kind == kPd) {
    reply.put<uint64_t>(RDMA_NLDEV_ATTR_RES_USECNT, object.users);
    reply.put<uint32_t>(RDMA_NLDEV_ATTR_RES_CTXN, object.parent);
  }
  if (object.kind == kSrq) {
    reply.put<uint8_t>(RDMA_NLDEV_ATTR_RES_TYPE, IBV_SRQT_BASIC);
    reply.put<uint32_t>(RDMA_NLDEV_ATTR_RES_PDN, object.parent);
    reply.nest(RDMA_NLDEV_ATTR_RES_QP, [&] { put_qps_of_srq(reply, object.qps); });
  }
}

unsigned command_for(ObjectRecord::Kind kind) {
  switch (kind) {
    case ObjectRecord::Kind::kContext:
      return RDMA_NLDEV_CMD_RES_CTX_GET;
    case ObjectRecord::Kind::kPd:
      return RDMA_NLDEV_CMD_RES_PD_GET;
    case ObjectRecord::Kind::kCq:
      return RDMA_NLDEV_CMD_RES_CQ_GET;
    case ObjectRecord::Kind::kSrq:
      return RDMA_NLDEV_CMD_RES_SRQ_GET;
  }
  return RDMA_NLDEV_CMD_UNSPEC;
}

std::vector<Resource> resources_of_node() {
  const fabric::Responses responses =
      ask_all(host::run_settings().open_fabric(), {.order = fabric::control::Order::kReport},
              host::placed_shape().node_number);
  std::vector<Resource> resources;
  for (const fabric::Response& process : responses.given) {
    const auto add = [&](unsigned command, unsigned device, const auto& record,
                         std::optional<unsigned> port = {}) {
      resources.push_back({command, device, record.number, process.pid, port,
                           [record](NldevReply& reply) { put_details(reply, record); }});
    };
    std::map<uint32_t, std::set<uint32_t>> qps_by_srq;
    for (const QpRecord& qp : process.qps) {
      qps_by_srq[qp.srq].insert(qp.number);
      add(RDMA_NLDEV_CMD_RES_QP_GET, qp.device, qp, qp.port);
    }
    for (const RegionRecord& region : process.regions) {
      add(RDMA_NLDEV_CMD_RES_MR_GET, region.device, region);
    }
    for (const ObjectRecord& object : process.objects) {
      add(command_for(object.kind), object.device, ListedObject{object, qps_by_srq[object.number]});
    }
    for (const CmIdRecord& id : process.cm_ids) {
      for (unsigned device = 0; device < process.reply.devices; ++device) {
        if (id.port == 0 || id.device == device) {
          add(RDMA_NLDEV_CMD_RES_CM_ID_GET, device, id, std::max(id.port, 1U));
        }
      }
    }
  }
  return resources;
}

void put_resource(NldevReply& reply, const ResourceKind& kind, const Resource& resource) {
  reply.put<uint32_t>(kind.number, resource.number);
  if (const unsigned port = resource.port.value_or(0)) {
    reply.put<uint32_t>(RDMA_NLDEV_ATTR_PORT_INDEX, port);
  }
  if (resource.pid != 0) {
    reply.put<uint32_t>(RDMA_NLDEV_ATTR_RES_PID, resource.pid);
  }
  resource.describe(reply);
}

void dump_resources(NldevCall& call, const ResourceKind& kind, const std::vector<Resource>& found) {
  for (const Resource& resource : found) {
    call.reply([&](NldevReply& reply) {
      reply.put_device(resource.device);
      reply.nest(kind.table,
                 [&] { reply.nest(kind.entry, [&] { put_resource(reply, kind, resource); }); });
    });
  }
}

void reply_with_named_resource(NldevCall& call, const ResourceKind& kind,
                               const std::vector<Resource>& found) {
  const auto number = call.number(kind.number);
  const auto named = std::ranges::find(found, number.value_or(0), &Resource::number);
  if (named == found.end()) {
    fabric::fail(number ? ENOENT : EINVAL, "there is no such resource");
  }
  call.reply([&](NldevReply& reply) {
    reply.put_device(named->device);
    put_resource(reply, kind, *named);
  });
}

}  // namespace

void get_resource_summary(NldevCall& call) {
  const std::vector<Resource> resources = resources_of_node();
  const auto put_count = [&](NldevReply& reply, unsigned device, const ResourceKind& kind) {
    reply.put_text(RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_NAME, kind.name);
    reply.put<uint64_t>(RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_CURR,
                        std::ranges::count_if(resources, [&](const Resource& resource) {
                          return resource.command == kind.command && resource.device == device;
                        }));
  };
  for (const unsigned device : call.devices()) {
    call.reply([&](NldevReply& reply) {
      reply.put_device(device);
      reply.nest(RDMA_NLDEV_ATTR_RES_SUMMARY, [&] {
        for (const ResourceKind& kind : kResourceKinds) {
          reply.nest(RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY, [&] { put_count(reply, device, kind); });
        }
      });
    });
  }
}

bool get_resources(NldevCall& call, unsigned command) {
  const auto* kind = std::ranges::find(kResourceKinds, command, &ResourceKind::command);
  if (kind == kResourceKinds.end()) {
    return false;
  }
  const unsigned device = call.device();
  const unsigned port = call.number(RDMA_NLDEV_ATTR_PORT_INDEX) ? call.port().number : 0;
  std::vector<Resource> found = resources_of_node();
  std::erase_if(found, [&](const Resource& resource) {
    return resource.command != command || resource.device != device ||
           (port != 0 && resource.port.value_or(port) != port);
  });
  (call.is_dump() ? dump_resources : reply_with_named_resource)(call, *kind, found);
  return true;
}

}  // namespace ndv::sysfs

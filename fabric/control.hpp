// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What `ndv status`, `ndv fault` and RDMA netlink ask of a member, and how it responds.
//
// A request is one message on a new connection to the member's control socket. The reply is one
// message too, sent once the order is carried out. Attached to it is a file of records.
#pragma once

#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <vector>

#include "abi/tally.h"
#include "fabric/members_file.hpp"
#include "fabric/shape.hpp"

namespace ndv::fabric::control {

enum class Order : uint32_t {
  kReport,
  kReadConditions,
  kRemoveDevice,
  kBreakQp,
  kChangeAddress,
  kIgnoreDisconnection,
  kCrash,
};

struct Request {
  uint32_t version = kVersion;
  Order order{};
  uint32_t subject = 0;  // the device, or the number of a QP or an id
};

struct Reply {
  uint32_t version = kVersion;
  uint32_t affected = 0;  // objects
  int32_t pid = 0;        // in the member's own namespace
  std::array<char, 16> command{};
  std::array<char, 16> netdev{};
  uint32_t devices = 0;
  uint32_t ports = 0;
  uint32_t infiniband = 0;
  uint32_t down_ports = 0;
  uint32_t qps = 0;  // the file holds this many records of each kind, in this order
  uint32_t regions = 0;
  uint32_t objects = 0;
  uint32_t cm_ids = 0;
  uint32_t unplugged = 0;  // a bit for each device
  ndv_counts counts{};
};

// What `rdma resource` calls an object that has no number of its own. It is never 0.
constexpr uint32_t resource_number(uint32_t member, uint32_t serial) {
  constexpr uint32_t kPerMember = UINT32_MAX / kMaxMembers;
  return member * kPerMember + serial % kPerMember + 1;
}

struct QpRecord {
  uint32_t device;
  uint32_t port;
  uint32_t number;
  uint32_t type;   // enum ibv_qp_type
  uint32_t state;  // enum ibv_qp_state
  uint32_t peer_number;
  Gid peer_gid;
  std::array<uint64_t, 4> traffic;  // by enum ndv_traffic
  std::array<char, 160> failure;
  uint32_t send_psn = 0;
  uint32_t receive_psn = 0;
  uint32_t domain = 0;
  uint32_t srq = 0;
};

struct RegionRecord {
  uint32_t device;
  uint32_t key;
  uint32_t access;
  uint32_t number;
  uint64_t address;
  uint64_t length;
  uint32_t domain;
  uint32_t reserved;
};

struct ObjectRecord {
  enum class Kind : uint32_t { kContext, kPd, kCq, kSrq };

  uint32_t device;
  Kind kind;
  uint32_t number;
  uint32_t parent;  // the PD of an SRQ, and the context of a PD or CQ
  uint32_t users;
  uint32_t entries;  // of a CQ
};

struct CmIdRecord {
  uint32_t number;
  uint32_t port_space;
  uint32_t qp_type;
  uint32_t state;  // as Linux numbers them
  uint32_t device;
  uint32_t port;  // 0 for a listener on every device
  uint32_t is_established;
  uint32_t qp;
  sockaddr_storage source;
  sockaddr_storage destination;
};

struct Report {
  std::vector<QpRecord> qps;
  std::vector<RegionRecord> regions;
  std::vector<ObjectRecord> objects;
  std::vector<CmIdRecord> cm_ids;
};

}  // namespace ndv::fabric::control

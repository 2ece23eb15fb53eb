// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// What a context tells `ndv status` and `rdma resource` of itself and its objects.
#include <algorithm>
#include <map>

#include "embedded/host/support.hpp"
#include "embedded/uverbs/context.hpp"

namespace ndv::uverbs {
namespace {

using fabric::control::ObjectRecord;

// Numbers are given out only in reports, which the control thread alone makes. So a program that
// creates objects in a loop does not use them up.
u32 number_for_report(const Device& device, u32& listed_as) {
  static u32 serial = 0;
  if (listed_as == 0) {
    listed_as = fabric::control::resource_number(device.membership().self().index, serial++);
  }
  return listed_as;
}

fabric::control::QpRecord record_of(const Qp& qp, ndv_qp_init& init) {
  ndv_qp_attr attr{};
  std::array<u64, NDV_TRAFFIC_COUNTS> traffic{};
  ndv_qp_query(qp.qp, &attr, &init);
  ndv_qp_traffic(qp.qp, traffic.data());
  fabric::control::QpRecord record{.device = qp.device,
                                   .port = attr.port,
                                   .number = ndv_qp_number(qp.qp),
                                   .type = init.type,
                                   .state = attr.state,
                                   .peer_number = attr.dest_qpn,
                                   .peer_gid = host::gid_at(attr.path.dgid),
                                   .traffic = {},
                                   .failure = {},
                                   .send_psn = attr.sq_psn,
                                   .receive_psn = attr.rq_psn};
  std::ranges::copy(traffic, record.traffic.begin());
  ndv_qp_describe_failure(qp.qp, true, record.failure.data(), record.failure.size());
  return record;
}

}  // namespace

void Context::add_to(Report& report) {
  const std::lock_guard guard(*this);
  if (removed_) {
    return;
  }
  const auto number = [&](const Object& object) {
    return number_for_report(*device_, object.listed_as);
  };
  const auto add = [&](ObjectRecord::Kind kind, u32 own, u32 parent, u32 users = 0,
                       u32 entries = 0) {
    report.objects.push_back({device_index_, kind, own, parent, users, entries});
  };
  add(ObjectRecord::Kind::kContext, number_for_report(*device_, listed_as_), 0);

  // By the engine's objects.
  std::map<const void*, u32> numbers;
  std::map<const void*, u32> users;
  objects_.for_each<Pd>([&](const Pd& pd) { numbers[pd.pd] = number(pd); });
  objects_.for_each<Srq>([&](const Srq& srq) { numbers[srq.srq] = number(srq); });
  objects_.for_each<Object>([&](const Object& object) { ++users[object.domain]; });
  objects_.for_each<Qp>([&](const Qp& qp) {
    ndv_qp_init init{};
    fabric::control::QpRecord& record = report.qps.emplace_back(record_of(qp, init));
    record.domain = numbers[qp.domain];
    record.srq = numbers[init.srq];
    ++users[init.send_cq];
    ++users[init.recv_cq];
  });
  objects_.for_each<Mr>([&](const Mr& mr) {
    report.regions.push_back({device_index_, ndv_mr_key(mr.mr), mr.attr.access, number(mr),
                              mr.attr.iova, mr.attr.length, numbers[mr.attr.pd], 0});
    ++users[mr.attr.pd];
  });
  objects_.for_each<Srq>(
      [&](const Srq& srq) { add(ObjectRecord::Kind::kSrq, number(srq), numbers[srq.domain]); });
  objects_.for_each<Cq>([&](const Cq& cq) {
    add(ObjectRecord::Kind::kCq, number(cq), listed_as_, users[cq.cq], cq.entries);
  });
  objects_.for_each<Pd>(
      [&](const Pd& pd) { add(ObjectRecord::Kind::kPd, number(pd), listed_as_, users[pd.pd]); });
}

}  // namespace ndv::uverbs

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Protection domains, regions and windows.
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_ioctl_verbs.h>

#include <algorithm>
#include <cstring>

#include "embedded/host/paging.hpp"
#include "embedded/host/planned_failures.hpp"
#include "embedded/host/user_memory.hpp"
#include "embedded/uverbs/handlers.hpp"
#include "embedded/uverbs/lowered_limits.hpp"

namespace ndv::uverbs {
namespace {

enum Change : u32 {
  kChangeTranslation = 1 << 0,
  kChangePd = 1 << 1,
  kChangeAccess = 1 << 2,
  kKnownChanges = kChangeTranslation | kChangePd | kChangeAccess,
};

// A window that is bound later may grant writing.
constexpr u32 kWritingAccess =
    NDV_ACCESS_LOCAL_WRITE | NDV_ACCESS_REMOTE_WRITE | NDV_ACCESS_REMOTE_ATOMIC | NDV_ACCESS_BIND;

void set_translation(ndv_mr_attr& attr, u64 start, u64 length, u64 iova) {
  if (((start ^ iova) & (host::page_size() - 1)) != 0) {
    refuse(EINVAL, "addr %#llx and iova %#llx have different offsets in their pages", start, iova);
  }
  attr.memory.start = reinterpret_cast<u8*>(start);
  attr.length = length;
  attr.iova = iova;
}

void set_access(ndv_mr_attr& attr, u32 access) {
  attr.access = access;
  attr.memory.on_demand = (access & NDV_ACCESS_ON_DEMAND) != 0;
}

// Linux rounds a region out to whole pages, and refuses it only if that leaves none.
void check_region(Device& device, const ndv_mr_attr& attr) {
  const auto start = reinterpret_cast<u64>(attr.memory.start);
  require_success(ndv_mr_check(&attr));
  require((attr.access & NDV_ACCESS_FLUSH_PERSISTENT) == 0 ||
              device.persistence().admits(host::AddressRange::of(attr.memory.start, attr.length)),
          EOPNOTSUPP, "IBV_ACCESS_FLUSH_PERSISTENT needs shared mappings of stored files");
  const bool is_implicit =
      attr.memory.on_demand && attr.length == NDV_IMPLICIT_LENGTH && start == 0;
  if (!is_implicit) {
    require_within("length", attr.length, device_limits().max_mr_size);
  }
  if (attr.memory.on_demand) {
    // Nothing need be mapped there yet.
    require(start + attr.length > start, EINVAL, "an on-demand region is empty, or wraps");
    return host::prepare_paging();
  }
  if (attr.length == 0 && start % host::page_size() == 0) {
    refuse(EINVAL, "length 0 at addr %#llx, the start of a page, covers no page", start);
  }
  const int result =
      host::check_memory(start, std::max<u64>(attr.length, 1), (attr.access & kWritingAccess) != 0);
  if (result != 0) {
    refuse(-result, "length %llu at addr %#llx is not mapped for access %#x", attr.length, start,
           attr.access);
  }
}

}  // namespace

void alloc_pd(const Command& command) {
  auto response = command.response<ib_uverbs_alloc_pd_resp>();
  command.request<ib_uverbs_alloc_pd>();

  auto object = std::make_unique<Pd>();
  ndv_pd*& pd = object->pd;
  response.pd_handle = command.objects().add(
      std::move(object), [&] { return ndv_pd_create(command.context().engine(), &pd); });
  command.respond(response);
}

void dealloc_pd(const Command& command) {
  command.objects().destroy<Pd>(command.request<ib_uverbs_dealloc_pd>().pd_handle);
}

void reg_mr(const Command& command) {
  auto response = command.response<ib_uverbs_reg_mr_resp>();
  const auto request = command.request<ib_uverbs_reg_mr>();
  auto object = std::make_unique<Mr>();
  Mr& region = *object;
  set_translation(region.attr, request.start, request.length, request.hca_va);
  set_access(region.attr, request.access_flags);
  region.attr.pd = command.objects().get<Pd>(request.pd_handle).pd;
  Device& device = command.context().device();
  check_region(device, region.attr);
  region.locked = device.count_as_locked(host::held_range(region.attr));
  region.watch = std::make_unique<host::MemoryWatch>(region.attr, device.observer());

  response.mr_handle = command.objects().add(
      std::move(object), [&] { return ndv_mr_create(&region.attr, &region.mr); });
  region.watch->start(region.mr, region.attr.access);
  response.lkey = response.rkey = ndv_mr_key(region.mr);
  command.respond(response);
}

void rereg_mr(const Command& command) {
  auto response = command.response<ib_uverbs_rereg_mr_resp>();
  const auto request = command.request<ib_uverbs_rereg_mr>();
  require(request.flags != 0, EINVAL, "nothing is to be changed");
  if ((request.flags & ~kKnownChanges) != 0) {
    refuse(EOPNOTSUPP, "flags %#x has an unknown change", request.flags);
  }
  Mr& region = command.objects().get<Mr>(request.mr_handle);

  ndv_mr_attr attr = region.attr;
  if ((request.flags & kChangeTranslation) != 0) {
    set_translation(attr, request.start, request.length, request.hca_va);
  }
  if ((request.flags & kChangePd) != 0) {
    attr.pd = command.objects().get<Pd>(request.pd_handle).pd;
  }
  if ((request.flags & kChangeAccess) != 0) {
    set_access(attr, request.access_flags);
  }
  Device& device = command.context().device();
  check_region(device, attr);

  const bool moves = (request.flags & kChangeTranslation) != 0 ||
                     attr.memory.on_demand != region.attr.memory.on_demand;
  auto locked = device.count_as_locked(moves ? host::held_range(attr) : host::AddressRange{});
  auto successor = moves ? std::make_unique<host::MemoryWatch>(attr, device.observer()) : nullptr;
  require_success(region.watch->change_region(attr, successor.get()));
  region.attr = attr;
  if (moves) {
    region.watch = std::move(successor);
    region.locked = std::move(locked);
  }
  response.lkey = response.rkey = ndv_mr_key(region.mr);
  command.respond(response);
}

void dereg_mr(const Command& command) {
  command.objects().destroy<Mr>(command.request<ib_uverbs_dereg_mr>().mr_handle);
}

// Advice that does not wait cannot fail for a hole.
void advise_mr(const Command& command) {
  require_unplanned(host::planned_error("ibv_advise_mr"));
  const Attributes& attributes = command.attributes();
  const Pd& pd = command.objects().get<Pd>(attributes.handle(UVERBS_ATTR_ADVISE_MR_PD_HANDLE));
  const u64 advice = attributes.number(UVERBS_ATTR_ADVISE_MR_ADVICE, UINT32_MAX);
  bool waits = attributes.number(UVERBS_ATTR_ADVISE_MR_FLAGS, IB_UVERBS_ADVISE_MR_FLAG_FLUSH) != 0;
  const auto list = attributes.input(UVERBS_ATTR_ADVISE_MR_SGE_LIST);
  require(list.size() % sizeof(ib_uverbs_sge) == 0, EINVAL, "the list ends within an element");
  require(advice <= IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT, EOPNOTSUPP,
          "the advice is unknown");
  const auto fault_in = [](const ndv_page_request* request, void* reports) {
    const int result = host::prefetch(*request);
    return *static_cast<bool*>(reports) ? result : 0;
  };
  const auto do_nothing = [](const ndv_page_request*, void*) { return 0; };
  for (std::size_t at = 0; at < list.size(); at += sizeof(ib_uverbs_sge)) {
    ib_uverbs_sge element;
    std::memcpy(&element, &list[at], sizeof(element));
    ndv_page_request request{};
    request.length = element.length;
    request.need =
        advice == IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_WRITE ? NDV_NEED_SINK : NDV_NEED_SOURCE;
    require_success(ndv_mr_advise(
        pd.pd, element.lkey, element.addr, &request,
        advice == IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT ? +do_nothing : +fault_in, &waits));
  }
}

void alloc_mw(const Command& command) {
  auto response = command.response<ib_uverbs_alloc_mw_resp>();
  const auto request = command.request<ib_uverbs_alloc_mw>();
  const Pd& pd = command.objects().get<Pd>(request.pd_handle);

  auto object = std::make_unique<Mw>();
  object->domain = pd.pd;
  ndv_mw*& mw = object->mw;
  const u32 type = request.mw_type;
  response.mw_handle =
      command.objects().add(std::move(object), [&] { return ndv_mw_create(pd.pd, type, &mw); });
  response.rkey = ndv_mw_key(mw);
  command.respond(response);
}

void dealloc_mw(const Command& command) {
  command.objects().destroy<Mw>(command.request<ib_uverbs_dealloc_mw>().mw_handle);
}

}  // namespace ndv::uverbs

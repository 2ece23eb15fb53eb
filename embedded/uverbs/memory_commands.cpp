// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Protection domains, regions and windows.
#include <algorithm>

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

// Linux rounds a region out to whole pages, and refuses it only if that leaves none.
void check_region(const ndv_mr_attr& attr) {
  const auto start = reinterpret_cast<u64>(attr.memory.start);
  require_success(ndv_mr_check(&attr));
  require_within("length", attr.length, device_limits().max_mr_size);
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
  region.attr.access = request.access_flags;
  region.attr.pd = command.objects().get<Pd>(request.pd_handle).pd;
  check_region(region.attr);
  Device& device = command.context().device();
  region.locked =
      device.count_as_locked(host::AddressRange::of(region.attr.memory.start, request.length));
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
    attr.access = request.access_flags;
  }
  check_region(attr);

  const bool moves = (request.flags & kChangeTranslation) != 0;
  Device& device = command.context().device();
  auto locked =
      device.count_as_locked(host::AddressRange::of(attr.memory.start, moves ? attr.length : 0));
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

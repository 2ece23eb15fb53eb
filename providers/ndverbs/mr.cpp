// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Memory regions. libibverbs itself sets their domain, address and length.
#include <cinttypes>
#include <new>

#include "providers/ndverbs/command.hpp"
#include "providers/ndverbs/context.hpp"
#include "providers/ndverbs/inheritance.hpp"
#include "providers/ndverbs/pd.hpp"

namespace ndv::provider {
namespace {

struct Mr : verbs_mr {
  DomainUse<Pd> domain;
  Generation generation;
};

}  // namespace

int admit(verbs_mr* mr) {
  return static_cast<Mr*>(mr)->generation.refusal();
}

ibv_mr* reg_mr(ibv_pd* pd, void* address, size_t length, uint64_t iova, int access) {
  std::unique_ptr<Mr> region(new (std::nothrow) Mr());
  if (!region) {
    return no_object(ENOMEM);
  }
  ib_uverbs_reg_mr request{};
  request.start = address_of(address);
  request.length = length == SIZE_MAX && access & IBV_ACCESS_ON_DEMAND ? UINT64_MAX : length;
  request.hca_va = iova;
  request.pd_handle = pd->handle;
  request.access_flags = access;
  ib_uverbs_reg_mr_resp response{};
  if (const int error = execute(pd->context, IB_USER_VERBS_CMD_REG_MR, request, response)) {
    const bool pins = !(access & IBV_ACCESS_ON_DEMAND);
    return no_object(pins ? Context::from(pd->context).explain_pinning(error, length) : error);
  }
  region->mr.handle = response.mr_handle;
  region->mr.lkey = response.lkey;
  region->mr.rkey = response.rkey;
  region->access = access;
  region->domain = use_domain(pd);
  return &region.release()->mr;
}

ibv_mr* reg_mr_ex(ibv_pd* pd, const RegionRequest* request) {
  using Field = RegionRequest;
  const uint64_t given = request->given;
  const uint64_t source = given & (Field::kAddress | Field::kDescriptor | Field::kDescriptorOffset);
  const bool is_dma_buf =
      source == (Field::kDescriptor | Field::kDescriptorOffset) && given & Field::kIova;
  if (source != Field::kAddress && !is_dma_buf) {
    return no_object(refuse("ibv_reg_mr_ex", EINVAL,
                            "comp_mask %#" PRIx64 " names no one kind of memory", given));
  }
  // The device takes neither a dma-buf nor a DMA handle.
  if (given & ~(Field::kIova | Field::kAddress)) {
    return no_object(
        refuse("ibv_reg_mr_ex", EOPNOTSUPP, "comp_mask %#" PRIx64 " is not supported", given));
  }
  const uint64_t iova = given & Field::kIova ? request->iova : address_of(request->address);
  return reg_mr(pd, request->address, request->length, iova, request->access);
}

int rereg_mr(verbs_mr* mr, int flags, ibv_pd* pd, void* address, size_t length, int access) {
  ibv_context* context = mr->mr.context;
  const bool changes_pd = flags & IBV_REREG_MR_CHANGE_PD;
  if (changes_pd && (!pd || pd->context != context)) {
    return failure(refuse("ibv_rereg_mr", EINVAL, "pd is not of the region's context"));
  }
  if (const int error = changes_pd ? admit(pd) : 0) {
    return failure(error);
  }
  ib_uverbs_rereg_mr request{};
  request.mr_handle = mr->mr.handle;
  request.flags = flags;
  request.start = address_of(address);
  request.length = length;
  request.hca_va = request.start;
  request.pd_handle = changes_pd ? pd->handle : 0;
  request.access_flags = access & ~IBV_ACCESS_OPTIONAL_RANGE;
  ib_uverbs_rereg_mr_resp response{};
  if (const int error = execute(context, IB_USER_VERBS_CMD_REREG_MR, request, response)) {
    return Context::from(context).explain_pinning(error, length ? length : mr->mr.length);
  }
  mr->mr.lkey = response.lkey;
  mr->mr.rkey = response.rkey;
  if (flags & IBV_REREG_MR_CHANGE_ACCESS) {
    mr->access = access;
  }
  if (changes_pd) {
    static_cast<Mr*>(mr)->domain = use_domain(pd);
  }
  return 0;
}

int advise_mr(ibv_pd* pd, uint32_t advice, uint32_t flags, ibv_sge* elements, uint32_t count) {
  constexpr uint32_t kMost = UINT16_MAX / sizeof(ibv_sge);
  if (count == 0 || count > kMost) {
    return failure(refuse("ibv_advise_mr", EINVAL, "num_sge %u is not from 1 to %u", count, kMost));
  }
  return invoke_advise_mr(pd->context->cmd_fd, pd->handle, advice, flags, {elements, count});
}

int dereg_mr(verbs_mr* mr) {
  return finish_destroy(static_cast<Mr*>(mr), execute(mr->mr.context, IB_USER_VERBS_CMD_DEREG_MR,
                                                      ib_uverbs_dereg_mr{mr->mr.handle}));
}

}  // namespace ndv::provider

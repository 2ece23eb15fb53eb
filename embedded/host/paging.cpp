// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/host/paging.hpp"

#include "embedded/host/keep_errno.hpp"
#include "fabric/run_root.hpp"

namespace ndv::host {
namespace {

// Up to this much, check_memory() faults all of a range in.
constexpr u64 kPrefetchStep = 1 << 20;

u64 start_of(const ndv_page_request& request) {
  return reinterpret_cast<uintptr_t>(request.memory->start) + request.offset;
}

}  // namespace

void prepare_paging() {
  ndv_prepare_copies();
  ndv_store(&ndv_copying_process, fabric::is_placement_off() ? 0 : ::getpid());
}

ndv_paging serve_pages(const ndv_page_request& request, Persistence& persistence) noexcept {
  const KeepErrno keep_errno;
  const u64 start = start_of(request);
  const bool served = request.need == NDV_NEED_WRITE_BACK
                          ? persistence.write_back({start, start + request.length})
                          : check_memory(start, request.length, ndv_need_writes(request.need)) == 0;
  return served ? NDV_PAGES_SERVED : NDV_PAGES_FAILED;
}

int prefetch(const ndv_page_request& request) noexcept {
  for (u64 done = 0; done < request.length; done += kPrefetchStep) {
    if (check_memory(start_of(request) + done, std::min(kPrefetchStep, request.length - done),
                     ndv_need_writes(request.need)) != 0) {
      return -EFAULT;
    }
  }
  return 0;
}

}  // namespace ndv::host

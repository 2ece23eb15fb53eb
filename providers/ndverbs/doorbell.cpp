// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "providers/ndverbs/doorbell.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include "providers/ndverbs/command.hpp"
#include "providers/ndverbs/pages.hpp"

namespace ndv::provider {
namespace {

int map_kernel_page(int fd, __u64 offset, void** page) {
  *page = mmap64(nullptr, page_size(), PROT_READ | PROT_WRITE, MAP_SHARED, fd,
                 static_cast<off64_t>(offset));
  return *page != MAP_FAILED ? 0 : -errno;
}

}  // namespace

ndv_mapping Doorbell::describe_uar() {
  ndv_mapping mapping{};
  mapping.kind = NDV_MAPPING_IO_SPACE;
  mapping.caching = NDV_MAPPING_CACHED;
  mapping.length = page_size();
  return mapping;
}

int Doorbell::map(int command_fd, const ndv_context_response& response) {
  if (response.direct_calls) {
    direct_ = *reinterpret_cast<const ndv_direct_calls*>(response.direct_calls);
    direct_context_ = response.direct_context;
    trial_ = direct_.trial(direct_context_);
  }
  const auto map_page = response.direct_calls ? direct_.map_page : map_kernel_page;
  void* page = nullptr;
  if (const int error = map_page(command_fd, response.results[NDV_CONTEXT_UAR].value, &page)) {
    return -error;
  }
  uar_ = static_cast<ndv_uar*>(page);
  command_fd_ = command_fd;
  mapped_by_ = getpid();
  return 0;
}

// A child that ran no fork handler has no such page, and may have something of its own at that
// address.
void Doorbell::unmap() {
  if (uar_ && mapped_by_ == getpid()) {
    munmap(uar_, page_size());
    uar_ = nullptr;
  }
}

void Doorbell::ring_kernel(uint32_t qpn, uint32_t bit) const {
  if (load_relaxed(uar_->state) == NDV_UAR_AWAKE) {
    // The device may be falling asleep: it stores its state and then reads the bits. Either it
    // sees this bit, or we see that it sleeps.
    set_bits_ordered(uar_->busy[bit / 32 % NDV_UAR_BUSY_WORDS], 1U << (bit % 32));
    if (load_ordered(uar_->state) == NDV_UAR_AWAKE) {
      return;
    }
  }
  // This fails only once the device is gone, which the next post reports.
  invoke_doorbell(command_fd_, qpn);
}

}  // namespace ndv::provider

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/uverbs/uverbs_file.hpp"

#include <sys/ioctl.h>

#include "embedded/uverbs/methods.hpp"

namespace ndv::uverbs {

void UverbsFile::ioctl(unsigned long request, void* argument) {
  // The kernel takes the request as 32 bits, so a caller may have extended its sign.
  require(static_cast<u32>(request) == RDMA_VERBS_IOCTL, ENOTTY, "the request is unknown");
  require(argument != nullptr, EFAULT, "the request has no header");
  const std::lock_guard lock(mutex_);
  const auto context_lock = lock_context();
  call_method(*static_cast<ib_uverbs_ioctl_hdr*>(argument), opened_);
}

void* UverbsFile::mmap(const MapRequest& request) {
  const std::lock_guard lock(mutex_);
  const auto context_lock = lock_context();
  require(opened_.context != nullptr, EINVAL, "the file has no context yet");
  return opened_.context->pages().map(request);
}

std::unique_lock<Context> UverbsFile::lock_context() {
  if (!opened_.context) {
    return {};
  }
  std::unique_lock lock(*opened_.context);
  require(!opened_.context->is_removed(), EIO, "the device has been removed");
  return lock;
}

}  // namespace ndv::uverbs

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
  call_method(*static_cast<ib_uverbs_ioctl_hdr*>(argument), context_);
}

void* UverbsFile::mmap(const MapRequest& request) {
  const std::lock_guard lock(mutex_);
  require(context_ != nullptr, EINVAL, "the file has no context yet");
  return context_->pages().map(request);
}

void UverbsFile::abandon() {
  if (context_) {
    context_->pages().abandon();
  }
}

}  // namespace ndv::uverbs

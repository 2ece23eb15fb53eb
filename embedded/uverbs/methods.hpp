// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// RDMA_VERBS_IOCTL: from the call's header to its handler.
#pragma once

#include <rdma/rdma_user_ioctl_cmds.h>

#include <memory>

#include "embedded/uverbs/context.hpp"

namespace ndv::uverbs {

// `context` is the file's, which is null until a command creates it.
void call_method(ib_uverbs_ioctl_hdr& header, unsigned device, std::unique_ptr<Context>& context);

}  // namespace ndv::uverbs

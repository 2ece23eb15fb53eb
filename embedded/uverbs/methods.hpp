// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// RDMA_VERBS_IOCTL: from the call's header to its handler.
#pragma once

#include <rdma/rdma_user_ioctl_cmds.h>

#include "embedded/uverbs/context.hpp"

namespace ndv::uverbs {

void call_method(ib_uverbs_ioctl_hdr& header, OpenDevice& opened);

}  // namespace ndv::uverbs

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* From Linux 6.2 the core knows the access flags of a flush. Before, it refuses them. */
#ifndef NDV_KERNEL_COMPAT_ACCESS_FLUSH_H
#define NDV_KERNEL_COMPAT_ACCESS_FLUSH_H

#include <rdma/ib_verbs.h>

#if NDV_HAVE_ACCESS_FLUSH
static_assert(IB_ACCESS_SUPPORTED & IB_ACCESS_FLUSH_PERSISTENT);
#else
static_assert(!(IB_ACCESS_SUPPORTED & BIT(9)));
#endif

#endif

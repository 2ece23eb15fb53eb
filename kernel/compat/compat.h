/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * All that differs between kernels. Each header here is about one change, and is its own probe:
 * the build compiles NAME.h with NDV_HAVE_NAME as 1, and if that fails as 0. So neither form may
 * compile on a kernel for which it is wrong.
 */
#ifndef NDV_KERNEL_COMPAT_H
#define NDV_KERNEL_COMPAT_H

#include <compat/probed.inc>

#include "kernel/compat/access_flush.h"
#include "kernel/compat/crc32_optimizations.h"
#include "kernel/compat/create_cq_attrs.h"
#include "kernel/compat/hrtimer_setup.h"
#include "kernel/compat/reg_mr_dmah.h"
#include "kernel/compat/report_port_event.h"
#include "kernel/compat/resize_user_cq.h"
#include "kernel/compat/udp_tunnel_sk.h"
#include "kernel/compat/umem_get_va.h"
#include "kernel/compat/vm_flags_set.h"

#endif

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The calls into a device that lives in the caller's process. Their address and their first
 * argument come with the context; they never cross into the kernel.
 */
#ifndef NDV_ABI_DIRECT_H
#define NDV_ABI_DIRECT_H

#include <linux/types.h>

struct ndv_direct_calls {
	/* In place of NDV_METHOD_DOORBELL_RING. */
	void (*doorbell)(__u64 context, __u32 qpn);
	/* A poll found its CQ empty: do the work that waits. The provider then looks again. */
	void (*progress)(__u64 context);
	/* A CQ was armed, so the caller is about to stop polling. */
	void (*armed)(__u64 context);
};

#endif

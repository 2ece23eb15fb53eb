/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * What the RC QPs between one pair of addresses on a wire have in common. The host's own QPs have
 * one to themselves, so that no process can keep them waiting.
 */
#ifndef NDV_ENGINE_DESTINATION_H
#define NDV_ENGINE_DESTINATION_H

#include "engine/objects/context.h"

struct ndv_destination_key {
	u8 sgid[NDV_GID_SIZE];
	u8 dgid[NDV_GID_SIZE];
	bool privileged;
};

struct ndv_destination {
	/* Constant. */
	struct ndv_destination_key key;
	u32 qp_window; /* the link's */

	struct ndv_destination *next; /* these two under the device's destinations_lock */
	u32 members;

	ndv_leaf_lock_t lock; /* for the rest, which is congestion.c's and counts packets */
	u32 window;
	u32 in_flight;
	u32 acknowledged; /* since the window last changed */
	u32 recovering;	  /* still in flight from before the last cut */
	u32 cuts;
	u32 round_trip; /* smoothed, in nanoseconds */
	u64 heard_at;	/* of any QP's last progress */
	bool mute;	/* a QP has fallen silent, and none has been answered for a while */
	struct ndv_qp *first_waiter;
	struct ndv_qp *last_waiter;
};

/*
 * Neither of these allocates or frees, so they may be called under a QP's lock. The first member
 * takes the zeroed @spare and leaves NULL there. The last is given what it has to free.
 */
struct ndv_destination *ndv_destination_join(const struct ndv_context *context,
					     const struct ndv_path *path, u32 qp_window,
					     struct ndv_destination **spare);
struct ndv_destination *ndv_destination_leave(struct ndv_device *device,
					      struct ndv_destination *destination);

#endif

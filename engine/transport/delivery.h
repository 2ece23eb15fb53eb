/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Getting a frame to the QPs of this device. No QP's lock may be held. */
#ifndef NDV_ENGINE_DELIVERY_H
#define NDV_ENGINE_DELIVERY_H

#include "engine/objects/qp.h"

/* Runs the responder on the caller's thread. True if it has left a response in @response. */
bool ndv_loopback_deliver(struct ndv_device *device, const struct ndv_frame *request,
			  struct ndv_frame_header *response);

/* Fills @qpns, which has room for NDV_MAX_MCAST_QPS, and returns their number. */
u32 ndv_group_members(struct ndv_device *device, const u8 *mgid, u32 *qpns);

#endif

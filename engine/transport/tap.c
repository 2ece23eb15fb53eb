// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/transport/tap.h"

void ndv_device_set_tap(struct ndv_device *device, const struct ndv_tap *tap)
{
	ndv_store(&device->tap, tap);
}

static bool allows(const struct ndv_tap *tap, struct ndv_qp *qp, bool arriving)
{
	if (tap->allows(qp->device->host, qp->owner, qp->attr.port, arriving))
		return true;
	ndv_link_dropped(qp->device, qp->qpn, "a frame is lost to an injected fault");
	return false;
}

bool ndv_tap_leaving(const struct ndv_tap *tap, struct ndv_qp *qp)
{
	return allows(tap, qp, false);
}

void ndv_tap_observe(const struct ndv_tap *tap, const struct ndv_qp *qp,
		     const struct ndv_frame *frame)
{
	tap->observe(qp->device->host, frame, 1U << qp->mtu_shift, false);
}

/* A frame of a connection need not carry its path, which is the QP's own in reverse. */
bool ndv_tap_arriving(const struct ndv_tap *tap, struct ndv_qp *qp, const struct ndv_link *link,
		      const struct ndv_frame *frame)
{
	struct ndv_path path = qp->attr.path;
	struct ndv_frame seen = *frame;

	if (!allows(tap, qp, true))
		return false;
	if (!link->lossy && frame->header.transport != NDV_QPT_UD) {
		memcpy(path.sgid, qp->attr.path.dgid, NDV_GID_SIZE);
		memcpy(path.dgid, qp->attr.path.sgid, NDV_GID_SIZE);
		seen.path = &path;
	}
	if (link != &qp->device->loopback && seen.path &&
	    !(frame->header.flags & NDV_FRAME_BY_REFERENCE))
		tap->observe(qp->device->host, &seen, 1U << qp->mtu_shift, true);
	return true;
}

/* The data of a read is in the sink that the request describes. */
bool ndv_tap_loopback_response(const struct ndv_tap *tap, struct ndv_qp *qp,
			       const struct ndv_frame *request,
			       const struct ndv_frame_header *answer)
{
	struct ndv_frame seen = { .header = *answer, .path = &qp->attr.path };

	if (!ndv_tap_leaving(tap, qp))
		return false;
	if (answer->op == NDV_FRAME_READ_DATA)
		seen.payload = request->payload;
	ndv_tap_observe(tap, qp, &seen);
	return true;
}

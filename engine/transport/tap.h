/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The way of a frame into a link, past the host's tap if there is one. The QP's lock is held. */
#ifndef NDV_ENGINE_TAP_H
#define NDV_ENGINE_TAP_H

#include "engine/objects/qp.h"

static inline const struct ndv_tap *ndv_tap_of(const struct ndv_qp *qp)
{
	return ndv_load(&qp->device->tap);
}

/* These return false if the frame is lost. */
bool ndv_tap_leaving(const struct ndv_tap *tap, struct ndv_qp *qp,
		     const struct ndv_frame_header *header);
bool ndv_tap_arriving(const struct ndv_tap *tap, struct ndv_qp *qp, const struct ndv_link *link,
		      const struct ndv_frame *frame);
/* The two ends of an acknowledgement that the link conveys itself, shown as a frame. */
bool ndv_tap_acknowledging(const struct ndv_tap *tap, struct ndv_qp *qp, u32 psn);
bool ndv_tap_receipt(const struct ndv_tap *tap, struct ndv_qp *qp, u32 psn);
bool ndv_tap_loopback_response(const struct ndv_tap *tap, struct ndv_qp *qp,
			       const struct ndv_frame *request,
			       const struct ndv_frame_header *response);

/* For a frame that has left. */
void ndv_tap_observe(const struct ndv_tap *tap, const struct ndv_qp *qp,
		     const struct ndv_frame *frame);

#endif

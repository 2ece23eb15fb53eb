// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Explicit congestion notification: section A17.9.3 of the specification's RoCEv2 annex. */
#include "engine/roce/roce.h"
#include "engine/transport/tap.h"

/* What an adapter's rate control expects between two notifications for one QP. */
#define NOTIFICATION_INTERVAL_NS 50000U

/* One that the link does not take is not kept, since the next mark brings another. */
static void notify_peer(struct ndv_qp *qp)
{
	const struct ndv_tap *tap = ndv_tap_of(qp);
	const struct ndv_frame frame = { .header = ndv_response_header(qp, NDV_FRAME_CNP, 0, 0),
					 .path = &qp->attr.path };
	const u64 time = ndv_now(qp->device);

	if (time < qp->share.quiet_until || (tap && !ndv_tap_leaving(tap, qp, &frame.header)) ||
	    qp->link->ops->send(qp->link, &frame, 0) != NDV_LINK_TAKEN)
		return;
	ndv_qp_flush_link(qp);
	if (tap)
		ndv_tap_observe(tap, qp, &frame);
	qp->share.quiet_until = time + NOTIFICATION_INTERVAL_NS;
	ndv_count(qp->device, NDV_COUNT_SENT_CNPS);
}

/* Nobody can send fewer acknowledgements. The data of a read is paced by its requester. */
ndv_apart void ndv_ecn_inspect(struct ndv_qp *qp, const struct ndv_frame *frame)
{
	if (qp->transport == NDV_QPT_UD || frame->header.op == NDV_FRAME_ACK ||
	    (frame->path->traffic_class & NDV_ECN_MASK) != NDV_ECN_CONGESTED)
		return;
	ndv_count(qp->device, NDV_COUNT_MARKED_PACKETS);
	notify_peer(qp);
	if (frame->header.op > NDV_FRAME_ACK)
		ndv_congestion_marked(qp);
}

/* Only RC has a window, so for the other transports it counts as a dropped frame. */
ndv_cold void ndv_ecn_take_notification(struct ndv_qp *qp, const struct ndv_link *link,
					const struct ndv_frame *notification)
{
	if (!ndv_qp_is_peer(qp, link, notification))
		return;
	ndv_count(qp->device, NDV_COUNT_RECEIVED_CNPS);
	ndv_congestion_marked(qp);
}

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/transport/tap.h"

#include "engine/transport/inspection.h"

void ndv_device_set_tap(struct ndv_device *device, const struct ndv_tap *tap)
{
	ndv_store(&device->tap, tap);
}

static bool allows(const struct ndv_tap *tap, struct ndv_qp *qp,
		   const struct ndv_frame_header *leaving)
{
	if (tap->allows(qp->device->host, qp->owner, qp->attr.port, leaving))
		return true;
	ndv_link_dropped(qp->device, qp->qpn, "a frame is lost to an injected fault");
	return false;
}

bool ndv_tap_leaving(const struct ndv_tap *tap, struct ndv_qp *qp,
		     const struct ndv_frame_header *header)
{
	return allows(tap, qp, header);
}

void ndv_tap_observe(const struct ndv_tap *tap, const struct ndv_qp *qp,
		     const struct ndv_frame *frame)
{
	tap->observe(qp->device->host, frame, ndv_mtu(qp), false);
}

/* A frame of a connection need not carry its path, which is the QP's own in reverse. */
bool ndv_tap_arriving(const struct ndv_tap *tap, struct ndv_qp *qp, const struct ndv_link *link,
		      const struct ndv_frame *frame)
{
	struct ndv_path path = qp->attr.path;
	struct ndv_frame seen = *frame;

	if (!allows(tap, qp, NULL))
		return false;
	if (ndv_is_inspected(qp))
		ndv_inspect_arrival(qp, link, &frame->header);
	if (!link->lossy && frame->header.transport != NDV_QPT_UD) {
		memcpy(path.sgid, qp->attr.path.dgid, NDV_GID_SIZE);
		memcpy(path.dgid, qp->attr.path.sgid, NDV_GID_SIZE);
		seen.path = &path;
	}
	if (link != &qp->device->loopback && seen.path)
		tap->observe(qp->device->host, &seen,
			     frame->header.mtu_shift ? 1U << frame->header.mtu_shift : ndv_mtu(qp),
			     true);
	return true;
}

static struct ndv_frame acknowledgement(const struct ndv_qp *qp, u32 psn)
{
	return (struct ndv_frame){ .header = ndv_response_header(qp, NDV_FRAME_ACK, psn, NDV_ACK),
				   .path = &qp->attr.path };
}

ndv_cold bool ndv_tap_acknowledging(const struct ndv_tap *tap, struct ndv_qp *qp, u32 psn)
{
	const struct ndv_frame frame = acknowledgement(qp, psn);

	if (!ndv_tap_leaving(tap, qp, &frame.header))
		return false;
	ndv_tap_observe(tap, qp, &frame);
	return true;
}

/* A receipt does not tell the peer's message sequence number. */
ndv_cold bool ndv_tap_receipt(const struct ndv_tap *tap, struct ndv_qp *qp, u32 psn)
{
	struct ndv_frame frame = acknowledgement(qp, psn);

	frame.header.dest_qpn = qp->qpn;
	frame.header.src_qpn = qp->attr.dest_qpn;
	frame.header.imm = 0;
	return qp->link && ndv_tap_arriving(tap, qp, qp->link, &frame);
}

/* The data of a read is in the sink that the request describes. */
bool ndv_tap_loopback_response(const struct ndv_tap *tap, struct ndv_qp *qp,
			       const struct ndv_frame *request,
			       const struct ndv_frame_header *response)
{
	struct ndv_frame seen = { .header = *response, .path = &qp->attr.path };

	if (!ndv_tap_leaving(tap, qp, response))
		return false;
	if (response->op == NDV_FRAME_READ_DATA)
		seen.payload = request->payload;
	ndv_tap_observe(tap, qp, &seen);
	return true;
}

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/transport/inspection.h"

#include "engine/objects/keys.h"

void ndv_device_set_inspector(struct ndv_device *device, struct ndv_inspector *inspector)
{
	device->inspector = inspector;
}

/* The regions of @view are held until its memory is released. */
static void view_request(const struct ndv_qp *qp, u32 count, const struct ndv_wqe *wqe,
			 struct ndv_span *spans, struct ndv_request_view *view)
{
	*view = (struct ndv_request_view){
		.count = count,
		.op = wqe->frame_op,
		.is_local = wqe->is_local,
		.signalled = wqe->signalled,
		.fenced = wqe->fenced,
		.length = wqe->length,
		.memory = { spans, 0 },
	};
	if (wqe->is_local || wqe->inline_data || ndv_op_gets_no_data(wqe->frame_op))
		return;
	if (wqe->frame_op != NDV_FRAME_SEND)
		view->remote_address = ndv_from_be64(wqe->raddr.raddr);
	ndv_payload_resolve(qp->pd, wqe->list, 0, wqe->length,
			    ndv_op_fetches(wqe->frame_op) ? NDV_ACCESS_LOCAL_WRITE : 0,
			    &view->memory);
	if (ndv_payload_is_on_demand(&view->memory))
		ndv_payload_release(qp->device, &view->memory);
}

static ndv_apart void show_entry(struct ndv_qp *qp, u32 count, const struct ndv_wqe *wqe,
				 void *argument)
{
	struct ndv_span spans[NDV_MAX_SGE];
	struct ndv_request_view view;

	view_request(qp, count, wqe, spans, &view);
	NDV_INSPECT(qp, posted, qp->qpn, &view, argument);
	ndv_payload_release(qp->device, &view.memory);
}

/* An entry that is malformed will fail in its turn, and until then is like a local operation. */
void ndv_show_requests(struct ndv_device *device, u32 qpn, u32 first, u32 end, void *argument)
{
	struct ndv_qp_slot *slot = ndv_own_qp_slot(device, qpn);
	struct ndv_wqe wqe;

	ndv_lock(&slot->lock);
	for (u32 count = first; slot->qp && count != end; count++) {
		if (ndv_wqe_load(slot->qp, count, &wqe))
			wqe = (struct ndv_wqe){ .is_local = true, .signalled = true };
		show_entry(slot->qp, count, &wqe, argument);
	}
	ndv_unlock(&slot->lock);
}

ndv_cold void ndv_inspect_source(struct ndv_qp *qp)
{
	struct ndv_span spans[NDV_MAX_SGE];
	struct ndv_request_view view;

	view_request(qp, qp->requester.next, &qp->requester.wqe, spans, &view);
	NDV_INSPECT(qp, sending, qp->qpn, &view);
	ndv_payload_release(qp->device, &view.memory);
}

static u8 describe_released(const struct ndv_qp *qp, struct ndv_cqe *entry, const void *subject)
{
	const struct ndv_send_completion *completion = subject;

	(void)qp;
	return ndv_describe_send(entry, completion->count, completion->opcode, completion->length);
}

ndv_cold void ndv_inspect_release(struct ndv_qp *qp, bool all)
{
	struct ndv_send_completion completion;

	while (NDV_INSPECT(qp, release, qp->qpn, all, &completion))
		ndv_qp_complete(qp, qp->send_cq, describe_released, &completion, false);
}

ndv_cold void ndv_inspect_success(struct ndv_qp *qp, u32 count, const struct ndv_flight *flight)
{
	const struct ndv_send_completion completion = { count, flight->length, flight->opcode,
							flight->signalled };

	NDV_INSPECT(qp, succeeded, qp->qpn, &completion);
	ndv_inspect_release(qp, false);
}

/* A duplicate tells nothing of what the requester has in flight. */
ndv_cold bool ndv_inspect_fetch(struct ndv_qp *qp, u32 psn)
{
	return ndv_psn_diff(psn, ndv_expected_psn(qp)) < 0 ||
	       NDV_INSPECT(qp, takes_fetch, qp->qpn, ndv_responses_awaited(qp),
			   qp->link == &qp->device->loopback);
}

ndv_cold bool ndv_inspect_scatter(struct ndv_qp *qp, struct ndv_accessor by,
				  struct ndv_sg_list list, u32 offset, struct ndv_source from,
				  u32 length)
{
	const struct ndv_pd *pd = by.kind == NDV_BY_RECEIVE ? ndv_recv_pd(qp) : qp->pd;
	struct ndv_span spans[NDV_MAX_SGE];
	struct ndv_payload to = { spans, 0 };
	bool placed;

	if (!ndv_payload_resolve(pd, list, offset, length, NDV_ACCESS_LOCAL_WRITE, &to))
		return false;
	placed = NDV_INSPECT(qp, place, by, &to, from);
	ndv_payload_release(qp->device, &to);
	return placed;
}

/*
 * Only the start of a connection tells a mistake from a loss or a stray. A request that is ahead
 * may follow one that came too early, so that case is left to the requester, which gets the NAK.
 */
static void inspect_first_request(struct ndv_qp *qp, const struct ndv_link *link,
				  const struct ndv_frame_header *header)
{
	const s32 ahead = ndv_psn_diff(header->psn, ndv_expected_psn(qp));

	if (!link->lossy && header->src_qpn != qp->attr.dest_qpn) {
		if (!ahead)
			NDV_INSPECT(qp, disagrees, qp->qpn, NDV_ON_QP_NUMBER, qp->attr.dest_qpn,
				    header->src_qpn);
	} else if (ahead < 0 && qp->transport == NDV_QPT_RC) {
		NDV_INSPECT(qp, disagrees, qp->qpn, NDV_ON_RECEIVE_PSN, ndv_expected_psn(qp),
			    header->psn);
	} else if (!ahead && header->mtu_shift && header->mtu_shift != qp->mtu_shift) {
		NDV_INSPECT(qp, disagrees, qp->qpn, NDV_ON_PATH_MTU, ndv_mtu(qp),
			    1U << header->mtu_shift);
	}
}

ndv_cold void ndv_inspect_arrival(struct ndv_qp *qp, const struct ndv_link *link,
				  const struct ndv_frame_header *header)
{
	const struct ndv_requester *req = &qp->requester;

	if (qp->state < NDV_QPS_RTR || qp->state == NDV_QPS_ERR || qp->transport == NDV_QPT_UD ||
	    header->transport != qp->transport)
		return;
	if (header->op < NDV_FRAME_ACK) {
		if ((header->flags & NDV_FRAME_FIRST) &&
		    ndv_served_requests(qp) == qp->responder.first_msn &&
		    !ndv_sequence_has(qp, NDV_SEQUENCE_IN_MESSAGE))
			inspect_first_request(qp, link, header);
	} else if (header->op == NDV_FRAME_ACK && header->syndrome == NDV_NAK_SEQUENCE &&
		   !req->completed && req->started &&
		   ndv_psn_diff(header->psn, qp->flights[0].psn) < 0) {
		NDV_INSPECT(qp, disagrees, qp->qpn, NDV_ON_SEND_PSN, qp->flights[0].psn,
			    header->psn);
	}
}

/* A wire does not tell the sender's path MTU, until a packet does not fit. */
ndv_cold void ndv_inspect_failure(struct ndv_qp *qp, bool of_requester)
{
	const struct ndv_key_fault *fault = &qp->history.key_fault;
	struct ndv_accessor by = ndv_by_oldest_request(qp);

	if (!of_requester)
		by = fault->access & (NDV_ACCESS_REMOTE | NDV_ACCESS_FLUSH) ?
			     ndv_by_peer(qp, fault->key) :
			     ndv_by_receive(qp);
	if (fault->problem == NDV_KEY_UNKNOWN || fault->problem == NDV_KEY_REVOKED)
		NDV_INSPECT(qp, lacks_memory, by, fault->key);
	else if (qp->history.peer_mtu && qp->link && qp->link->lossy)
		NDV_INSPECT(qp, disagrees, qp->qpn, NDV_ON_PATH_MTU, ndv_mtu(qp),
			    qp->history.peer_mtu);
}

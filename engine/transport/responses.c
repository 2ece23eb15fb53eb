// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/objects/keys.h"
#include "engine/transport/inspection.h"
#include "engine/transport/paging.h"
#include "engine/transport/tap.h"

static struct ndv_pending_response *pending_at(struct ndv_responses *responses, u32 position)
{
	return &responses->pending[(responses->first + position) % NDV_MAX_RD_ATOMIC];
}

static void drop_first(struct ndv_responses *responses)
{
	responses->first = (responses->first + 1) % NDV_MAX_RD_ATOMIC;
	responses->count--;
}

void ndv_responses_acknowledge(struct ndv_qp *qp, u32 psn, u8 syndrome)
{
	struct ndv_responses *responses = &qp->responder.responses;

	responses->ack_pending = true;
	responses->ack_psn = psn & NDV_PSN_MASK;
	responses->syndrome = syndrome;
}

bool ndv_responses_have_room(const struct ndv_qp *qp)
{
	return qp->responder.responses.count < NDV_MAX_RD_ATOMIC;
}

u32 ndv_responses_awaited(struct ndv_qp *qp)
{
	struct ndv_responses *responses = &qp->responder.responses;
	u32 awaited = 0;

	for (u32 position = 0; position < responses->count; position++)
		awaited += !pending_at(responses, position)->is_repeat;
	return awaited;
}

void ndv_responses_add(struct ndv_qp *qp, const struct ndv_pending_response *pending)
{
	struct ndv_responses *responses = &qp->responder.responses;
	struct ndv_pending_response *added = pending_at(responses, responses->count++);

	*added = *pending;
	added->is_repeat = ndv_psn_diff(pending->psn, ndv_expected_psn(qp)) < 0;
	/* The data acknowledges all that came before it. */
	if (ndv_psn_diff(responses->ack_psn, pending->psn) <= 0)
		responses->ack_pending = false;
}

void ndv_responses_rewind(struct ndv_qp *qp, u32 psn)
{
	struct ndv_responses *responses = &qp->responder.responses;

	while (responses->count) {
		const struct ndv_pending_response *last =
			pending_at(responses, responses->count - 1);

		if (ndv_psn_diff(last->psn + ndv_psn_count(qp, last->length), psn) <= 0)
			break;
		responses->count--;
	}
}

struct ndv_frame_header ndv_response_header(const struct ndv_qp *qp, u8 op, u32 psn, u8 syndrome)
{
	return (struct ndv_frame_header){
		.op = op,
		.transport = NDV_QPT_RC,
		.mtu_shift = (u8)qp->mtu_shift,
		.dest_qpn = qp->attr.dest_qpn,
		.src_qpn = qp->qpn,
		.psn = psn,
		.imm = (ndv_served_requests(qp) - qp->responder.first_msn) & NDV_PSN_MASK,
		.syndrome = syndrome,
	};
}

/* The next response, but for its payload. False if none is pending. */
static bool peek(struct ndv_qp *qp, struct ndv_frame_header *header)
{
	struct ndv_responses *responses = &qp->responder.responses;
	const struct ndv_pending_response *pending = pending_at(responses, 0);

	if (!responses->count) {
		*header = ndv_response_header(qp, NDV_FRAME_ACK, responses->ack_psn,
					      responses->syndrome);
		return responses->ack_pending;
	}
	*header = ndv_response_header(qp, pending->op, pending->psn, NDV_ACK);
	header->length = ndv_min(pending->length, ndv_max_payload(qp, qp->link));
	header->flags = pending->flags | (header->length == pending->length ? NDV_FRAME_LAST : 0);
	if (pending->op == NDV_FRAME_ATOMIC_DATA)
		header->operand = pending->original;
	return true;
}

static void consume(struct ndv_qp *qp, const struct ndv_frame_header *header)
{
	struct ndv_responses *responses = &qp->responder.responses;
	struct ndv_pending_response *pending = pending_at(responses, 0);

	if (header->op == NDV_FRAME_ACK) {
		responses->ack_pending = false;
	} else if (header->flags & NDV_FRAME_LAST) {
		drop_first(responses);
	} else {
		pending->flags = 0;
		pending->psn = (pending->psn + ndv_psn_count(qp, header->length)) & NDV_PSN_MASK;
		pending->address += header->length;
		pending->length -= header->length;
	}
}

bool ndv_responses_take(struct ndv_qp *qp, struct ndv_frame_header *response)
{
	if (!peek(qp, response))
		return false;
	consume(qp, response);
	return true;
}

struct sending {
	struct ndv_qp *qp;
	struct ndv_frame frame;
	bool taken;
	bool has_hole;
};

/* For data that the link has not taken. */
static ndv_cold void ask_for_pages(struct sending *sending)
{
	struct ndv_qp *qp = sending->qp;
	struct ndv_page_request request = {
		.need = NDV_NEED_PEER_READ,
		.ahead = pending_at(&qp->responder.responses, 0)->length -
			 sending->frame.header.length,
	};
	const enum ndv_paging paging = ndv_serve_payload(qp, &sending->frame.payload, &request);

	sending->has_hole = paging == NDV_PAGES_FAILED;
	if (paging == NDV_PAGES_NOT_YET)
		ndv_qp_pause_for(qp, ndv_paging_delay(request.waited));
}

static void send_with(struct ndv_span *span, void *argument)
{
	struct sending *sending = argument;
	struct ndv_qp *qp = sending->qp;
	const struct ndv_tap *tap = ndv_tap_of(qp);
	enum ndv_link_verdict verdict;

	sending->taken = true;
	if (ndv_unlikely(tap) && !ndv_tap_leaving(tap, qp, &sending->frame.header))
		return;
	if (ndv_unlikely(tap) && span && ndv_is_inspected(qp))
		NDV_INSPECT(qp, exposing,
			    ndv_by_peer(qp, pending_at(&qp->responder.responses, 0)->key), span);
	sending->frame.payload = (struct ndv_payload){ span, span ? 1 : 0 };
	verdict = qp->link->ops->send(qp->link, &sending->frame, 0);
	if (ndv_unlikely(verdict == NDV_LINK_BUSY) && span)
		ask_for_pages(sending);
	sending->taken = ndv_qp_was_taken(qp, verdict);
	if (ndv_unlikely(tap) && sending->taken)
		ndv_tap_observe(tap, qp, &sending->frame);
}

/* The rights are checked for each frame, since they may go while the link is full. */
static ndv_apart bool send_read_data(struct ndv_qp *qp, struct sending *sending)
{
	const struct ndv_pending_response *pending = pending_at(&qp->responder.responses, 0);
	const struct ndv_remote remote = { pending->key, NDV_ACCESS_REMOTE_READ, pending->address,
					   sending->frame.header.length };
	const bool allowed = (qp->attr.access & NDV_ACCESS_REMOTE_READ) || !remote.length;

	sending->has_hole = false;
	if (allowed && ndv_access_remote(qp, &remote, send_with, sending) && !sending->has_hole)
		return true;
	/* The requester may have had the first response, and have given the key back since. */
	if (pending->is_repeat && allowed && !sending->has_hole) {
		drop_first(&qp->responder.responses);
		return false;
	}
	qp->responder.responses.count = 0;
	if (!allowed) {
		ndv_responder_reject(qp, pending->psn, NDV_NAK_INVALID_REQUEST,
				     "the QP's access flags came to forbid a read under way");
		return false;
	}
	ndv_qp_explain_key(qp, qp->pd, remote.key, remote.access, remote.address, remote.length);
	ndv_responder_reject(qp, pending->psn, NDV_NAK_ACCESS,
			     sending->has_hole ? "the on-demand region has no such page" :
						 "the key of a read became invalid");
	return false;
}

/* A QP that has failed sends its NAK at once, and so what comes before it. */
static bool response_is_put_off(const struct ndv_qp *qp)
{
	return ndv_is_inspected(qp) && qp->responder.responses.count && qp->state != NDV_QPS_ERR &&
	       !NDV_INSPECT(qp, may_respond, qp->qpn);
}

void ndv_responses_send(struct ndv_qp *qp)
{
	struct sending sending;
	u32 spent = 0;

	if (!qp->link || qp->link == &qp->device->loopback)
		return;
	sending.qp = qp;
	sending.frame.path = &qp->attr.path;
	while (peek(qp, &sending.frame.header) && !response_is_put_off(qp)) {
		if (spent >= qp->device->budget) {
			ndv_qp_schedule(qp);
			break;
		}
		if (sending.frame.header.op != NDV_FRAME_READ_DATA)
			send_with(NULL, &sending);
		else if (!send_read_data(qp, &sending))
			continue;
		if (!sending.taken)
			break;
		consume(qp, &sending.frame.header);
		spent += ndv_link_cost(qp, qp->link, sending.frame.header.length);
	}
	if (spent)
		ndv_qp_flush_link(qp);
}

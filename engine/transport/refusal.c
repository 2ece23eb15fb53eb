// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What follows when a responder cannot carry out a packet: section 9.9.3 of the specification. */
#include "engine/transport/execute.h"
#include "engine/transport/paging.h"
#include "engine/transport/subjects.h"

/* @for_recv is the frame whose receive is at fault, or NULL if the request is. */
static void enter_error(struct ndv_qp *qp, const struct ndv_frame_header *for_recv,
			const char *reason)
{
	char subject[NDV_PHRASE_SIZE];

	if (for_recv)
		ndv_name_receive(qp, for_recv, subject);
	else
		ndv_name_peers_request(qp, subject);
	ndv_qp_record_failure(qp, NDV_COUNT_RESPONDER_ERRORS, subject, reason);
	ndv_qp_set_state(qp, NDV_QPS_ERR);
}

static void stop(struct ndv_qp *qp, const struct ndv_frame_header *for_recv, u32 psn, u8 nak,
		 const char *reason)
{
	enter_error(qp, for_recv, reason);
	if (qp->transport == NDV_QPT_RC)
		ndv_responses_acknowledge(qp, psn, nak);
}

/*
 * Class C. A receive that the message had begun to fill reports the error; otherwise an event does.
 * The NAK leaves first, since the program may exit on seeing either.
 */
ndv_cold void ndv_responder_reject(struct ndv_qp *qp, u32 psn, u8 nak, const char *reason)
{
	stop(qp, NULL, psn, nak, reason);
	ndv_responses_send(qp);
	if (nak == NDV_NAK_ACCESS)
		ndv_qp_event(qp, NDV_EVENT_QP_ACCESS_ERR);
	else if (qp->responder.holds_recv)
		ndv_responder_abandon_recv(qp, NDV_REMOTE_INVAL_REQ_ERR);
	else
		ndv_qp_event(qp, NDV_EVENT_QP_REQ_ERR);
}

/* Class B. */
ndv_cold void ndv_responder_ask_again(struct ndv_qp *qp, u8 syndrome)
{
	ndv_sequence_set(qp, NDV_SEQUENCE_NAK_SENT, true);
	ndv_responses_acknowledge(qp, ndv_expected_psn(qp), syndrome);
}

/*
 * Anybody may send a datagram, so its length cannot end the QP. QP1 even keeps its receive, since
 * the MAD layer does not post a failed one again.
 */
static void refuse_long_datagram(const struct ndv_execution *execution)
{
	struct ndv_qp *qp = execution->qp;
	char subject[NDV_PHRASE_SIZE];

	ndv_name_receive(qp, execution->header, subject);
	ndv_note_values(qp->device, NDV_COUNT_DROPPED_FRAMES, qp->qpn, "%s fails: %s", subject,
			execution->reason);
	if (qp->type != NDV_QPT_GSI)
		ndv_responder_abandon_recv(qp, NDV_LOCAL_LENGTH_ERR);
}

/* Class A. Whatever else is wrong with the receive itself ends the QP, on every transport. */
static void fail_recv(const struct ndv_execution *execution)
{
	const bool too_short = execution->outcome == NDV_RECV_TOO_SHORT;
	struct ndv_qp *qp = execution->qp;

	if (execution->outcome == NDV_RECV_FORBIDDEN)
		ndv_qp_explain_list(qp, ndv_recv_pd(qp), ndv_recv_list(&qp->responder.recv),
				    NDV_ACCESS_LOCAL_WRITE);
	stop(qp, execution->outcome == NDV_RECV_CORRUPT ? NULL : execution->header,
	     ndv_expected_psn(qp), too_short ? NDV_NAK_INVALID_REQUEST : NDV_NAK_OPERATION,
	     execution->reason);
	ndv_responses_send(qp);
	if (execution->outcome == NDV_RECV_CORRUPT)
		ndv_qp_event(qp, NDV_EVENT_QP_FATAL);
	else
		ndv_responder_abandon_recv(qp,
					   too_short ? NDV_LOCAL_LENGTH_ERR : NDV_LOCAL_PROT_ERR);
}

/* Class J. The request was valid, so no NAK fits, and the requester runs out of retries. */
static void fail_invalidation(struct ndv_qp *qp, const char *reason)
{
	enter_error(qp, NULL, reason);
	ndv_responder_abandon_recv(qp, NDV_MW_BIND_ERR);
}

/* Class C. Only the packet with a write's immediate data shows that a receive is meant. */
static void refuse_access(const struct ndv_execution *execution)
{
	const struct ndv_frame_header *header = execution->header;
	const struct ndv_remote *remote = &execution->forbidden;
	struct ndv_qp *qp = execution->qp;

	ndv_qp_explain_key(qp, qp->pd, remote->key, remote->access, remote->address,
			   remote->length);
	if (header->op != NDV_FRAME_WRITE || !(header->flags & NDV_FRAME_IMM) ||
	    ndv_responder_hold_recv(qp) != NDV_TAKEN) {
		ndv_responder_reject(qp, header->psn, NDV_NAK_ACCESS, execution->reason);
		return;
	}
	stop(qp, NULL, header->psn, NDV_NAK_ACCESS, execution->reason);
	ndv_responses_send(qp);
	ndv_responder_abandon_recv(qp, NDV_LOCAL_ACCESS_ERR);
}

/* Class D: an unreliable transport loses the message and says nothing. */
static void lose_message(const struct ndv_execution *execution)
{
	const struct ndv_remote *remote = &execution->forbidden;
	struct ndv_qp *qp = execution->qp;

	ndv_sequence_set(qp, NDV_SEQUENCE_IN_MESSAGE, false);
	if (execution->outcome == NDV_FORBIDDEN)
		ndv_note_values(qp->device, NDV_COUNT_DROPPED_FRAMES, qp->qpn,
				"a write of %u B at %#llx with rkey %#x is dropped: %s",
				remote->length, remote->address, remote->key, execution->reason);
	else
		ndv_note(qp->device, NDV_COUNT_DROPPED_FRAMES, qp->qpn, execution->reason);
}

ndv_cold void ndv_responder_refuse(const struct ndv_execution *execution)
{
	const enum ndv_outcome outcome = execution->outcome;
	struct ndv_qp *qp = execution->qp;

	if (outcome == NDV_RECV_TOO_SHORT && qp->transport == NDV_QPT_UD) {
		refuse_long_datagram(execution);
	} else if (outcome >= NDV_RECV_TOO_SHORT) {
		fail_recv(execution);
	} else if (outcome == NDV_NOT_YET && qp->transport == NDV_QPT_UD) {
		ndv_backlog_keep(qp, execution->request, execution->waited);
	} else if (qp->transport != NDV_QPT_RC) {
		lose_message(execution);
	} else if (outcome == NDV_NOT_YET) {
		if (qp->link->lossy)
			ndv_note(qp->device, NDV_COUNT_RNR_NAKS, qp->qpn, execution->reason);
		ndv_responder_ask_again(qp, ndv_paging_nak(qp, execution->waited));
	} else if (outcome == NDV_NOT_READY) {
		ndv_note(qp->device, NDV_COUNT_RNR_NAKS, qp->qpn, execution->reason);
		ndv_responder_ask_again(qp, NDV_NAK_RNR | qp->attr.min_rnr_timer);
	} else if (outcome == NDV_CANNOT_INVALIDATE) {
		fail_invalidation(qp, execution->reason);
	} else if (outcome == NDV_FORBIDDEN) {
		refuse_access(execution);
	} else {
		ndv_responder_reject(qp, execution->header->psn, NDV_NAK_INVALID_REQUEST,
				     execution->reason);
	}
}

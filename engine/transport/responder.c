// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/transport/execute.h"
#include "engine/roce/grh.h"

#define WHOLE (NDV_FRAME_FIRST | NDV_FRAME_LAST)

static void drop(struct ndv_qp *qp, enum ndv_counter counter, const char *reason)
{
	ndv_note(qp->device, counter, qp->qpn, reason);
}

void ndv_responder_abandon_recv(struct ndv_qp *qp, enum ndv_syndrome syndrome)
{
	if (!qp->responder.holds_recv)
		return;
	qp->responder.holds_recv = false;
	ndv_recv_complete_error(qp, qp->responder.recv.index, syndrome);
}

static void stop(struct ndv_qp *qp, u32 psn, u8 nak, const char *reason)
{
	ndv_qp_record_failure(qp, NDV_COUNT_RESPONDER_ERRORS, reason);
	ndv_qp_set_state(qp, NDV_QPS_ERR);
	if (qp->transport == NDV_QPT_RC)
		ndv_responses_acknowledge(qp, psn, nak);
}

/* A receive that the message had begun to fill reports the error; otherwise an event does. */
ndv_cold void ndv_responder_reject(struct ndv_qp *qp, u32 psn, u8 nak, const char *reason)
{
	stop(qp, psn, nak, reason);
	if (nak == NDV_NAK_ACCESS)
		ndv_qp_event(qp, NDV_EVENT_QP_ACCESS_ERR);
	else if (qp->responder.holds_recv)
		ndv_responder_abandon_recv(qp, NDV_REMOTE_INVAL_REQ_ERR);
	else
		ndv_qp_event(qp, NDV_EVENT_QP_REQ_ERR);
}

static ndv_cold void send_nak(struct ndv_qp *qp, u8 syndrome)
{
	qp->responder.nak_sent = true;
	ndv_responses_acknowledge(qp, qp->responder.psn, syndrome);
}

/*
 * Anybody may send a datagram, so its length cannot end the QP. QP1 even keeps its receive, since
 * the MAD layer does not post a failed one again.
 */
static void refuse_long_datagram(struct ndv_qp *qp, const char *reason)
{
	drop(qp, NDV_COUNT_DROPPED_FRAMES, reason);
	if (qp->type != NDV_QPT_GSI)
		ndv_responder_abandon_recv(qp, NDV_LOCAL_LENGTH_ERR);
}

/* Whatever else is wrong with the receive itself ends the QP, on every transport. */
static void fail_recv(const struct ndv_execution *execution, enum ndv_outcome outcome)
{
	struct ndv_qp *qp = execution->qp;
	const bool too_short = outcome == NDV_RECV_TOO_SHORT;

	stop(qp, qp->responder.psn, too_short ? NDV_NAK_INVALID_REQUEST : NDV_NAK_OPERATION,
	     execution->reason);
	ndv_responses_send(qp);
	if (outcome == NDV_RECV_CORRUPT)
		ndv_qp_event(qp, NDV_EVENT_QP_FATAL);
	else
		ndv_responder_abandon_recv(qp,
					   too_short ? NDV_LOCAL_LENGTH_ERR : NDV_LOCAL_PROT_ERR);
}

static ndv_cold void handle_refusal(const struct ndv_execution *execution, enum ndv_outcome outcome)
{
	const struct ndv_remote *remote = &execution->forbidden;
	struct ndv_qp *qp = execution->qp;

	if (outcome == NDV_RECV_TOO_SHORT && qp->transport == NDV_QPT_UD) {
		refuse_long_datagram(qp, execution->reason);
	} else if (outcome >= NDV_RECV_TOO_SHORT) {
		fail_recv(execution, outcome);
	} else if (qp->transport != NDV_QPT_RC) {
		/* An unreliable transport loses the message and says nothing. */
		qp->responder.in_message = false;
		drop(qp, NDV_COUNT_DROPPED_FRAMES, execution->reason);
	} else if (outcome == NDV_UNFETCHED) {
		drop(qp, NDV_COUNT_DROPPED_FRAMES, execution->reason);
		send_nak(qp, NDV_NAK_SEQUENCE);
	} else if (outcome == NDV_NOT_READY) {
		drop(qp, NDV_COUNT_RNR_NAKS, execution->reason);
		send_nak(qp, NDV_NAK_RNR | qp->attr.min_rnr_timer);
	} else {
		if (outcome == NDV_FORBIDDEN)
			ndv_qp_explain_key(qp, qp->pd, remote->key, remote->access, remote->address,
					   remote->length);
		ndv_responder_reject(qp, execution->request->header.psn,
				     outcome == NDV_FORBIDDEN ? NDV_NAK_ACCESS :
								NDV_NAK_INVALID_REQUEST,
				     execution->reason);
	}
}

/* A repeated atomic that is too old to be remembered has been answered, and is a stray. */
static void replay_atomic(struct ndv_qp *qp, u32 psn)
{
	const struct ndv_responder *resp = &qp->responder;

	for (u32 age = 1; age <= NDV_MAX_RD_ATOMIC; age++) {
		const struct ndv_atomic_result *result =
			&resp->results[(resp->atomics - age) % NDV_MAX_RD_ATOMIC];

		if (result->valid && result->psn == psn) {
			ndv_respond_to_atomic(qp, psn, result->original);
			return;
		}
	}
}

/* A message in progress is left alone. A stray read whose key has gone since does no harm. */
static ndv_cold void replay(struct ndv_execution *execution)
{
	const struct ndv_frame_header *header = &execution->request->header;
	struct ndv_qp *qp = execution->qp;
	const u32 end = header->psn + ndv_psn_count(qp, header->length);

	drop(qp, NDV_COUNT_DUPLICATE_REQUESTS, "a request is repeated");
	if (!ndv_op_fetches(header->op)) {
		if ((header->flags & NDV_FRAME_WANTS_ACK) && !qp->responder.answers.ack_pending)
			ndv_responses_acknowledge(qp, qp->responder.psn - 1, NDV_ACK);
		return;
	}
	if (ndv_psn_diff(end, qp->responder.psn) > 0)
		return;
	ndv_responses_rewind(qp, header->psn);
	if (header->op == NDV_FRAME_READ)
		ndv_execute_read(execution);
	else if (ndv_responses_have_room(qp))
		replay_atomic(qp, header->psn & NDV_PSN_MASK);
}

static bool rc_in_sequence(struct ndv_execution *execution)
{
	struct ndv_qp *qp = execution->qp;
	const s32 ahead = ndv_psn_diff(execution->request->header.psn, qp->responder.psn);

	if (ndv_likely(!ahead)) {
		qp->responder.nak_sent = false;
		return true;
	}
	if (ahead < 0) {
		replay(execution);
	} else if (!qp->responder.nak_sent) {
		drop(qp, NDV_COUNT_SEQUENCE_ERRORS, "a request is ahead of its turn");
		send_nak(qp, NDV_NAK_SEQUENCE);
	}
	return false;
}

/* After a gap, UC waits for the start of a message, and takes its PSN from there. */
static bool uc_in_sequence(struct ndv_qp *qp, const struct ndv_frame_header *header)
{
	struct ndv_responder *resp = &qp->responder;

	if (header->flags & NDV_FRAME_FIRST) {
		resp->in_message = false;
		resp->psn = header->psn & NDV_PSN_MASK;
		return true;
	}
	if (resp->in_message && ndv_psn_diff(header->psn, resp->psn)) {
		resp->in_message = false;
		drop(qp, NDV_COUNT_SEQUENCE_ERRORS, "part of a message is lost");
	}
	return resp->in_message;
}

static bool admit(struct ndv_execution *execution)
{
	const struct ndv_frame_header *header = &execution->request->header;
	struct ndv_qp *qp = execution->qp;

	if (qp->transport == NDV_QPT_RC)
		return rc_in_sequence(execution);
	if (qp->transport == NDV_QPT_UC)
		return uc_in_sequence(qp, header);
	if (header->key == qp->attr.qkey)
		return true;
	drop(qp, NDV_COUNT_QKEY_VIOLATIONS, "a datagram has another Q_Key");
	return false;
}

/* The flags that an operation may have on the QP's transport; 0 if it lacks the operation. */
static u8 allowed_flags(const struct ndv_qp *qp, u8 op, u8 flags)
{
	const u8 common = WHOLE | NDV_FRAME_SOLICITED | NDV_FRAME_WANTS_ACK;
	const bool reliable = qp->transport == NDV_QPT_RC;

	if (op == NDV_FRAME_SEND && reliable && (flags & NDV_FRAME_BY_REFERENCE))
		return qp->link->ops && qp->link->ops->fetch ?
			       common | NDV_FRAME_IMM | NDV_FRAME_BY_REFERENCE :
			       0;
	if (op == NDV_FRAME_SEND)
		return common | NDV_FRAME_IMM | (reliable ? NDV_FRAME_INVALIDATE : 0);
	if (op == NDV_FRAME_WRITE && qp->transport != NDV_QPT_UD)
		return common | NDV_FRAME_IMM | NDV_FRAME_PLACED;
	return reliable ? common : 0;
}

static const char *check_shape(const struct ndv_qp *qp, const struct ndv_frame *request)
{
	const struct ndv_frame_header *header = &request->header;
	const struct ndv_responder *resp = &qp->responder;
	const bool first = header->flags & NDV_FRAME_FIRST;

	if (header->flags & ~allowed_flags(qp, header->op, header->flags))
		return "the transport lacks this operation";
	if (first == resp->in_message || (!first && header->op != resp->op))
		return "a frame does not continue the message before it";
	if ((ndv_op_fetches(header->op) || qp->transport == NDV_QPT_UD) &&
	    (header->flags & WHOLE) != WHOLE)
		return "the operation must fit one frame";
	if (!(header->flags & NDV_FRAME_LAST) &&
	    (!ndv_is_whole_mtus(qp, header->length) ||
	     (header->flags & (NDV_FRAME_IMM | NDV_FRAME_INVALIDATE))))
		return "a frame within a message is not a whole number of path MTUs";
	if (qp->link && ndv_frame_payload_size(header) > ndv_max_payload(qp, qp->link))
		return "a frame is longer than the path allows";
	if (ndv_op_is_atomic(header->op) && header->length)
		return "an atomic has a payload";
	if (qp->transport == NDV_QPT_UD &&
	    (!request->path || ndv_psn_count(qp, header->length) > 1))
		return "a datagram has no address, or exceeds the MTU";
	return NULL;
}

static u8 completion_opcode(const struct ndv_frame_header *header)
{
	if (header->op == NDV_FRAME_WRITE)
		return NDV_CQE_RECV_WRITE_IMM;
	if (header->flags & NDV_FRAME_IMM)
		return NDV_CQE_RECV_SEND_IMM;
	return header->flags & NDV_FRAME_INVALIDATE ? NDV_CQE_RECV_SEND_INVAL : NDV_CQE_RECV_SEND;
}

static void describe_source(const struct ndv_frame *datagram, struct ndv_cqe *cqe)
{
	const struct ndv_path *path = datagram->path;
	const u16 network = ndv_gid_is_ipv4(path->dgid) ? NDV_CQE_SL_IPV4 : NDV_CQE_SL_IPV6;

	cqe->g_mlpath_rqpn = ndv_to_be32((path->lacks_grh ? 0 : NDV_CQE_GRH) |
					 (datagram->header.src_qpn & NDV_QPN_MASK));
	cqe->sl_vid = ndv_to_be16((path->slid ? path->sl : network) << NDV_CQE_SL_SHIFT);
	cqe->rlid = ndv_to_be16(path->slid);
}

static void complete_recv(struct ndv_qp *qp, const struct ndv_frame *request)
{
	const struct ndv_frame_header *header = &request->header;
	struct ndv_cqe cqe = {
		.imm_inval = ndv_to_be32(header->imm),
		.g_mlpath_rqpn = ndv_to_be32(qp->attr.dest_qpn),
		.byte_cnt = ndv_to_be32(qp->responder.offset),
		.wqe_index = ndv_to_be16(qp->responder.recv.index),
		.owner_sr_opcode = completion_opcode(header),
	};

	if (qp->transport == NDV_QPT_UD) {
		describe_source(request, &cqe);
	} else if (qp->attr.path.slid) {
		cqe.rlid = ndv_to_be16(qp->attr.path.dlid);
		cqe.sl_vid = ndv_to_be16(qp->attr.path.sl << NDV_CQE_SL_SHIFT);
	}
	qp->responder.holds_recv = false;
	ndv_qp_complete(qp, qp->recv_cq, &cqe, header->flags & NDV_FRAME_SOLICITED);
}

static ndv_cold void establish(struct ndv_qp *qp)
{
	qp->responder.established = true;
	ndv_qp_update_exposure(qp);
	if (qp->state == NDV_QPS_RTR && qp->transport != NDV_QPT_UD)
		ndv_qp_event(qp, NDV_EVENT_COMM_EST);
}

/* The answer leaves before the completion shows, since the program may exit on seeing it. */
static void conclude(struct ndv_qp *qp, const struct ndv_frame *request)
{
	const struct ndv_frame_header *header = &request->header;
	struct ndv_responder *resp = &qp->responder;
	const bool last = header->flags & NDV_FRAME_LAST;

	resp->psn = (resp->psn + ndv_psn_count(qp, header->length)) & NDV_PSN_MASK;
	resp->in_message = !last;
	resp->op = header->op;
	resp->messages += last;
	qp->history.traffic[NDV_SERVED_REQUESTS] += last;
	qp->history.traffic[NDV_SERVED_BYTES] += header->length;
	if (qp->transport == NDV_QPT_RC) {
		if ((header->flags & NDV_FRAME_WANTS_ACK) && !ndv_op_fetches(header->op))
			ndv_responses_acknowledge(qp, resp->psn - 1, NDV_ACK);
		ndv_responses_send(qp);
	}
	if (last && (header->op == NDV_FRAME_SEND || (header->flags & NDV_FRAME_IMM)))
		complete_recv(qp, request);
}

void ndv_respond(struct ndv_qp *qp, struct ndv_link *link, const struct ndv_frame *request)
{
	struct ndv_execution execution;
	enum ndv_outcome outcome;

	execution.qp = qp;
	execution.request = request;
	if (!ndv_qp_is_peer(qp, link, request))
		return;
	if (admit(&execution)) {
		if (ndv_unlikely(!qp->responder.established))
			establish(qp);
		if (!qp->responder.in_message)
			qp->responder.offset = 0;
		execution.reason = check_shape(qp, request);
		outcome = execution.reason ? NDV_INVALID : ndv_execute(&execution);
		if (ndv_likely(outcome == NDV_DONE)) {
			conclude(qp, request);
			return;
		}
		handle_refusal(&execution, outcome);
	}
	ndv_responses_send(qp);
}

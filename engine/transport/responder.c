// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The states that a request passes through. The numbers are sections of the InfiniBand
 * Architecture Specification, volume 1.
 *
 * A frame that stands for several packets goes through them once, as a whole, if all is well. If
 * not, it has changed nothing, and its packets go through them one by one. So what a request does
 * never depends on how many packets a link carries at once.
 */
#include "engine/transport/execute.h"
#include "engine/transport/paging.h"
#include "engine/transport/short_way.h"
#include "engine/transport/tap.h"

enum ndv_responder_state {
	CHECK_QKEY,
	CHECK_PSN,
	CHECK_PSN_UNRELIABLY,
	CHECK_OPCODE_SEQUENCE,
	CHECK_OPCODE,
	CHECK_LENGTH,
	EXECUTE,
	ACKNOWLEDGE,
	COMPLETE,
	DUPLICATE,
	OUT_OF_SEQUENCE,
	REFUSE,
	/* The last three end the way. */
	ACCEPTED,
	DROPPED,
	NEEDS_CUTTING,
};

static enum ndv_responder_state drop(struct ndv_qp *qp, enum ndv_counter counter,
				     const char *reason)
{
	ndv_note(qp->device, counter, qp->qpn, reason);
	return DROPPED;
}

static enum ndv_responder_state invalid(struct ndv_execution *execution, const char *reason)
{
	execution->outcome = NDV_INVALID;
	execution->reason = reason;
	return REFUSE;
}

static bool has_several_packets(const struct ndv_frame_header *header)
{
	return !ndv_op_fetches(header->op) && header->transport != NDV_QPT_UD &&
	       ndv_first_packet(header) != header->length;
}

static u32 end_psn(const struct ndv_qp *qp, const struct ndv_frame_header *header)
{
	return header->psn + ndv_psn_count(qp, header->length);
}

/* 9.8.3: a datagram has no sequence, and is taken only with the QP's own Q_Key. */
static enum ndv_responder_state check_qkey(struct ndv_execution *execution)
{
	if (execution->header->key == execution->qp->attr.qkey)
		return CHECK_OPCODE_SEQUENCE;
	ndv_note_values(execution->qp->device, NDV_COUNT_QKEY_VIOLATIONS, execution->qp->qpn,
			"a datagram has Q_Key %#x, not %#x", execution->header->key,
			execution->qp->attr.qkey);
	return DROPPED;
}

/* 9.7.4.1.2: the PSN is the expected one, in the half of the space before it, or in the other. */
static enum ndv_responder_state check_psn(struct ndv_execution *execution)
{
	struct ndv_qp *qp = execution->qp;
	const s32 ahead = ndv_psn_diff(execution->header->psn, ndv_expected_psn(qp));

	if (ndv_unlikely(ahead))
		return ahead < 0 ? DUPLICATE : OUT_OF_SEQUENCE;
	ndv_sequence_set(qp, NDV_SEQUENCE_NAK_SENT, false);
	return CHECK_OPCODE_SEQUENCE;
}

/* 9.8.2.2: after a gap, UC waits for the start of a message, and takes its PSN from there. */
static enum ndv_responder_state check_psn_unreliably(struct ndv_execution *execution)
{
	const struct ndv_frame_header *header = execution->header;
	struct ndv_qp *qp = execution->qp;

	if (header->flags & NDV_FRAME_FIRST) {
		ndv_sequence_set(qp, NDV_SEQUENCE_IN_MESSAGE, false);
		ndv_expect_psn(qp, header->psn);
		return CHECK_OPCODE_SEQUENCE;
	}
	if (!ndv_sequence_has(qp, NDV_SEQUENCE_IN_MESSAGE))
		return DROPPED;
	if (!ndv_psn_diff(header->psn, ndv_expected_psn(qp)))
		return CHECK_OPCODE_SEQUENCE;
	ndv_sequence_set(qp, NDV_SEQUENCE_IN_MESSAGE, false);
	return drop(qp, NDV_COUNT_SEQUENCE_ERRORS, "part of a message is lost");
}

/* 11.6.3.1: the first request that is in sequence tells a QP in RTR that it is connected. */
static ndv_cold void establish(struct ndv_qp *qp)
{
	ndv_sequence_set(qp, NDV_SEQUENCE_FRESH, false);
	if (qp->state == NDV_QPS_RTR && qp->transport != NDV_QPT_UD)
		ndv_qp_event(qp, NDV_EVENT_COMM_EST);
}

/* 9.7.4.1.3: a message has one first packet, and all its packets have the same operation. */
static enum ndv_responder_state check_opcode_sequence(struct ndv_execution *execution)
{
	const struct ndv_frame_header *header = execution->header;
	struct ndv_qp *qp = execution->qp;
	const bool first = header->flags & NDV_FRAME_FIRST;

	if (ndv_unlikely(ndv_sequence_has(qp, NDV_SEQUENCE_FRESH)))
		establish(qp);
	if (first == ndv_sequence_has(qp, NDV_SEQUENCE_IN_MESSAGE) ||
	    (!first && header->op != qp->responder.op))
		return invalid(execution, "a frame does not continue the message before it");
	if (first)
		qp->responder.offset = 0;
	return CHECK_OPCODE;
}

/* The flags that an operation may have on the QP's transport; 0 if it lacks the operation. */
static u8 allowed_flags(const struct ndv_qp *qp, u8 op)
{
	const u8 common = NDV_FRAME_WHOLE | NDV_FRAME_SOLICITED | NDV_FRAME_WANTS_ACK |
			  NDV_FRAME_OLDEST | NDV_FRAME_HELD;
	const bool reliable = qp->transport == NDV_QPT_RC;

	if (op == NDV_FRAME_SEND)
		return common | NDV_FRAME_IMM | (reliable ? NDV_FRAME_INVALIDATE : 0);
	if (op == NDV_FRAME_WRITE && qp->transport != NDV_QPT_UD)
		return common | NDV_FRAME_IMM;
	return reliable ? common : 0;
}

/* 9.7.4.1.4: the opcode is one that the transport has. */
static enum ndv_responder_state check_opcode(struct ndv_execution *execution)
{
	const struct ndv_frame_header *header = execution->header;
	const struct ndv_qp *qp = execution->qp;

	if (header->flags & ~allowed_flags(qp, header->op))
		return invalid(execution, "the transport lacks this operation");
	if ((ndv_op_fetches(header->op) || qp->transport == NDV_QPT_UD) &&
	    (header->flags & NDV_FRAME_WHOLE) != NDV_FRAME_WHOLE)
		return invalid(execution, "the operation must fit one frame");
	if (!(header->flags & NDV_FRAME_LAST) &&
	    (header->flags & (NDV_FRAME_IMM | NDV_FRAME_INVALIDATE)))
		return invalid(execution, "only the end of a message has immediate data or a key");
	return CHECK_LENGTH;
}

static bool fits_mtu(const struct ndv_qp *qp, const struct ndv_frame_header *header)
{
	const bool last = header->flags & NDV_FRAME_LAST;

	if (has_several_packets(header))
		return header->mtu_shift == qp->mtu_shift &&
		       (last || ndv_is_whole_mtus(qp, header->length));
	return last ? header->length <= ndv_mtu(qp) : header->length == ndv_mtu(qp);
}

static const char misfit[] = "a packet has the wrong size";

/* 9.7.4.1.6: each packet but the last of its message carries one path MTU, and none has more. */
static enum ndv_responder_state check_length(struct ndv_execution *execution)
{
	const struct ndv_frame_header *header = execution->header;
	const struct ndv_qp *qp = execution->qp;

	if (ndv_op_is_bare(header->op) && header->length)
		return invalid(execution, "an atomic or a flush has a payload");
	if (header->op != NDV_FRAME_READ && !fits_mtu(qp, header))
		return invalid(execution, misfit);
	if (qp->transport == NDV_QPT_UD && !execution->request->path)
		return invalid(execution, "a datagram has no address");
	return EXECUTE;
}

void ndv_responder_count(struct ndv_qp *qp, enum ndv_flow_kind kind, u32 length, bool last)
{
	struct ndv_flow *flow = &qp->tally->flows[kind];

	flow->requests += last;
	flow->bytes += length;
}

/* 9.7.4.1.5 to 9.7.4.1.7: keys and receives are checked where they are used, in execute.c. */
static enum ndv_responder_state execute(struct ndv_execution *execution)
{
	const struct ndv_frame_header *header = execution->header;
	const bool last = header->flags & NDV_FRAME_LAST;
	const enum ndv_flow_kind kind =
		header->op == NDV_FRAME_READ ? NDV_FLOW_RETURNED : NDV_FLOW_RECEIVED;
	struct ndv_qp *qp = execution->qp;

	execution->outcome = ndv_execute(execution);
	if (ndv_unlikely(execution->outcome != NDV_DONE))
		return REFUSE;
	ndv_expect_psn(qp, end_psn(qp, header));
	ndv_sequence_set(qp, NDV_SEQUENCE_IN_MESSAGE, !last);
	qp->responder.op = header->op;
	ndv_responder_count(qp, kind, header->length, last);
	ndv_count_packets(qp, kind, header->length, last);
	return qp->transport == NDV_QPT_RC ? ACKNOWLEDGE : COMPLETE;
}

static bool link_acknowledges(const struct ndv_qp *qp, const struct ndv_frame_header *header)
{
	return ndv_link_is_lossless(qp->link) && !(header->flags & NDV_FRAME_HELD);
}

static void acknowledge_by_link(struct ndv_qp *qp, const struct ndv_frame_header *header)
{
	const struct ndv_tap *tap = ndv_tap_of(qp);

	if (ndv_likely(!tap) ||
	    ndv_tap_acknowledging(tap, qp, (end_psn(qp, header) - 1) & NDV_PSN_MASK))
		qp->link->ops->acknowledge(qp->link);
}

/* 9.7.5.1: it leaves before the completion shows, since the program may exit on seeing that. */
static enum ndv_responder_state acknowledge(struct ndv_execution *execution)
{
	const struct ndv_frame_header *header = execution->header;
	struct ndv_qp *qp = execution->qp;

	if ((header->flags & NDV_FRAME_WANTS_ACK) && !ndv_op_fetches(header->op)) {
		if (link_acknowledges(qp, header))
			acknowledge_by_link(qp, header);
		else
			ndv_responses_acknowledge(qp, end_psn(qp, header) - 1, NDV_ACK);
	}
	ndv_responses_send(qp);
	return COMPLETE;
}

/* 11.4.2.1: a receive completes with the end of a send, or of a write with immediate data. */
static enum ndv_responder_state complete_receive(struct ndv_execution *execution)
{
	const struct ndv_frame_header *header = execution->header;

	if ((header->flags & NDV_FRAME_LAST) &&
	    (header->op == NDV_FRAME_SEND || (header->flags & NDV_FRAME_IMM)))
		ndv_responder_complete_recv(execution->qp, execution->request);
	return ACCEPTED;
}

/* A repeated atomic that is too old to be remembered has been answered, and is a stray. */
static void replay_atomic(struct ndv_qp *qp, u32 psn)
{
	const struct ndv_atomic_results *results = &qp->responder.results;

	for (u32 age = 1; age <= results->count; age++) {
		const u32 at = (results->next - age) % NDV_MAX_RD_ATOMIC;

		if (results->psns[at] == psn) {
			ndv_respond_to_atomic(qp, psn, results->originals[at]);
			return;
		}
	}
}

/* A stray read whose key has gone since does no harm. Nothing else is done twice. */
static void replay_fetch(struct ndv_execution *execution)
{
	const struct ndv_frame_header *header = execution->header;
	struct ndv_qp *qp = execution->qp;

	ndv_responses_rewind(qp, header->psn);
	if (header->op == NDV_FRAME_READ)
		ndv_execute_read(execution);
	else if (ndv_responses_have_room(qp) && ndv_op_gets_no_data(header->op))
		ndv_respond_without_data(qp, header->psn);
	else if (ndv_responses_have_room(qp))
		replay_atomic(qp, header->psn & NDV_PSN_MASK);
}

/*
 * 9.7.5.1.4: a duplicate gets its response again, and only a read is carried out again. A message
 * in progress is left alone.
 */
static ndv_cold enum ndv_responder_state duplicate(struct ndv_execution *execution)
{
	const struct ndv_frame_header *header = execution->header;
	struct ndv_qp *qp = execution->qp;
	const bool is_old = ndv_psn_diff(end_psn(qp, header), ndv_expected_psn(qp)) <= 0;

	if (has_several_packets(header) && (!is_old || header->mtu_shift != qp->mtu_shift))
		return NEEDS_CUTTING;
	drop(qp, NDV_COUNT_DUPLICATE_REQUESTS, "a request is repeated");
	if (ndv_op_fetches(header->op)) {
		if (is_old)
			replay_fetch(execution);
	} else if (header->flags & NDV_FRAME_WANTS_ACK) {
		if (link_acknowledges(qp, header))
			acknowledge_by_link(qp, header);
		else if (!qp->responder.responses.ack_pending)
			ndv_responses_acknowledge(qp, ndv_expected_psn(qp) - 1, NDV_ACK);
	}
	return ACCEPTED;
}

/* 9.7.5.2.1: one NAK names the expected PSN, and what comes until that one does is dropped. */
static ndv_cold enum ndv_responder_state out_of_sequence(struct ndv_execution *execution)
{
	struct ndv_qp *qp = execution->qp;

	if (ndv_sequence_has(qp, NDV_SEQUENCE_NAK_SENT))
		return DROPPED;
	ndv_responder_ask_again(qp, NDV_NAK_SEQUENCE);
	return drop(qp, NDV_COUNT_SEQUENCE_ERRORS, "a request is ahead of its turn");
}

/* A read of many parts is served as far as it would be if each were asked for by itself. */
static void refuse_rest_of_read(const struct ndv_execution *refused)
{
	struct ndv_frame_header header = *refused->header;
	struct ndv_execution execution = *refused;

	header.length = ndv_readable_parts(refused);
	execution.header = &header;
	if (header.length && execute(&execution) != REFUSE)
		header.psn = end_psn(execution.qp, &header);
	execution = *refused;
	execution.header = &header;
	ndv_responder_refuse(&execution);
}

/* 9.9.3: what follows from a fault depends on its class and on the transport, in refusal.c. */
static ndv_cold enum ndv_responder_state refuse_request(struct ndv_execution *execution)
{
	if (has_several_packets(execution->header))
		return NEEDS_CUTTING;
	if (execution->reason == misfit && execution->qp->transport == NDV_QPT_RC)
		ndv_qp_explain_mtu(execution->qp, execution->header);
	if (execution->header->op == NDV_FRAME_READ && execution->outcome == NDV_FORBIDDEN &&
	    ndv_link_is_lossless(execution->qp->link))
		refuse_rest_of_read(execution);
	else
		ndv_responder_refuse(execution);
	return DROPPED;
}

static enum ndv_responder_state take_step(struct ndv_execution *execution,
					  enum ndv_responder_state state)
{
	switch (state) {
	case CHECK_QKEY:
		return check_qkey(execution);
	case CHECK_PSN:
		return check_psn(execution);
	case CHECK_PSN_UNRELIABLY:
		return check_psn_unreliably(execution);
	case CHECK_OPCODE_SEQUENCE:
		return check_opcode_sequence(execution);
	case CHECK_OPCODE:
		return check_opcode(execution);
	case CHECK_LENGTH:
		return check_length(execution);
	case EXECUTE:
		return execute(execution);
	case ACKNOWLEDGE:
		return acknowledge(execution);
	case COMPLETE:
		return complete_receive(execution);
	case DUPLICATE:
		return duplicate(execution);
	case OUT_OF_SEQUENCE:
		return out_of_sequence(execution);
	default:
		return refuse_request(execution);
	}
}

static enum ndv_responder_state take_through_states(struct ndv_execution *execution)
{
	const u8 transport = execution->qp->transport;
	enum ndv_responder_state state = transport == NDV_QPT_RC ? CHECK_PSN :
					 transport == NDV_QPT_UC ? CHECK_PSN_UNRELIABLY :
								   CHECK_QKEY;

	while (state < ACCEPTED)
		state = take_step(execution, state);
	return state;
}

/* The packets behind one that is dropped would be dropped too, in silence. */
static ndv_cold void take_packet_by_packet(struct ndv_execution *execution)
{
	const struct ndv_frame_header *frame = &execution->request->header;
	struct ndv_frame_header packet = *frame;
	u32 *offset = &execution->source.offset;

	execution->header = &packet;
	for (; *offset < frame->length; *offset += packet.length, packet.psn++) {
		packet.length = ndv_min(frame->length - *offset, 1U << frame->mtu_shift);
		packet.flags = frame->flags;
		if (*offset)
			packet.flags &= (u8)~NDV_FRAME_FIRST;
		if (*offset + packet.length < frame->length)
			packet.flags &= NDV_FRAME_FIRST;
		if (take_through_states(execution) != ACCEPTED)
			break;
	}
	execution->header = frame;
}

/* The short way needs a responder that is between messages, and has nothing left to send. */
static bool may_go_short(const struct ndv_qp *qp)
{
	const struct ndv_responder *resp = &qp->responder;

	return ndv_link_is_lossless(qp->link) && qp->transport == NDV_QPT_RC &&
	       qp->state != NDV_QPS_ERR && !ndv_sequence_has(qp, 0xffff) && !resp->holds_recv &&
	       !resp->responses.count && !resp->responses.ack_pending;
}

void ndv_respond(struct ndv_qp *qp, struct ndv_link *link, const struct ndv_frame *request)
{
	struct ndv_execution execution = {
		.qp = qp,
		.request = request,
		.header = &request->header,
		.source = { &request->payload, 0 },
	};
	enum ndv_responder_state end;

	/* 9.6.1.1: the QP's state, its transport and the sender's address come first. */
	if (!ndv_qp_is_peer(qp, link, request))
		return;
	if (ndv_unlikely(qp->responder.backlog) && ndv_backlog_takes(qp, request))
		return;
	if (link->lossy)
		ndv_ecn_inspect(qp, request);
	end = take_through_states(&execution);
	if (ndv_unlikely(end == NEEDS_CUTTING))
		take_packet_by_packet(&execution);
	ndv_responses_send(qp);
	qp->responder.short_link = NULL;
	if (may_go_short(qp))
		ndv_open_short_responder(qp);
}

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/objects/keys.h"
#include "engine/transport/tap.h"

static struct ndv_pending_response *pending_at(struct ndv_responses *answers, u32 position)
{
	return &answers->owed[(answers->first + position) % NDV_MAX_RD_ATOMIC];
}

static void drop_first(struct ndv_responses *answers)
{
	answers->first = (answers->first + 1) % NDV_MAX_RD_ATOMIC;
	answers->count--;
}

void ndv_responses_acknowledge(struct ndv_qp *qp, u32 psn, u8 syndrome)
{
	struct ndv_responses *answers = &qp->responder.answers;

	answers->ack_pending = true;
	answers->ack_psn = psn & NDV_PSN_MASK;
	answers->syndrome = syndrome;
}

bool ndv_responses_have_room(const struct ndv_qp *qp)
{
	return qp->responder.answers.count < NDV_MAX_RD_ATOMIC;
}

void ndv_responses_add(struct ndv_qp *qp, const struct ndv_pending_response *owed)
{
	struct ndv_responses *answers = &qp->responder.answers;

	*pending_at(answers, answers->count++) = *owed;
	/* The data acknowledges all that came before it. */
	if (ndv_psn_diff(answers->ack_psn, owed->psn) <= 0)
		answers->ack_pending = false;
}

void ndv_responses_rewind(struct ndv_qp *qp, u32 psn)
{
	struct ndv_responses *answers = &qp->responder.answers;

	while (answers->count) {
		const struct ndv_pending_response *last = pending_at(answers, answers->count - 1);

		if (ndv_psn_diff(last->psn + ndv_psn_count(qp, last->length), psn) <= 0)
			break;
		answers->count--;
	}
}

static struct ndv_frame_header response_header(const struct ndv_qp *qp, u8 op, u32 psn, u8 syndrome)
{
	return (struct ndv_frame_header){
		.op = op,
		.transport = NDV_QPT_RC,
		.syndrome = syndrome,
		.dest_qpn = qp->attr.dest_qpn,
		.src_qpn = qp->qpn,
		.psn = psn,
		.imm = qp->responder.messages & NDV_PSN_MASK,
	};
}

/* The next answer, but for its payload. False if none is owed. */
static bool peek(struct ndv_qp *qp, struct ndv_frame_header *header)
{
	struct ndv_responses *answers = &qp->responder.answers;
	const struct ndv_pending_response *owed = pending_at(answers, 0);

	if (!answers->count) {
		*header = response_header(qp, NDV_FRAME_ACK, answers->ack_psn, answers->syndrome);
		return answers->ack_pending;
	}
	*header = response_header(qp, owed->op, owed->psn, NDV_ACK);
	header->length = ndv_min(owed->length, ndv_max_payload(qp, qp->link));
	header->flags = owed->flags | (header->length == owed->length ? NDV_FRAME_LAST : 0);
	if (owed->op == NDV_FRAME_ATOMIC_DATA)
		header->operand = owed->original;
	return true;
}

static void consume(struct ndv_qp *qp, const struct ndv_frame_header *header)
{
	struct ndv_responses *answers = &qp->responder.answers;
	struct ndv_pending_response *owed = pending_at(answers, 0);

	if (header->op == NDV_FRAME_ACK) {
		answers->ack_pending = false;
	} else if (header->flags & NDV_FRAME_LAST) {
		drop_first(answers);
	} else {
		owed->flags = 0;
		owed->psn = (owed->psn + ndv_psn_count(qp, header->length)) & NDV_PSN_MASK;
		owed->address += header->length;
		owed->length -= header->length;
	}
}

bool ndv_responses_take(struct ndv_qp *qp, struct ndv_frame_header *answer)
{
	if (!peek(qp, answer))
		return false;
	consume(qp, answer);
	return true;
}

struct sending {
	struct ndv_qp *qp;
	struct ndv_frame frame;
	bool taken;
};

static void send_with(struct ndv_span *span, void *argument)
{
	struct sending *sending = argument;
	struct ndv_qp *qp = sending->qp;
	const struct ndv_tap *tap = ndv_tap_of(qp);
	u64 ticket;

	sending->taken = true;
	if (ndv_unlikely(tap) && !ndv_tap_leaving(tap, qp))
		return;
	sending->frame.payload = (struct ndv_payload){ span, span ? 1 : 0 };
	sending->taken =
		ndv_qp_was_taken(qp, qp->link->ops->send(qp->link, &sending->frame, &ticket));
	if (ndv_unlikely(tap) && sending->taken)
		ndv_tap_observe(tap, qp, &sending->frame);
}

/* The key is checked for each frame, since the region may go while the link is full. */
static ndv_apart bool send_read_data(struct ndv_qp *qp, struct sending *sending)
{
	const struct ndv_pending_response *owed = pending_at(&qp->responder.answers, 0);
	const struct ndv_remote remote = { owed->key, NDV_ACCESS_REMOTE_READ, owed->address,
					   sending->frame.header.length };

	if (ndv_access_remote(qp, &remote, send_with, sending))
		return true;
	qp->responder.answers.count = 0;
	ndv_qp_explain_key(qp, qp->pd, remote.key, remote.access, remote.address, remote.length);
	ndv_responder_reject(qp, owed->psn, NDV_NAK_ACCESS, "the key of a read became invalid");
	return false;
}

void ndv_responses_send(struct ndv_qp *qp)
{
	struct sending sending;
	u32 spent = 0;

	if (!qp->link || qp->link == &qp->device->loopback)
		return;
	sending.qp = qp;
	sending.frame.path = &qp->attr.path;
	while (peek(qp, &sending.frame.header)) {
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
		spent += ndv_frame_cost(sending.frame.header.length);
	}
	if (spent)
		ndv_qp_flush_link(qp);
}

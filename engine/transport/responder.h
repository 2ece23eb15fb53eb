/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The responder: responder.c checks and carries out requests, and answers.c holds what they are
 * owed until the link takes it. Everything here needs the QP's lock.
 *
 * Requests are carried out in PSN order, each once; only a read is done again when it is repeated.
 * Answers leave in the same order: the data of reads and atomics, then one acknowledgement for
 * all that came after. So a request never waits for room in the link.
 */
#ifndef NDV_ENGINE_RESPONDER_H
#define NDV_ENGINE_RESPONDER_H

#include "engine/objects/recv_queue.h"

/* A read or atomic, as far as it has not been answered. */
struct ndv_pending_response {
	u8 op; /* READ_DATA or ATOMIC_DATA */
	u8 flags;
	u32 psn;
	u32 key;
	u32 length;
	union {
		u64 address;
		u64 original;
	};
};

struct ndv_responses {
	u8 first; /* in @owed */
	u8 count;
	bool ack_pending;
	u8 syndrome;
	u32 ack_psn;
	struct ndv_pending_response owed[NDV_MAX_RD_ATOMIC];
};

/* Kept so that a repeated atomic gets the same answer. */
struct ndv_atomic_result {
	u64 original;
	u32 psn;
	bool valid;
};

struct ndv_responder {
	u32 psn; /* the one expected, in 24 bits */
	u32 messages;
	bool established;
	bool nak_sent; /* for @psn; what lies beyond it is dropped in silence */

	bool in_message;
	u8 op;
	u32 offset; /* bytes of the message so far */
	u32 key;    /* these three of a write */
	u32 total;
	u64 address;
	bool holds_recv; /* a UC QP keeps it when a message breaks off */
	u64 recv_length;
	struct ndv_recv recv;

	struct ndv_responses answers;
	u32 atomics;
	struct ndv_atomic_result results[NDV_MAX_RD_ATOMIC];
};

void ndv_respond(struct ndv_qp *qp, struct ndv_link *link, const struct ndv_frame *request);
/* Completes a receive that is taken but not filled. */
void ndv_responder_abandon_recv(struct ndv_qp *qp, enum ndv_syndrome syndrome);
/* Refuses the request at @psn for good, which ends the connection. */
void ndv_responder_reject(struct ndv_qp *qp, u32 psn, u8 nak, const char *reason);

void ndv_responses_acknowledge(struct ndv_qp *qp, u32 psn, u8 syndrome);
bool ndv_responses_have_room(const struct ndv_qp *qp);
void ndv_responses_add(struct ndv_qp *qp, const struct ndv_pending_response *owed);
/* Forgets the data owed from @psn on, which the requester is asking for again. */
void ndv_responses_rewind(struct ndv_qp *qp, u32 psn);
/* Sends what is owed, within one budget. Loopback takes its answers instead. */
void ndv_responses_send(struct ndv_qp *qp);
bool ndv_responses_take(struct ndv_qp *qp, struct ndv_frame_header *answer);

#endif

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The responder: responder.c takes a request through its checks, execute.c and flush.c carry it
 * out, receives.c completes its receive, refusal.c draws the consequences of a fault, and
 * responses.c holds what is pending until the link takes it. Everything here needs the QP's lock.
 *
 * Requests are carried out in PSN order, each once; only a read is done again when it is repeated.
 * Responses leave in the same order: the data of reads and atomics, then one acknowledgement for
 * all that came after. So a request never waits for room in the link. A link that loses nothing
 * conveys the acknowledgements itself, and gets only data and refusals as frames.
 */
#ifndef NDV_ENGINE_RESPONDER_H
#define NDV_ENGINE_RESPONDER_H

#include "engine/objects/recv_queue.h"

/* A read or atomic, as far as it has not been answered. */
struct ndv_pending_response {
	u8 op; /* READ_DATA or ATOMIC_DATA */
	u8 flags;
	bool is_repeat; /* for a duplicate, so the requester may not be waiting for it */
	u32 psn;
	u32 key;
	u32 length;
	union {
		u64 address;
		u64 original;
	};
};

struct ndv_responses {
	u8 first; /* in @pending */
	u8 count;
	bool ack_pending;
	u8 syndrome;
	u32 ack_psn;
	struct ndv_pending_response pending[NDV_MAX_RD_ATOMIC];
};

/* Kept so that a repeated atomic gets the same response. */
struct ndv_atomic_results {
	u64 originals[NDV_MAX_RD_ATOMIC];
	u32 psns[NDV_MAX_RD_ATOMIC];
	u8 next;
	u8 count;
};

struct ndv_waiting_datagram;

/* The expected PSN is in the QP's record. */
struct ndv_responder {
	/* The QP's link, while the short way may be taken. Whatever could bar that clears it. */
	struct ndv_link *short_link;
	u32 short_shape; /* the first word of the headers that it takes */
	u32 first_msn;	 /* ndv_served_requests() at the last reset */

	bool holds_recv; /* a UC QP keeps it when a message breaks off */
	u8 op;		 /* of the message in progress */
	u32 offset;	 /* bytes of the message so far */
	u32 key;	 /* these three of a write */
	u32 total;
	u64 address;
	u64 recv_length;
	struct ndv_recv recv;
	struct ndv_waiting_datagram *backlog;

	struct ndv_responses responses;
	struct ndv_atomic_results results;
};

void ndv_respond(struct ndv_qp *qp, struct ndv_link *link, const struct ndv_frame *request);
/* Counts a request of @length bytes, or a part of one, that has been carried out. */
void ndv_responder_count(struct ndv_qp *qp, enum ndv_flow_kind kind, u32 length, bool last);
/* Asks for the expected request again, after a gap or for want of a receive. */
void ndv_responder_ask_again(struct ndv_qp *qp, u8 syndrome);
/* Refuses the request at @psn for good, which ends the connection. */
void ndv_responder_reject(struct ndv_qp *qp, u32 psn, u8 nak, const char *reason);

/* Takes the next receive, unless one is held. */
enum ndv_take_result ndv_responder_hold_recv(struct ndv_qp *qp);
/* Completes the one that is held, for the message that ends with the frame @last. */
void ndv_responder_complete_recv(struct ndv_qp *qp, const struct ndv_frame *last);
/* Completes a receive that is taken but not filled. */
void ndv_responder_abandon_recv(struct ndv_qp *qp, enum ndv_syndrome syndrome);
/* As an ndv_completion_fn, for receive @index and a message of @length that ends with @header. */
u8 ndv_describe_recv(const struct ndv_qp *qp, struct ndv_cqe *entry,
		     const struct ndv_frame_header *header, u16 index, u32 length);

struct ndv_frame_header ndv_response_header(const struct ndv_qp *qp, u8 op, u32 psn, u8 syndrome);
void ndv_responses_acknowledge(struct ndv_qp *qp, u32 psn, u8 syndrome);
bool ndv_responses_have_room(const struct ndv_qp *qp);
/* How many of those that are pending are no repeats. */
u32 ndv_responses_awaited(struct ndv_qp *qp);
void ndv_responses_add(struct ndv_qp *qp, const struct ndv_pending_response *pending);
/* Forgets the data pending from @psn on, which the requester is asking for again. */
void ndv_responses_rewind(struct ndv_qp *qp, u32 psn);
/* Sends what is pending, within one budget. Loopback takes its responses instead. */
void ndv_responses_send(struct ndv_qp *qp);
bool ndv_responses_take(struct ndv_qp *qp, struct ndv_frame_header *response);

#endif

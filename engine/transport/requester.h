/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The requester: requester.c turns send entries into frames, and completer.c turns responses and
 * timeouts into completions. Everything here needs the QP's lock.
 *
 * Entries are known by their running count, and
 *
 *	completed <= next <= started <= posted
 *
 * Those in [completed, started) are in flight and have their PSNs. @next is the one being sent;
 * a retry moves it back. PSNs are kept in 32 bits and cut to 24 in a frame, and
 *
 *	unacked <= psn <= sent_psn <= end_psn
 *
 * A fast registration may be in flight with no PSN, but never as the oldest entry.
 *
 * An entry in flight is not kept, but loaded and checked again when it is needed again.
 *
 * The lock is dropped to deliver by loopback. Meanwhile @busy makes the send queue that thread's
 * alone: others may change the QP's state, and leave the rest to it.
 */
#ifndef NDV_ENGINE_REQUESTER_H
#define NDV_ENGINE_REQUESTER_H

#include "engine/transport/wqe.h"

#define NDV_MAX_FLIGHTS 128U

struct ndv_flight {
	u32 psn;
	u32 end_psn;
	u32 length;
	u8 opcode;
	u8 frame_op;
	bool signalled;
};

struct ndv_requester {
	u32 posted;
	u32 started;
	u32 next;
	u32 completed;
	u32 offset; /* bytes of entry @next that have been sent or asked for */

	u32 unacked;
	u32 psn;
	u32 sent_psn;
	u32 end_psn;

	u8 fetches; /* reads and atomics in flight */
	u8 retries; /* used since the last progress */
	u8 rnr_retries;
	bool busy;
	bool loaded; /* @wqe holds entry @next */
	bool link_full;
	bool link_was_busy; /* which may mean that a page of the frame is missing */
	bool lacks_sink;    /* a local key forbids the data of the read that was sent last */
	bool rnr_wait;
	bool delayed;  /* entry @next has waited as long as the tap wants */
	bool retrying; /* a loss has been acted on, and its further signs are ignored */
	u32 timed_psn; /* @unacked when the timer was set */
	u64 deadline;  /* 0 while no timer is set */
	u64 receipt;   /* what all receipts of this life of the QP share */
	/* The link has acknowledged what precedes this, but a read or atomic lacks its data. */
	u32 delivered;
	bool has_delivered;
	bool has_fate; /* the tap has been asked about entry @next */
	u8 fate;
	bool flushes_as_rxe; /* see ndv_icrc_convert_for_rxe() */
	/* The QP's link, while the short way may be taken. Whatever could bar that clears it. */
	struct ndv_link *short_link;

	struct ndv_wqe wqe;
};

#define NDV_RECEIPT_QPN_SHIFT 40
#define NDV_RECEIPT_LIFE_SHIFT 24

static inline u64 ndv_receipt_base(u32 qpn, u16 life)
{
	return (u64)qpn << NDV_RECEIPT_QPN_SHIFT | (u64)life << NDV_RECEIPT_LIFE_SHIFT;
}

/* For a frame whose last packet has @psn. */
static inline u64 ndv_receipt_for(const struct ndv_requester *req, u32 psn)
{
	return req->receipt | (psn & NDV_RECEIPT_PSN_MASK);
}

static inline enum ndv_flow_kind ndv_own_flow(u8 frame_op)
{
	return frame_op == NDV_FRAME_READ ? NDV_FLOW_FETCHED : NDV_FLOW_SENT;
}

/* As an ndv_completion_fn, for the request @count. */
static inline u8 ndv_describe_send(struct ndv_cqe *entry, u32 count, u8 opcode, u32 length)
{
	entry->byte_cnt = ndv_to_be32(length);
	entry->wqe_index = ndv_to_be16((u16)count);
	return opcode | NDV_CQE_IS_SEND;
}

/* Sends what can be sent within one budget, and has the worker do the rest. */
void ndv_requester_run(struct ndv_qp *qp);
/* The same after a request has completed, which may have made room for another. */
void ndv_requester_resume(struct ndv_qp *qp);
/* What the send record says, unchecked. */
u32 ndv_requester_record(const struct ndv_qp *qp);
/* Reads the send record. False, and the QP in error, if it is corrupt. */
bool ndv_requester_look(struct ndv_qp *qp);

/* Whether another request may be put in flight, as far as the QP's limits go. */
bool ndv_requester_has_room(const struct ndv_qp *qp, u8 frame_op);

void ndv_completer_take_response(struct ndv_qp *qp, const struct ndv_frame *response);
/* Completes what precedes @psn. False if it stops at a read or atomic that lacks its data. */
bool ndv_completer_acknowledge(struct ndv_qp *qp, u32 psn);
/* The oldest request has succeeded up to @psn, which lies within it or at its end. */
void ndv_completer_advance(struct ndv_qp *qp, u32 psn);
/* For the short way: the oldest request, in @flight, has succeeded and needs no repeating. */
void ndv_completer_succeed(struct ndv_qp *qp, const struct ndv_flight *flight,
			   enum ndv_flow_kind kind);
/* As ndv_completer_advance() once data has been stored, for which later requests may have been
 * waiting. */
void ndv_completer_fetched(struct ndv_qp *qp, u32 psn);
/* Completes the oldest entry, which is not in flight, as a success. */
void ndv_completer_finish_local(struct ndv_qp *qp);
/* Completes the oldest entry in error, and stops the send queue. */
void ndv_completer_fail(struct ndv_qp *qp, const struct ndv_fault *fault);
void ndv_completer_flush(struct ndv_qp *qp);
/* In nanoseconds, for the timer code of a NAK. */
u64 ndv_rnr_delay(u32 code);
void ndv_completer_set_timer(struct ndv_qp *qp, u64 delay);
void ndv_completer_start_timer(struct ndv_qp *qp);
void ndv_completer_check_timer(struct ndv_qp *qp);

#endif

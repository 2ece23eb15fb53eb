/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef NDV_ENGINE_QP_H
#define NDV_ENGINE_QP_H

#include "engine/objects/counts.h"
#include "engine/objects/cq.h"
#include "engine/objects/history.h"
#include "engine/objects/key_cache.h"
#include "engine/transport/congestion.h"
#include "engine/transport/requester.h"
#include "engine/transport/responder.h"

#define NDV_PSN_MASK 0xffffffU
#define NDV_MTU_SHIFT_BASE 7 /* plus ndv_qp_attr.path_mtu */
#define NDV_MAX_PATH_MTU 5U

struct ndv_qp {
	/* Constant. */
	struct ndv_device *device;
	struct ndv_pd *pd;
	struct ndv_cq *send_cq;
	struct ndv_cq *recv_cq;
	struct ndv_srq *srq;
	void *owner;
	u64 serial;
	u32 qpn;
	u8 type;
	u8 transport; /* the type, with GSI as UD */
	bool signal_all;
	struct ndv_qp_geometry geometry;
	struct ndv_mapped mapped[NDV_QP_MAPPINGS];
	const u8 *recv_ring; /* behind the send queue */
	u32 flight_mask;
	struct ndv_responder_record *record; /* the host's, or @own_record */
	struct ndv_tally *tally;	     /* the host's, or at the end of this object */

	ndv_mutex_t modify_mutex;
	u32 groups;		    /* under the device's mutex */
	struct ndv_qp *next_on_bit; /* under the context's bitmap_lock */

	ndv_lock_t *lock; /* its slot's; for the rest */
	u32 state;
	u32 mtu_shift;
	bool last_wqe_reported;
	bool draining;
	bool paused; /* the host's timer is set for a busy link or for pages, and not for a deadline
		      */
	u32 link_generation;
	struct ndv_link *link;	 /* of a connected QP; NULL while its peer is out of reach */
	struct ndv_qp_attr attr; /* but for the state and the PSNs, which move */
	u32 recv_posted;
	u32 recv_taken;
	struct ndv_responder_record own_record;
	struct ndv_key_cache key_cache;
	struct ndv_qp_history history;
	struct ndv_requester requester;
	struct ndv_responder responder;
	struct ndv_tally first_tally; /* what others had counted in @tally before */
	struct ndv_share share;
	struct ndv_flight flights[]; /* and behind them, the segments of the responder's receive */
};

static inline struct ndv_flight *ndv_flight_of(struct ndv_qp *qp, u32 count)
{
	return &qp->flights[count & qp->flight_mask];
}

/* In the provider's ring, where it can change at any time. */
static inline void *ndv_send_entry(const struct ndv_qp *qp, u32 count)
{
	return (u8 *)qp->mapped[NDV_QP_RING].address + ndv_ring_offset(qp->geometry.send, count);
}

static inline bool ndv_send_entry_holds(const struct ndv_qp *qp, u32 units)
{
	return units <= NDV_WQE_MAX_UNITS && units * NDV_WQE_UNIT <= 1U << qp->geometry.send.shift;
}

/* For a send entry whose control segment has @flags. */
static inline bool ndv_is_signalled(const struct ndv_qp *qp, u32 flags)
{
	return (qp->signal_all | (flags & NDV_WQE_SIGNALLED)) != 0;
}

/* How many PSNs a frame or message of @length takes. */
static inline u32 ndv_psn_count(const struct ndv_qp *qp, u32 length)
{
	return length ? ((length - 1) >> qp->mtu_shift) + 1 : 1;
}

/* For a frame of @length, which ends its request if it is the @last. */
static inline void ndv_count_packets(struct ndv_qp *qp, enum ndv_flow_kind kind, u32 length,
				     bool last)
{
	qp->tally->flows[kind].further_packets += ndv_psn_count(qp, length) - last;
}

/* The requests that the responder has carried out. The difference to an earlier value is an MSN. */
static inline u32 ndv_served_requests(const struct ndv_qp *qp)
{
	return (u32)ndv_traffic_of(qp->tally, NDV_SERVED_REQUESTS);
}

static inline const struct ndv_pd *ndv_recv_pd(const struct ndv_qp *qp)
{
	return qp->srq ? qp->srq->pd : qp->pd;
}

/* How far @a is ahead of @b, in 24 bits. */
static inline s32 ndv_psn_diff(u32 a, u32 b)
{
	return (s32)((a - b) << 8) >> 8;
}

static inline bool ndv_is_mtu_shift(u32 shift)
{
	return shift > NDV_MTU_SHIFT_BASE && shift <= NDV_MTU_SHIFT_BASE + NDV_MAX_PATH_MTU;
}

static inline u32 ndv_mtu(const struct ndv_qp *qp)
{
	return 1U << qp->mtu_shift;
}

static inline bool ndv_is_whole_mtus(const struct ndv_qp *qp, u32 length)
{
	return length && !(length & (ndv_mtu(qp) - 1));
}

/* The payload of the first of the packets that a frame stands for. */
static inline u32 ndv_first_packet(const struct ndv_frame_header *header)
{
	return header->mtu_shift ? ndv_min(header->length, 1U << header->mtu_shift) :
				   header->length;
}

static inline bool ndv_link_is_lossless(const struct ndv_link *link)
{
	return link && link->ops && link->ops->acknowledge;
}

static inline u32 ndv_max_payload(const struct ndv_qp *qp, const struct ndv_link *link)
{
	const u32 most = ndv_load(&link->max_payload);

	return most ? most : ndv_mtu(qp);
}

/* What a frame takes of a budget: a small one costs as much as copying a page. */
static inline u32 ndv_frame_cost(u32 length)
{
	return ndv_max(length, 4096);
}

/* The same for a frame that leaves by @link, which may be NULL. */
static inline u32 ndv_link_cost(const struct ndv_qp *qp, const struct ndv_link *link, u32 length)
{
	const u32 share = link && link->burst ? qp->device->budget / link->burst : 0;

	return ndv_max(ndv_frame_cost(length), share);
}

static inline void ndv_qp_schedule(const struct ndv_qp *qp)
{
	qp->device->ops->schedule(qp->device->host, qp->owner, qp->qpn);
}

static inline void ndv_qp_wake_at(const struct ndv_qp *qp, u64 deadline)
{
	qp->device->ops->set_timer(qp->device->host, qp->owner, qp->qpn, deadline);
}

static inline void ndv_qp_event(const struct ndv_qp *qp, enum ndv_event event)
{
	qp->device->ops->event(qp->owner, event);
}

/* The rest need the QP's lock. */

static inline bool ndv_is_inspected(const struct ndv_qp *qp)
{
	return ndv_unlikely(qp->device->inspector);
}

#define NDV_INSPECT(qp, call, ...) \
	((qp)->device->inspector->ops->call((qp)->device->inspector, __VA_ARGS__))

static inline u32 ndv_expected_psn(const struct ndv_qp *qp)
{
	return ndv_load(&qp->record->sequence.psn) & NDV_PSN_MASK;
}

static inline void ndv_expect_psn(struct ndv_qp *qp, u32 psn)
{
	ndv_store(&qp->record->sequence.psn, psn & NDV_PSN_MASK);
}

static inline bool ndv_sequence_has(const struct ndv_qp *qp, u16 flags)
{
	return ndv_load(&qp->record->sequence.flags) & flags;
}

static inline void ndv_sequence_set(struct ndv_qp *qp, u16 flag, bool on)
{
	u16 *flags = &qp->record->sequence.flags;

	ndv_store(flags, (u16)(on ? ndv_load(flags) | flag : ndv_load(flags) & ~flag));
}

static inline bool ndv_qp_keeps_link(const struct ndv_qp *qp, const struct ndv_link *link)
{
	return ndv_load(&link->generation) == qp->link_generation;
}

/* Asks the host again if the peer is out of reach, or the link is provisional or serves another. */
struct ndv_link *ndv_qp_link(struct ndv_qp *qp);
/* May the QP take this frame, by its state, its transport and its peer? Counts a drop. */
bool ndv_qp_is_peer(struct ndv_qp *qp, const struct ndv_link *link, const struct ndv_frame *frame);

/* Has the worker give the QP another turn shortly. */
void ndv_qp_pause(struct ndv_qp *qp);
/* Likewise after @delay, unless it is paused already. */
void ndv_qp_pause_for(struct ndv_qp *qp, u64 delay);
/* Sets the host's one timer for the earlier of the requester's deadline and the share's. */
void ndv_qp_arm_timer(struct ndv_qp *qp);

static inline bool ndv_qp_was_taken(struct ndv_qp *qp, enum ndv_link_verdict verdict)
{
	if (ndv_unlikely(verdict == NDV_LINK_BUSY))
		ndv_qp_pause(qp);
	return verdict == NDV_LINK_TAKEN || verdict == NDV_LINK_DONE;
}

static inline void ndv_qp_flush_link(const struct ndv_qp *qp)
{
	struct ndv_link *link = qp->link;

	if (link && link->ops && link->ops->flush)
		link->ops->flush(link);
}

/* Only changes the state. Whoever then releases the lock calls ndv_qp_settle() first. */
void ndv_qp_set_state(struct ndv_qp *qp, enum ndv_qp_state state);
/* For an error that no completion can report. */
void ndv_qp_fatal(struct ndv_qp *qp, const char *reason);
void ndv_qp_overrun(struct ndv_qp *qp, const struct ndv_cq *cq);
/* Does what the state calls for: flushes, and the events that follow the last request. */
void ndv_qp_settle_slowly(struct ndv_qp *qp);

static inline void ndv_qp_settle(struct ndv_qp *qp)
{
	if (ndv_unlikely(qp->state > NDV_QPS_RTS))
		ndv_qp_settle_slowly(qp);
}

/* Tells the host what the QP allows, after anything that bears on it has changed. */
void ndv_qp_export(struct ndv_qp *qp);

/* Fills in what is particular to a completion, which is otherwise zero, and returns its opcode. */
typedef u8 (*ndv_completion_fn)(const struct ndv_qp *qp, struct ndv_cqe *entry,
				const void *subject);

/*
 * The entry is made in its place, and @describe is inlined with the rest. False if the CQ has
 * overrun, which puts the QP in error.
 */
static ndv_always_inline bool ndv_qp_complete(struct ndv_qp *qp, struct ndv_cq *cq,
					      ndv_completion_fn describe, const void *subject,
					      bool solicited)
{
	struct ndv_cqe *entry;

	ndv_lock(&cq->lock);
	if (ndv_unlikely(!ndv_cq_reserve(cq, &entry))) {
		ndv_unlock(&cq->lock);
		ndv_qp_overrun(qp, cq);
		return false;
	}
	memset(entry, 0, offsetof(struct ndv_cqe, reserved));
	entry->my_qpn = ndv_to_be32(qp->qpn);
	ndv_cq_publish(cq, entry, describe(qp, entry, subject), solicited);
	return true;
}

/* For the send queue's entry, or the receive, whose count or slot ends in @index. */
void ndv_qp_complete_error(struct ndv_qp *qp, bool is_send, u16 index, enum ndv_syndrome syndrome);

/* These are called without the lock, and may sleep. */

/* Puts the QP in the reset state, once nothing is at work on it. */
void ndv_qp_reset(struct ndv_qp *qp);
/* Waits until nothing that the QP allowed its peer before a change can still land. */
void ndv_qp_await_peer(const struct ndv_qp *qp);
/* Waits until nothing that began before a change of state still touches memory. */
void ndv_qp_wait_idle(struct ndv_qp *qp);

#endif

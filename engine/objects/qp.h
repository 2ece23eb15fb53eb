/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef NDV_ENGINE_QP_H
#define NDV_ENGINE_QP_H

#include "engine/objects/cq.h"
#include "engine/objects/history.h"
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
	u32 flight_mask;

	ndv_mutex_t modify_mutex;
	u32 groups;		    /* under the device's mutex */
	struct ndv_qp *next_on_bit; /* under the context's bitmap_lock */

	ndv_lock_t lock; /* for the rest */
	u32 state;
	u32 mtu_shift;
	bool last_wqe_reported;
	bool draining;
	bool refers; /* it has sent a frame by reference */
	bool paused; /* the host's timer is set for a busy link, not for the requester's deadline */
	struct ndv_link *link;	 /* of a connected QP; NULL while its peer is out of reach */
	struct ndv_qp_attr attr; /* but for the state and the PSNs, which move */
	u32 recv_posted;
	u32 recv_taken;
	struct ndv_qp_history history;
	struct ndv_requester requester;
	struct ndv_responder responder;
	struct ndv_flight flights[];
};

static inline struct ndv_flight *ndv_flight_of(struct ndv_qp *qp, u32 count)
{
	return &qp->flights[count & qp->flight_mask];
}

/* How many PSNs a frame or message of @length takes. */
static inline u32 ndv_psn_count(const struct ndv_qp *qp, u32 length)
{
	return length ? ((length - 1) >> qp->mtu_shift) + 1 : 1;
}

static inline u32 ndv_flight_end(const struct ndv_qp *qp, const struct ndv_flight *flight)
{
	return flight->psn + (flight->placed ? 1 : ndv_psn_count(qp, flight->length));
}

/* How far @a is ahead of @b, in 24 bits. */
static inline s32 ndv_psn_diff(u32 a, u32 b)
{
	return (s32)((a - b) << 8) >> 8;
}

static inline bool ndv_is_whole_mtus(const struct ndv_qp *qp, u32 length)
{
	return length && !(length & ((1U << qp->mtu_shift) - 1));
}

static inline u32 ndv_max_payload(const struct ndv_qp *qp, const struct ndv_link *link)
{
	return link->max_payload ? link->max_payload : 1U << qp->mtu_shift;
}

/* What a frame takes of a budget: a small one costs as much as copying a page. */
static inline u32 ndv_frame_cost(u32 length)
{
	return ndv_max(length, 4096);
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

/* Asks the host again while the peer is out of reach. */
struct ndv_link *ndv_qp_link(struct ndv_qp *qp);
/* May the QP take this frame, by its state, its transport and its peer? Counts a drop. */
bool ndv_qp_is_peer(struct ndv_qp *qp, const struct ndv_link *link, const struct ndv_frame *frame);

/* Has the worker give the QP another turn shortly. */
void ndv_qp_pause(struct ndv_qp *qp);

static inline bool ndv_qp_was_taken(struct ndv_qp *qp, enum ndv_link_verdict verdict)
{
	if (ndv_unlikely(verdict == NDV_LINK_BUSY))
		ndv_qp_pause(qp);
	return verdict == NDV_LINK_TAKEN;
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
/* Does what the state calls for: flushes, and the events that follow the last request. */
void ndv_qp_settle_slowly(struct ndv_qp *qp);

static inline void ndv_qp_settle(struct ndv_qp *qp)
{
	if (ndv_unlikely(qp->state > NDV_QPS_RTS))
		ndv_qp_settle_slowly(qp);
}

/* Tells the host what a peer may do directly, after anything that bears on it has changed. */
void ndv_qp_update_exposure(const struct ndv_qp *qp);
void ndv_qp_complete(struct ndv_qp *qp, struct ndv_cq *cq, struct ndv_cqe *cqe, bool solicited);

/* These two take the lock themselves. */

/* Puts the QP in the reset state, once nothing is at work on it. */
void ndv_qp_reset(struct ndv_qp *qp);
/* Waits until nothing that began before a change of state still touches memory. */
void ndv_qp_wait_idle(struct ndv_qp *qp);

#endif

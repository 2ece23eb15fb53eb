// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/objects/qp.h"

/* So that one lost acknowledgement does not stop a QP. */
#define TURNS_PER_WINDOW 4U
/* A window that has shrunk has fewer, since each turn costs both hosts a wake and a system call. */
#define MIN_TURNS_PER_WINDOW 2U
/* The largest window, in windows of one QP. */
#define MAX_QP_WINDOWS 16U
/* As many QPs at a time try a mute destination, so that dead peers do not hide a live one. */
#define MUTE_WINDOW 4U
/* A small window grows no faster than one of this size, or a crowd of them would always lose. */
#define MIN_GROWTH_PERIOD 32U
/* A loss takes half of the window, and a mark, which comes before the queue is full, a quarter. */
#define LOSS_CUT_SHIFT 1
#define MARK_CUT_SHIFT 2
/* A QP falls silent after this many round trips, which count as 1 ms to 250 ms each. */
#define PATIENCE_ROUND_TRIPS 4U
#define MIN_ROUND_TRIP_NS 1000000U
#define MAX_ROUND_TRIP_NS 250000000U
#define ROUND_TRIP_WEIGHT 4U

/* The static functions need the destination's lock. */

static u32 usable_window(const struct ndv_destination *dest)
{
	return dest->mute ? ndv_min(dest->window, MUTE_WINDOW) : dest->window;
}

static u32 turn_length(const struct ndv_destination *dest)
{
	const u32 packets =
		ndv_min(dest->window / MIN_TURNS_PER_WINDOW, dest->qp_window / TURNS_PER_WINDOW);

	return dest->mute ? 1 : ndv_max(packets, 1);
}

static u32 patience_of(const struct ndv_destination *dest)
{
	return PATIENCE_ROUND_TRIPS * ndv_max(dest->round_trip, MIN_ROUND_TRIP_NS);
}

static void start_waiting(struct ndv_destination *dest, struct ndv_qp *qp)
{
	struct ndv_share *share = &qp->share;

	share->waits = true;
	share->ahead = share->probes ? NULL : dest->last_waiter;
	share->behind = share->probes ? dest->first_waiter : NULL;
	*(share->ahead ? &share->ahead->share.behind : &dest->first_waiter) = qp;
	*(share->behind ? &share->behind->share.ahead : &dest->last_waiter) = qp;
}

static void stop_waiting(struct ndv_destination *dest, struct ndv_share *share)
{
	*(share->ahead ? &share->ahead->share.behind : &dest->first_waiter) = share->behind;
	*(share->behind ? &share->behind->share.ahead : &dest->last_waiter) = share->ahead;
	share->waits = false;
}

/* Nothing would make room for it, and the QPs of a dead host must run out of retries on time. */
static bool probes_freely(const struct ndv_destination *dest, const struct ndv_share *share)
{
	return share->probes && dest->mute;
}

/* A waiter leaves the queue before it goes, so its own lock is not needed to call its worker. */
static void grant_turns(struct ndv_destination *dest, const struct ndv_qp *running)
{
	while (dest->first_waiter && (dest->in_flight < usable_window(dest) ||
				      probes_freely(dest, &dest->first_waiter->share))) {
		struct ndv_qp *qp = dest->first_waiter;

		stop_waiting(dest, &qp->share);
		qp->share.granted = qp->share.probes ? 1 : turn_length(dest);
		dest->in_flight += qp->share.granted;
		if (qp != running)
			ndv_qp_schedule(qp);
	}
}

static void give_up_turn(struct ndv_destination *dest, struct ndv_share *share)
{
	if (share->waits)
		stop_waiting(dest, share);
	dest->in_flight -= share->granted;
	share->granted = 0;
}

static void set_charge(struct ndv_destination *dest, struct ndv_share *share, u32 packets)
{
	dest->in_flight += packets - share->charged;
	dest->recovering = ndv_min(dest->recovering, dest->in_flight);
	share->charged = packets;
}

/* What was in flight at a cut met the same congestion, and causes no second one. */
static void cut_window(struct ndv_destination *dest, u32 shift)
{
	if (dest->recovering || !dest->in_flight)
		return;
	dest->window = ndv_max(dest->window - ndv_max(dest->window >> shift, 1), 1);
	dest->acknowledged = 0;
	dest->recovering = dest->in_flight;
	dest->cuts++;
}

/* A loss may come to light long after the cut that it has caused through another QP. */
static void cut_for_loss(struct ndv_destination *dest, const struct ndv_share *share)
{
	if (share->cuts == dest->cuts)
		cut_window(dest, LOSS_CUT_SHIFT);
}

/* By one packet for each window of them. Past its first size, only while it holds somebody up. */
static void grow_window(struct ndv_destination *dest, u32 packets)
{
	if (dest->recovering) {
		dest->recovering -= ndv_min(dest->recovering, packets);
		return;
	}
	if (dest->window >= dest->qp_window * (dest->first_waiter ? MAX_QP_WINDOWS : 1))
		return;
	dest->acknowledged += packets;
	if (dest->acknowledged >= ndv_max(dest->window, MIN_GROWTH_PERIOD)) {
		dest->acknowledged = 0;
		dest->window++;
	}
}

/* One peer that was stopped for a while must not make the others patient for long. */
static void time_round_trip(struct ndv_destination *dest, u64 elapsed)
{
	const u32 limit = ndv_min(patience_of(dest), MAX_ROUND_TRIP_NS);

	dest->round_trip -= dest->round_trip / ROUND_TRIP_WEIGHT;
	dest->round_trip += (elapsed < limit ? (u32)elapsed : limit) / ROUND_TRIP_WEIGHT;
}

/* A peer that answers a packet now and then must not keep a whole window from the others. */
static void take_answer(struct ndv_destination *dest, struct ndv_share *share, u32 packets,
			u64 time)
{
	share->answered += packets;
	if (share->answered >= turn_length(dest) || packets >= share->charged) {
		share->answered = 0;
		share->heard_at = time;
	}
	grow_window(dest, ndv_min(packets, share->charged));
	dest->heard_at = time;
	dest->mute = false;
	if (share->silent)
		share->credit = 0;
	share->silent = false;
	share->probes = false;
}

/* Brings the destination up to date with the QP's requester. A flush is no answer. */
static void recount(struct ndv_destination *dest, struct ndv_qp *qp, u64 time)
{
	const struct ndv_requester *req = &qp->requester;
	struct ndv_share *share = &qp->share;

	if (qp->state != NDV_QPS_RTS && qp->state != NDV_QPS_SQD)
		share->timed_at = 0;
	else if (req->unacked != share->unacked)
		take_answer(dest, share, req->unacked - share->unacked, time);
	share->unacked = req->unacked;
	if (share->timed_at && (s32)(req->unacked - share->timed_psn) > 0) {
		time_round_trip(dest, time - share->timed_at);
		share->timed_at = 0;
	}
	set_charge(dest, share, share->silent ? 0 : req->psn - req->unacked + share->credit);
}

static void fall_silent(struct ndv_destination *dest, struct ndv_share *share)
{
	share->silent = true;
	set_charge(dest, share, 0);
}

static void begin_turn(struct ndv_destination *dest, struct ndv_qp *qp, u64 time)
{
	struct ndv_requester *req = &qp->requester;
	struct ndv_share *share = &qp->share;

	if (!share->charged) {
		share->heard_at = time;
		/* A timer that ran during the wait is to find progress, and start again. */
		req->timed_psn = req->unacked - 1;
	}
	if (!share->timed_at && req->psn == req->sent_psn) {
		share->timed_psn = req->psn;
		share->timed_at = time;
	}
	share->credit = share->granted;
	share->charged += share->granted;
	share->granted = 0;
	share->cuts = dest->cuts;
	share->crowded = dest->first_waiter || dest->window < dest->qp_window / TURNS_PER_WINDOW;
	if (probes_freely(dest, share))
		fall_silent(dest, share);
}

void ndv_congestion_join(struct ndv_qp *qp, struct ndv_destination **spare)
{
	struct ndv_device *device = qp->device;
	const struct ndv_link *link =
		device->ops->route(device->host, &qp->attr.path, qp->attr.dest_qpn);

	if (link && link->window)
		qp->share.destination =
			ndv_destination_join(qp->pd->context, &qp->attr.path, link->window, spare);
}

struct ndv_destination *ndv_congestion_leave(struct ndv_qp *qp)
{
	struct ndv_destination *dest = qp->share.destination;

	if (!dest)
		return NULL;
	ndv_leaf_lock(&dest->lock);
	give_up_turn(dest, &qp->share);
	set_charge(dest, &qp->share, 0);
	grant_turns(dest, NULL);
	ndv_leaf_unlock(&dest->lock);
	memset(&qp->share, 0, sizeof(qp->share));
	return ndv_destination_leave(qp->device, dest);
}

ndv_apart bool ndv_congestion_admits(struct ndv_qp *qp)
{
	struct ndv_share *share = &qp->share;
	struct ndv_destination *dest = share->destination;
	u64 time;

	if (share->credit)
		return true;
	time = ndv_now(qp->device);
	ndv_leaf_lock(&dest->lock);
	recount(dest, qp, time);
	if (!share->silent && !(share->probes && share->charged)) {
		if (!share->granted && !share->waits)
			start_waiting(dest, qp);
		grant_turns(dest, qp);
		if (share->granted)
			begin_turn(dest, qp, time);
		share->stalled = share->waits;
	}
	ndv_leaf_unlock(&dest->lock);
	return share->credit;
}

/* Within a message, no acknowledgement has been asked for until the turn is over. */
static bool keeps_credit(const struct ndv_qp *qp)
{
	const struct ndv_requester *req = &qp->requester;

	return qp->share.silent ||
	       (req->offset && !req->rnr_wait && req->wqe.frame_op != NDV_FRAME_READ);
}

ndv_apart void ndv_congestion_settle(struct ndv_qp *qp)
{
	struct ndv_share *share = &qp->share;
	struct ndv_destination *dest = share->destination;
	const u64 time = ndv_now(qp->device);
	u64 review_at = share->review_at;

	if (!keeps_credit(qp))
		share->credit = 0;
	ndv_leaf_lock(&dest->lock);
	if (!share->stalled)
		give_up_turn(dest, share);
	recount(dest, qp, time);
	grant_turns(dest, NULL);
	/* Between messages a timer is left to run out, but it would wake each of a crowd. */
	if (share->charged && !review_at)
		review_at = share->heard_at + patience_of(dest);
	else if (!share->charged && share->stalled)
		review_at = 0;
	ndv_leaf_unlock(&dest->lock);
	share->stalled = false;
	if (review_at != share->review_at) {
		share->review_at = review_at;
		ndv_qp_arm_timer(qp);
	}
}

/* Silence is a loss if others are being answered. If not, the peer may just be slow. */
static void judge_silence(struct ndv_destination *dest, const struct ndv_share *share, u64 time)
{
	if (time >= dest->heard_at + patience_of(dest) / 2)
		dest->mute = true;
	else if (!share->probes)
		cut_for_loss(dest, share);
}

ndv_apart void ndv_congestion_check_timer(struct ndv_qp *qp)
{
	struct ndv_share *share = &qp->share;
	struct ndv_destination *dest = share->destination;
	const u64 time = ndv_now(qp->device);

	if (!share->review_at || time < share->review_at)
		return;
	share->review_at = 0;
	ndv_leaf_lock(&dest->lock);
	/* A worker that comes late has just gone back for a timeout, and has nothing in flight. */
	recount(dest, qp, time);
	if (share->charged && time - share->heard_at >= patience_of(dest)) {
		give_up_turn(dest, share);
		/* One that is held up within a turn has asked for no answer. */
		if (!qp->requester.link_full)
			judge_silence(dest, share, time);
		fall_silent(dest, share);
		share->credit = share->credit || !share->probes;
	}
	ndv_leaf_unlock(&dest->lock);
}

ndv_cold void ndv_congestion_setback(struct ndv_qp *qp, enum ndv_setback setback)
{
	struct ndv_share *share = &qp->share;
	struct ndv_destination *dest = share->destination;
	const bool timed_out = setback == NDV_SETBACK_TIMEOUT;

	if (!dest)
		return;
	share->timed_at = 0;
	share->credit = 0;
	share->silent = false;
	ndv_leaf_lock(&dest->lock);
	/* A silent QP's packets were not counted, but they are a loss all the same. */
	set_charge(dest, share, qp->requester.psn - qp->requester.unacked);
	/* Only a first timeout: a peer that is gone says nothing about the network. */
	if (setback == NDV_SETBACK_GAP || (timed_out && !share->probes && !dest->mute))
		cut_for_loss(dest, share);
	give_up_turn(dest, share);
	share->probes = timed_out;
	if (!timed_out)
		dest->mute = false;
	ndv_leaf_unlock(&dest->lock);
}

ndv_apart void ndv_congestion_marked(struct ndv_qp *qp)
{
	struct ndv_destination *dest = qp->share.destination;

	/* A notification has no sequence number, so anybody could name a QP that is idle. */
	if (!dest || !qp->share.charged)
		return;
	ndv_leaf_lock(&dest->lock);
	cut_window(dest, MARK_CUT_SHIFT);
	ndv_leaf_unlock(&dest->lock);
}

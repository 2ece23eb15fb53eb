// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The doorbell and the worker's turn. */
#include "engine/transport/inspection.h"
#include "engine/transport/paging.h"
#include "engine/transport/short_way.h"

#define PAUSE_NS 100000U

int ndv_doorbell(struct ndv_context *context, u32 qpn)
{
	struct ndv_qp_slot *slot = ndv_qp_slot(context->device, qpn);
	bool owned = false;

	if (ndv_likely(slot)) {
		ndv_lock(&slot->lock);
		owned = slot->qp && slot->qp->pd->context == context;
		if (ndv_likely(owned))
			ndv_requester_run(slot->qp);
		ndv_unlock(&slot->lock);
	}
	return owned ? 0 :
		       ndv_refuse(context->device, -EINVAL, "QP %#x is not this context's", qpn);
}

u64 ndv_find_queue(struct ndv_device *device, u32 qpn)
{
	return (uintptr_t)ndv_qp_slot(device, qpn);
}

void ndv_doorbell_deferred(struct ndv_qp *qp)
{
	ndv_qp_schedule(qp);
}

ndv_cold void ndv_qp_pause_for(struct ndv_qp *qp, u64 delay)
{
	if (!qp->paused)
		ndv_qp_wake_at(qp, ndv_now(qp->device) + delay);
	qp->paused = true;
}

ndv_cold void ndv_qp_pause(struct ndv_qp *qp)
{
	ndv_qp_pause_for(qp, PAUSE_NS);
}

void ndv_qp_arm_timer(struct ndv_qp *qp)
{
	const u64 review_at = qp->share.review_at;
	u64 deadline = qp->requester.deadline;

	if (review_at && (!deadline || review_at < deadline))
		deadline = review_at;
	if (deadline && !qp->paused)
		ndv_qp_wake_at(qp, deadline);
}

static void end_pause(struct ndv_qp *qp)
{
	qp->paused = false;
	ndv_qp_arm_timer(qp);
}

static void take_turn(struct ndv_qp *qp)
{
	if (qp->paused)
		end_pause(qp);
	/* Their link may have passed to another peer since. */
	if (qp->responder.responses.count)
		ndv_qp_link(qp);
	ndv_responses_send(qp);
	if (ndv_unlikely(qp->responder.backlog))
		ndv_backlog_deliver(qp);
	if (ndv_is_inspected(qp))
		ndv_inspect_release(qp, false);
	ndv_completer_check_timer(qp);
	if (qp->share.destination) {
		ndv_congestion_check_timer(qp);
		/* The timer may have gone off for one of the two deadlines. */
		ndv_qp_arm_timer(qp);
	}
	ndv_requester_run(qp);
}

void ndv_qp_work(struct ndv_device *device, u32 qpn)
{
	struct ndv_qp_slot *slot = ndv_qp_slot(device, qpn);

	if (!slot)
		return;
	ndv_lock(&slot->lock);
	if (slot->qp && slot->qp->state != NDV_QPS_RESET)
		take_turn(slot->qp);
	ndv_unlock(&slot->lock);
}

/* A program may exit right after a post, so the post does not leave a first frame to the worker. */
static ndv_apart void outwait_busy_links(struct ndv_qp_slot *slot)
{
	struct ndv_device *device = slot->qp->device;
	u32 next;

	do {
		next = slot->qp->requester.next;
		ndv_unlock(&slot->lock);
		device->ops->await_links(device->host);
		ndv_lock(&slot->lock);
		if (!slot->qp || slot->qp->state == NDV_QPS_RESET)
			return;
		take_turn(slot->qp);
	} while (slot->qp && slot->qp->paused && slot->qp->requester.next != next);
}

ndv_hot void ndv_queue_doorbell(u64 queue)
{
	struct ndv_qp_slot *slot = (struct ndv_qp_slot *)(uintptr_t)queue;
	struct ndv_qp *qp;

	ndv_lock(&slot->lock);
	qp = slot->qp;
	if (ndv_likely(qp) && ndv_unlikely(!ndv_send_only_entry(qp))) {
		ndv_requester_run(qp);
		qp = slot->qp;
		if (ndv_unlikely(qp && qp->paused) && qp->device->ops->await_links)
			outwait_busy_links(slot);
	}
	ndv_unlock(&slot->lock);
}

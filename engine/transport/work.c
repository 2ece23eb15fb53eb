// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The doorbell and the worker's turn. */
#include "engine/objects/qp.h"

#define PAUSE_NS 100000U

static ndv_cold int refuse_doorbell(struct ndv_device *device)
{
	return ndv_refuse(device, -EINVAL, "a doorbell for no QP of this context");
}

ndv_hot int ndv_doorbell(struct ndv_context *context, u32 qpn)
{
	struct ndv_qp_slot *slot = ndv_qp_slot(context->device, qpn);

	if (ndv_unlikely(!slot))
		return refuse_doorbell(context->device);
	ndv_lock(&slot->lock);
	if (ndv_unlikely(!slot->qp || slot->qp->pd->context != context)) {
		ndv_unlock(&slot->lock);
		return refuse_doorbell(context->device);
	}
	ndv_requester_run(slot->qp);
	ndv_unlock(&slot->lock);
	return 0;
}

void ndv_doorbell_deferred(struct ndv_qp *qp)
{
	ndv_qp_schedule(qp);
}

ndv_cold void ndv_qp_pause(struct ndv_qp *qp)
{
	if (!qp->paused)
		ndv_qp_wake_at(qp, ndv_now(qp->device) + PAUSE_NS);
	qp->paused = true;
}

static void end_pause(struct ndv_qp *qp)
{
	qp->paused = false;
	if (qp->requester.deadline)
		ndv_qp_wake_at(qp, qp->requester.deadline);
}

static void take_turn(struct ndv_qp *qp)
{
	if (qp->paused)
		end_pause(qp);
	ndv_responses_send(qp);
	ndv_completer_check_timer(qp);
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

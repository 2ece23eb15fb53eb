// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The doorbell and the worker's turn. */
#include "engine/objects/qp.h"

#define PAUSE_NS 100000U

int ndv_doorbell(struct ndv_context *context, u32 qpn)
{
	struct ndv_device *device = context->device;
	struct ndv_qp *qp = ndv_table_get(&device->qps, qpn);
	const bool owned = qp && qp->pd->context == context;

	if (ndv_likely(owned)) {
		ndv_lock(&qp->lock);
		ndv_requester_run(qp);
		ndv_unlock(&qp->lock);
	}
	if (qp)
		ndv_table_put(&device->qps, qpn);
	return owned ? 0 : ndv_refuse(device, -EINVAL, "a doorbell for no QP of this context");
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

void ndv_qp_work(struct ndv_device *device, u32 qpn)
{
	struct ndv_qp *qp = ndv_table_get(&device->qps, qpn);

	if (!qp)
		return;
	ndv_lock(&qp->lock);
	if (qp->state != NDV_QPS_RESET) {
		if (qp->paused)
			end_pause(qp);
		ndv_responses_send(qp);
		ndv_completer_check_timer(qp);
		ndv_requester_run(qp);
	}
	ndv_unlock(&qp->lock);
	ndv_table_put(&device->qps, qpn);
}

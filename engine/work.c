// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The doorbell and the worker's turn. */
#include "engine/qp.h"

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

void ndv_qp_work(struct ndv_device *device, u32 qpn)
{
	struct ndv_qp *qp = ndv_table_get(&device->qps, qpn);

	if (!qp)
		return;
	ndv_lock(&qp->lock);
	if (qp->state != NDV_QPS_RESET) {
		ndv_answers_send(qp);
		ndv_completer_check_timer(qp);
		ndv_requester_run(qp);
	}
	ndv_unlock(&qp->lock);
	ndv_table_put(&device->qps, qpn);
}

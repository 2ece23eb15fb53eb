// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Asynchronous events. The engine raises them under its locks. A consumer in the kernel may post
 * from its handler, or take a lock under which it posts, so a worker calls it.
 */
#include "kernel/driver.h"

NDV_SAME_VALUE(NDV_EVENT_CQ_ERR, IB_EVENT_CQ_ERR);
NDV_SAME_VALUE(NDV_EVENT_QP_FATAL, IB_EVENT_QP_FATAL);
NDV_SAME_VALUE(NDV_EVENT_QP_REQ_ERR, IB_EVENT_QP_REQ_ERR);
NDV_SAME_VALUE(NDV_EVENT_QP_ACCESS_ERR, IB_EVENT_QP_ACCESS_ERR);
NDV_SAME_VALUE(NDV_EVENT_COMM_EST, IB_EVENT_COMM_EST);
NDV_SAME_VALUE(NDV_EVENT_SQ_DRAINED, IB_EVENT_SQ_DRAINED);
NDV_SAME_VALUE(NDV_EVENT_SRQ_ERR, IB_EVENT_SRQ_ERR);
NDV_SAME_VALUE(NDV_EVENT_SRQ_LIMIT_REACHED, IB_EVENT_SRQ_LIMIT_REACHED);
NDV_SAME_VALUE(NDV_EVENT_QP_LAST_WQE_REACHED, IB_EVENT_QP_LAST_WQE_REACHED);

static bool is_of_srq(enum ndv_event type)
{
	return type == NDV_EVENT_SRQ_ERR || type == NDV_EVENT_SRQ_LIMIT_REACHED;
}

static void raise_cq_event(struct ndv_ib_cq *cq, struct ib_event *event)
{
	event->device = cq->ib.device;
	event->element.cq = &cq->ib;
	if (cq->ib.event_handler)
		cq->ib.event_handler(event, cq->ib.cq_context);
}

static void raise_srq_event(struct ndv_ib_srq *srq, struct ib_event *event)
{
	event->device = srq->ib.device;
	event->element.srq = &srq->ib;
	if (srq->ib.event_handler)
		srq->ib.event_handler(event, srq->ib.srq_context);
}

static void raise_qp_event(struct ndv_ib_qp *qp, struct ib_event *event)
{
	event->device = qp->ib.device;
	event->element.qp = &qp->ib;
	if (qp->ib.event_handler)
		qp->ib.event_handler(event, qp->ib.qp_context);
}

static void call_handler(void *owner, enum ndv_event type)
{
	struct ib_event event = { .event = (enum ib_event_type)type };

	if (type == NDV_EVENT_CQ_ERR)
		raise_cq_event(owner, &event);
	else if (is_of_srq(type))
		raise_srq_event(owner, &event);
	else
		raise_qp_event(owner, &event);
}

static void raise_pending(struct work_struct *work)
{
	struct ndv_ib_events *events = container_of(work, struct ndv_ib_events, work);
	/* NOLINTNEXTLINE(bugprone-branch-clone): inside the kernel's macro */
	const unsigned long pending = xchg(&events->pending, 0);
	unsigned long type;

	for_each_set_bit(type, &pending, BITS_PER_LONG)
		call_handler(events->owner, type);
}

void ndv_ib_events_init(struct ndv_ib_events *events, void *owner, const struct ib_udata *udata)
{
	INIT_WORK(&events->work, raise_pending);
	events->owner = udata ? NULL : owner;
}

void ndv_ib_events_stop(struct ndv_ib_events *events)
{
	if (events->owner)
		cancel_work_sync(&events->work);
}

static struct ndv_ib_events *events_of(void *owner, enum ndv_event type)
{
	if (type == NDV_EVENT_CQ_ERR)
		return &((struct ndv_ib_cq *)owner)->events;
	if (is_of_srq(type))
		return &((struct ndv_ib_srq *)owner)->events;
	return &((struct ndv_ib_qp *)owner)->events;
}

void ndv_ib_raise_event(void *owner, enum ndv_event type)
{
	struct ndv_ib_events *events = events_of(owner, type);

	if (!events->owner) {
		call_handler(owner, type);
		return;
	}
	set_bit(type, &events->pending);
	queue_work(ndv_ib_kernel_queue, &events->work);
}

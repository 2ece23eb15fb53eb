// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What follows from a QP's state, whoever has changed it. */
#include "engine/objects/qp.h"

struct ndv_link *ndv_qp_link(struct ndv_qp *qp)
{
	if (ndv_unlikely(!qp->link))
		qp->link =
			qp->device->ops->route(qp->device->host, &qp->attr.path, qp->attr.dest_qpn);
	return qp->link;
}

/* A wire shows where a frame comes from by its addresses, and any other link by its QP number. */
static bool is_connected_to(struct ndv_qp *qp, const struct ndv_link *link,
			    const struct ndv_frame *frame)
{
	if (ndv_qp_link(qp) != link)
		return false;
	if (!link->lossy)
		return frame->header.src_qpn == qp->attr.dest_qpn;
	return memcmp(frame->path->sgid, qp->attr.path.dgid, NDV_GID_SIZE) == 0 &&
	       memcmp(frame->path->dgid, qp->attr.path.sgid, NDV_GID_SIZE) == 0;
}

bool ndv_qp_is_peer(struct ndv_qp *qp, const struct ndv_link *link, const struct ndv_frame *frame)
{
	const char *reason;

	if (qp->state < NDV_QPS_RTR || qp->state == NDV_QPS_ERR)
		reason = "the QP is not ready to receive";
	else if (frame->header.transport != qp->transport)
		reason = "the frame is of another transport";
	else if (qp->transport != NDV_QPT_UD && !is_connected_to(qp, link, frame))
		reason = "the QP is connected to another";
	else
		return true;
	ndv_note(qp->device, NDV_COUNT_DROPPED_FRAMES, qp->qpn, reason);
	return false;
}

/* Only a requester that waits for answers knows when a direct access would be in order. */
static bool may_be_exposed(const struct ndv_qp *qp)
{
	return qp->device->ops->exposure && (qp->responder.established || qp->refers) &&
	       qp->transport == NDV_QPT_RC;
}

ndv_cold void ndv_qp_update_exposure(const struct ndv_qp *qp)
{
	const struct ndv_exposure_ops *exposure = qp->device->ops->exposure;
	struct ndv_qp_view view = { qp->qpn, qp->attr.dest_qpn, qp->pd->number, qp->attr.access };

	if (!may_be_exposed(qp))
		return;
	if (!qp->responder.established)
		view.access = 0;
	if (!qp->attr.max_dest_rd_atomic)
		view.access &= ~(u32)NDV_ACCESS_REMOTE_READ;
	if (qp->state == NDV_QPS_RESET || qp->state == NDV_QPS_ERR)
		exposure->conceal_qp(qp->device->host, qp->qpn);
	else
		exposure->expose_qp(qp->device->host, &view);
}

void ndv_qp_set_state(struct ndv_qp *qp, enum ndv_qp_state state)
{
	if (state != NDV_QPS_SQD)
		qp->draining = false;
	ndv_store(&qp->state, state);
	ndv_qp_update_exposure(qp);
}

ndv_cold void ndv_qp_fatal(struct ndv_qp *qp, const char *reason)
{
	if (qp->state == NDV_QPS_ERR || qp->state == NDV_QPS_RESET)
		return;
	ndv_qp_record_failure(qp, NDV_COUNT_QUEUE_ERRORS, reason);
	ndv_qp_set_state(qp, NDV_QPS_ERR);
	ndv_qp_event(qp, NDV_EVENT_QP_FATAL);
}

void ndv_qp_complete(struct ndv_qp *qp, struct ndv_cq *cq, struct ndv_cqe *cqe, bool solicited)
{
	cqe->my_qpn = ndv_to_be32(qp->qpn);
	if (ndv_unlikely(cqe->syndrome) && ndv_load(&qp->device->leaving))
		cqe->syndrome = NDV_WR_FLUSH_ERR;
	if (ndv_unlikely(!ndv_cq_post(cq, cqe, solicited)))
		ndv_qp_fatal(qp, "its CQ has overrun");
}

static void flush_receives(struct ndv_qp *qp)
{
	ndv_responder_abandon_recv(qp, NDV_WR_FLUSH_ERR);
	if (!qp->srq) {
		ndv_recv_flush(qp);
	} else if (!qp->last_wqe_reported) {
		qp->last_wqe_reported = true;
		ndv_qp_event(qp, NDV_EVENT_QP_LAST_WQE_REACHED);
	}
}

static void check_drained(struct ndv_qp *qp)
{
	const struct ndv_requester *req = &qp->requester;

	if (!qp->draining || req->busy || req->completed != req->started || req->offset)
		return;
	qp->draining = false;
	if (qp->attr.sqd_notify)
		ndv_qp_event(qp, NDV_EVENT_SQ_DRAINED);
}

/* A busy requester settles the QP again when it is done, so its request's error comes first. */
ndv_cold void ndv_qp_settle_slowly(struct ndv_qp *qp)
{
	if (qp->state == NDV_QPS_SQD) {
		check_drained(qp);
		return;
	}
	if (!qp->requester.busy)
		ndv_completer_flush(qp);
	if (qp->state == NDV_QPS_ERR)
		flush_receives(qp);
}

static bool is_idle(struct ndv_qp *qp)
{
	bool idle;

	ndv_lock(&qp->lock);
	idle = !qp->requester.busy;
	ndv_unlock(&qp->lock);
	return idle;
}

void ndv_qp_wait_idle(struct ndv_qp *qp)
{
	bool exposed;

	ndv_wait_until(&qp->device->requester_idle, is_idle(qp));
	ndv_lock(&qp->lock);
	exposed = may_be_exposed(qp);
	ndv_unlock(&qp->lock);
	if (exposed)
		ndv_quiesce(qp->device);
}

void ndv_qp_break(struct ndv_qp *qp, const char *reason)
{
	ndv_lock(&qp->lock);
	ndv_qp_fatal(qp, reason);
	ndv_qp_settle(qp);
	ndv_unlock(&qp->lock);
	ndv_qp_wait_idle(qp);
}

void ndv_qp_reset(struct ndv_qp *qp)
{
	struct ndv_requester *req = &qp->requester;

	ndv_lock(&qp->lock);
	ndv_qp_set_state(qp, NDV_QPS_RESET);
	/* The provider gets an SRQ's entry back when it sweeps up the completion. */
	if (qp->srq)
		ndv_responder_abandon_recv(qp, NDV_WR_FLUSH_ERR);
	ndv_unlock(&qp->lock);

	ndv_qp_wait_idle(qp);

	ndv_lock(&qp->lock);
	memset(req, 0, sizeof(*req));
	memset(&qp->responder, 0, sizeof(qp->responder));
	memset(&qp->attr, 0, sizeof(qp->attr));
	ndv_recv_reset(qp);
	qp->link = NULL;
	qp->last_wqe_reported = false;
	qp->paused = false;
	qp->refers = false;
	ndv_qp_forget_failure(qp);
	ndv_unlock(&qp->lock);
}

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What follows from a QP's state, whoever has changed it. */
#include "engine/transport/inspection.h"
#include "engine/transport/paging.h"

static struct ndv_link *route_of(const struct ndv_qp *qp)
{
	return qp->device->ops->route(qp->device->host, &qp->attr.path, qp->attr.dest_qpn);
}

/* The link may pass to another peer before its generation is read, so the host is asked twice. */
static ndv_apart void find_link(struct ndv_qp *qp)
{
	struct ndv_link *link;
	u32 generation;

	do {
		link = route_of(qp);
		generation = link ? ndv_load_acquire(&link->generation) : 0;
	} while (generation && route_of(qp) != link);
	if (!link && qp->link && ndv_qp_keeps_link(qp, qp->link))
		return;
	if (link != qp->link)
		qp->requester.short_link = NULL;
	/* By loopback a response means a filled sink. Those for another link filled none. */
	if (link != qp->link && link == &qp->device->loopback)
		qp->responder.responses.count = 0;
	qp->link = link;
	qp->link_generation = generation;
}

struct ndv_link *ndv_qp_link(struct ndv_qp *qp)
{
	if (ndv_unlikely(!qp->link || ndv_load(&qp->link->provisional) ||
			 !ndv_qp_keeps_link(qp, qp->link)))
		find_link(qp);
	return qp->link;
}

static bool takes_frames(const struct ndv_qp *qp)
{
	return qp->state >= NDV_QPS_RTR && qp->state != NDV_QPS_ERR;
}

/* A wire shows where a frame comes from by its addresses, and any other link by its QP number. */
static bool is_connected_to(struct ndv_qp *qp, const struct ndv_link *link,
			    const struct ndv_frame *frame)
{
	if (!ndv_qp_link(qp) || qp->link != link)
		return false;
	if (!link->lossy)
		return frame->header.src_qpn == qp->attr.dest_qpn;
	return memcmp(frame->path->sgid, qp->attr.path.dgid, NDV_GID_SIZE) == 0 &&
	       memcmp(frame->path->dgid, qp->attr.path.sgid, NDV_GID_SIZE) == 0;
}

bool ndv_qp_is_peer(struct ndv_qp *qp, const struct ndv_link *link, const struct ndv_frame *frame)
{
	const char *reason;

	if (!takes_frames(qp))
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

static bool is_exported(const struct ndv_qp *qp)
{
	return qp->record != &qp->own_record;
}

ndv_cold void ndv_qp_export(struct ndv_qp *qp)
{
	struct ndv_qp_view view = { qp->qpn, qp->attr.dest_qpn, qp->pd->number,
				    0,	     qp->mtu_shift,	NULL };

	if (!is_exported(qp))
		return;
	if (takes_frames(qp)) {
		view.link = ndv_qp_link(qp);
		view.access = qp->attr.access;
	}
	if (!qp->attr.max_dest_rd_atomic)
		view.access &= ~(u32)NDV_ACCESS_REMOTE_READ;
	qp->device->ops->exports->export_qp(qp->device->host, &view);
}

void ndv_qp_set_state(struct ndv_qp *qp, enum ndv_qp_state state)
{
	if (state != NDV_QPS_SQD)
		qp->draining = false;
	ndv_store(&qp->state, state);
	qp->requester.short_link = NULL;
	qp->responder.short_link = NULL;
	if ((state == NDV_QPS_RESET || state >= NDV_QPS_SQE) && qp->device->ops->forget_pages)
		qp->device->ops->forget_pages(qp->owner);
	ndv_qp_export(qp);
}

ndv_cold void ndv_qp_fatal(struct ndv_qp *qp, const char *reason)
{
	if (qp->state == NDV_QPS_ERR || qp->state == NDV_QPS_RESET)
		return;
	ndv_qp_record_failure(qp, NDV_COUNT_QUEUE_ERRORS, "the QP", reason);
	ndv_qp_set_state(qp, NDV_QPS_ERR);
	ndv_qp_event(qp, NDV_EVENT_QP_FATAL);
}

ndv_cold void ndv_qp_overrun(struct ndv_qp *qp, const struct ndv_cq *cq)
{
	if (ndv_is_inspected(qp))
		NDV_INSPECT(qp, overrun, qp->qpn, cq == qp->send_cq, ndv_load(&cq->ring.entries));
	ndv_qp_fatal(qp, "its CQ has overrun");
}

static u8 describe_error(const struct ndv_qp *qp, struct ndv_cqe *entry, const void *subject)
{
	const struct ndv_cqe *error = subject;

	entry->wqe_index = error->wqe_index;
	entry->syndrome = ndv_device_is_leaving(qp->device) ? NDV_WR_FLUSH_ERR : error->syndrome;
	return error->owner_sr_opcode;
}

/* An error counts as solicited. */
ndv_apart void ndv_qp_complete_error(struct ndv_qp *qp, bool is_send, u16 index,
				     enum ndv_syndrome syndrome)
{
	const struct ndv_cqe error = {
		.wqe_index = ndv_to_be16(index),
		.syndrome = syndrome,
		.owner_sr_opcode = NDV_CQE_ERROR | (is_send ? NDV_CQE_IS_SEND : 0),
	};

	ndv_qp_complete(qp, is_send ? qp->send_cq : qp->recv_cq, describe_error, &error, true);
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
	if (ndv_is_inspected(qp))
		ndv_inspect_release(qp, true);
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

	ndv_lock(qp->lock);
	idle = !qp->requester.busy;
	ndv_unlock(qp->lock);
	return idle;
}

void ndv_qp_await_peer(const struct ndv_qp *qp)
{
	if (is_exported(qp))
		qp->device->ops->exports->await_qp(qp->device->host, qp->qpn);
}

void ndv_qp_wait_idle(struct ndv_qp *qp)
{
	ndv_wait_until(&qp->device->requester_idle, is_idle(qp));
	ndv_qp_await_peer(qp);
}

void ndv_qp_break(struct ndv_qp *qp, const char *reason)
{
	ndv_lock(qp->lock);
	ndv_qp_fatal(qp, reason);
	ndv_qp_settle(qp);
	ndv_unlock(qp->lock);
	ndv_qp_wait_idle(qp);
}

/* What is still under way from an earlier life, or an earlier QP, no longer matches. */
static void begin_life(struct ndv_qp *qp)
{
	const u16 life = ++ndv_qp_slot(qp->device, qp->qpn)->lives;

	qp->requester.receipt = ndv_receipt_base(qp->qpn, life);
	ndv_store(&qp->record->sequence.resets, life);
	ndv_store(&qp->record->sequence.flags, (u16)NDV_SEQUENCE_FRESH);
	ndv_expect_psn(qp, 0);
}

void ndv_qp_reset(struct ndv_qp *qp)
{
	struct ndv_requester *req = &qp->requester;
	struct ndv_destination *unused;

	ndv_lock(qp->lock);
	ndv_qp_set_state(qp, NDV_QPS_RESET);
	unused = ndv_congestion_leave(qp);
	/* The provider gets an SRQ's entry back when it sweeps up the completion. */
	if (qp->srq)
		ndv_responder_abandon_recv(qp, NDV_WR_FLUSH_ERR);
	ndv_unlock(qp->lock);

	ndv_free(unused);
	ndv_qp_wait_idle(qp);

	ndv_lock(qp->lock);
	ndv_backlog_empty(qp);
	memset(req, 0, sizeof(*req));
	memset(&qp->responder, 0, sizeof(qp->responder));
	qp->responder.recv.segs = (void *)(qp->flights + qp->flight_mask + 1);
	qp->responder.first_msn = ndv_served_requests(qp);
	memset(&qp->attr, 0, sizeof(qp->attr));
	begin_life(qp);
	ndv_recv_reset(qp);
	qp->link = NULL;
	qp->last_wqe_reported = false;
	qp->paused = false;
	ndv_qp_forget_failure(qp);
	ndv_unlock(qp->lock);
}

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/objects/ah.h"
#include "engine/transport/delivery.h"
#include "engine/objects/keys.h"
#include "engine/transport/inspection.h"
#include "engine/transport/paging.h"
#include "engine/transport/short_way.h"
#include "engine/transport/tap.h"

/* Keeps every PSN in flight within half of the 24-bit space, with the longest read on top. */
#define MAX_WINDOW (1U << 21)
/* After a frame of this length, others have waited long enough for the processor. */
#define LONG_COPY (32U * 1024)
#define QKEY_USE_OWN (1U << 31)

static const struct ndv_fault bad_lkey = { NDV_LOCAL_PROT_ERR,
					   "a local key does not allow the access" };
static const struct ndv_fault own_hole = { NDV_LOCAL_PROT_ERR,
					   "its on-demand region has no such page" };
static const struct ndv_fault bad_ah = { NDV_LOCAL_QP_OP_ERR,
					 "the request names no address handle of this PD" };
static const struct ndv_fault changed = { NDV_LOCAL_QP_OP_ERR,
					  "a send entry changed while it was in flight" };

/* Each step returns what it took of the budget, or this if the queue cannot move now. */
#define STALLED 0U

static bool in_flight(const struct ndv_requester *req)
{
	return req->completed != req->started;
}

/* Completions keep their order, so the fault is found again once those ahead are done. */
static ndv_cold u32 fail_in_turn(struct ndv_qp *qp, const struct ndv_fault *fault)
{
	qp->requester.link_full = false;
	if (qp->requester.completed == qp->requester.next)
		ndv_completer_fail(qp, fault);
	return STALLED;
}

u32 ndv_requester_record(const struct ndv_qp *qp)
{
	const struct ndv_producer_record *record = qp->mapped[NDV_QP_SEND_RECORD].address;

	return ndv_read_record(&record->posted);
}

bool ndv_requester_look(struct ndv_qp *qp)
{
	struct ndv_requester *req = &qp->requester;
	const u32 posted = ndv_requester_record(qp);
	const u32 outstanding = posted - req->completed;

	if (outstanding > qp->geometry.send.entries || outstanding < req->posted - req->completed) {
		ndv_qp_fatal(qp, "its send record is corrupt");
		return false;
	}
	ndv_store(&req->posted, posted);
	return true;
}

static bool has_work(struct ndv_qp *qp)
{
	struct ndv_requester *req = &qp->requester;

	if (qp->state == NDV_QPS_SQD)
		return !req->rnr_wait && (req->next != req->started || req->offset);
	if (qp->state != NDV_QPS_RTS || req->rnr_wait)
		return false;
	return req->next != req->posted || (ndv_requester_look(qp) && req->next != req->posted);
}

static const struct ndv_fault *load(struct ndv_qp *qp)
{
	struct ndv_requester *req = &qp->requester;
	const struct ndv_flight *flight = ndv_flight_of(qp, req->next);
	const struct ndv_fault *fault = ndv_wqe_load(qp, req->next, &req->wqe);

	if (fault)
		return fault;
	if (req->next != req->started &&
	    (req->wqe.opcode != flight->opcode || req->wqe.length != flight->length))
		return &changed;
	req->loaded = true;
	return NULL;
}

static u32 local_access(const struct ndv_wqe *wqe)
{
	return ndv_op_fetches(wqe->frame_op) ? NDV_ACCESS_LOCAL_WRITE : 0;
}

static ndv_cold u32 refuse_local_key(struct ndv_qp *qp)
{
	const struct ndv_requester *req = &qp->requester;

	if (req->completed == req->next)
		ndv_qp_explain_list(qp, qp->pd, req->wqe.list, 0);
	return fail_in_turn(qp, &bad_lkey);
}

/* Describes the next @length bytes of the loaded entry's own memory. */
static bool resolve(struct ndv_qp *qp, u32 length, struct ndv_payload *payload)
{
	const struct ndv_requester *req = &qp->requester;
	const struct ndv_wqe *wqe = &req->wqe;

	if (!wqe->inline_data)
		return ndv_payload_resolve(qp->pd, wqe->list, req->offset, length,
					   local_access(wqe), payload);
	payload->spans[0] = ndv_span_of(wqe->inline_data + req->offset, length);
	payload->count = 1;
	return true;
}

static bool allows_whole(const struct ndv_qp *qp)
{
	const struct ndv_wqe *wqe = &qp->requester.wqe;

	return wqe->inline_data || ndv_sg_allows(qp->pd, wqe->list, wqe->length, local_access(wqe));
}

/* The frame that carries, or asks for, the next @length bytes of the loaded entry. */
static struct ndv_frame_header header_for(const struct ndv_qp *qp, u32 length)
{
	const struct ndv_requester *req = &qp->requester;
	const struct ndv_wqe *wqe = &req->wqe;
	struct ndv_frame_header header = {
		.op = wqe->frame_op,
		.flags = req->offset ? 0 : NDV_FRAME_FIRST,
		.transport = qp->transport,
		.mtu_shift = (u8)qp->mtu_shift,
		.dest_qpn = qp->attr.dest_qpn,
		.src_qpn = qp->qpn,
		.psn = req->psn & NDV_PSN_MASK,
		.length = length,
		.total = wqe->length - req->offset,
	};

	if (length == header.total) {
		header.flags |= wqe->last_flags;
		header.imm = ndv_from_be32(wqe->ctrl.imm);
	}
	if (wqe->frame_op != NDV_FRAME_SEND) {
		header.key = ndv_from_be32(wqe->raddr.rkey);
		header.address = ndv_from_be64(wqe->raddr.raddr) + req->offset;
	}
	if (ndv_op_fetches(wqe->frame_op))
		header.flags = NDV_FRAME_WHOLE;
	if (ndv_unlikely(wqe->frame_op == NDV_FRAME_FLUSH)) {
		header.total = ndv_from_be32(wqe->flush.length);
		header.imm = ndv_from_be32(wqe->flush.flags);
		header.operand = req->flushes_as_rxe;
	} else if (ndv_op_is_bare(wqe->frame_op)) {
		header.length = 0;
		header.operand = ndv_from_be64(wqe->atomic.swap_add);
		header.compare = ndv_from_be64(wqe->atomic.compare);
	}
	return header;
}

static void become_idle(struct ndv_qp *qp)
{
	qp->requester.busy = false;
	if (ndv_unlikely(qp->state == NDV_QPS_RESET || qp->state == NDV_QPS_ERR))
		ndv_wake_all(&qp->device->requester_idle);
}

static void start_flight(struct ndv_qp *qp)
{
	struct ndv_requester *req = &qp->requester;
	struct ndv_flight *flight = ndv_flight_of(qp, req->started++);

	*flight = (struct ndv_flight){
		.psn = req->end_psn,
		.end_psn = req->end_psn + ndv_psn_count(qp, req->wqe.length),
		.length = req->wqe.length,
		.opcode = req->wqe.opcode,
		.frame_op = req->wqe.frame_op,
		.signalled = req->wqe.signalled,
	};
	req->end_psn = flight->end_psn;
	req->fetches += ndv_op_fetches(flight->frame_op);
	req->delayed = false;
	req->has_fate = false;
	req->offset = 0;
}

static ndv_cold u32 run_local(struct ndv_qp *qp)
{
	const struct ndv_wqe *wqe = &qp->requester.wqe;
	struct ndv_fault fault = { NDV_MW_BIND_ERR, NULL };

	if (wqe->opcode == NDV_WQE_BIND)
		fault.reason = ndv_mw_bind(qp, &wqe->bind);
	else if (wqe->opcode == NDV_WQE_FAST_REG)
		fault.reason = ndv_fast_mr_register(qp, &wqe->fast_reg);
	else
		fault.reason = ndv_key_invalidate(qp, ndv_from_be32(wqe->inval.key), false);
	if (fault.reason)
		return fail_in_turn(qp, &fault);
	ndv_completer_finish_local(qp);
	return ndv_frame_cost(0);
}

bool ndv_requester_has_room(const struct ndv_qp *qp, u8 frame_op)
{
	const struct ndv_requester *req = &qp->requester;

	if (req->started - req->completed > qp->flight_mask)
		return false;
	/* As on a ConnectX, a limit of none allows one. */
	return !ndv_op_fetches(frame_op) || req->fetches < ndv_max(qp->attr.max_rd_atomic, 1);
}

static bool may_start(const struct ndv_qp *qp)
{
	const struct ndv_requester *req = &qp->requester;

	return !(req->wqe.fenced && req->fetches) && ndv_requester_has_room(qp, req->wqe.frame_op);
}

static void advance(struct ndv_qp *qp, u32 length, bool last)
{
	struct ndv_requester *req = &qp->requester;

	req->psn += ndv_psn_count(qp, length);
	if (qp->share.credit)
		qp->share.credit -= ndv_min(qp->share.credit, ndv_psn_count(qp, length));
	if ((s32)(req->psn - req->sent_psn) > 0)
		req->sent_psn = req->psn;
	req->offset += length;
	if (last) {
		req->next++;
		req->offset = 0;
		req->loaded = false;
	}
}

/* It has been carried out, and sends nothing. */
static u32 pass_registration(struct ndv_qp *qp)
{
	qp->requester.next++;
	qp->requester.loaded = false;
	return ndv_frame_cost(0);
}

/*
 * Storage registers a region ahead of each command, so a wait for the earlier requests would leave
 * one command in each round trip. A refusal has changed nothing, and is found again in its turn.
 */
static ndv_apart u32 register_early(struct ndv_qp *qp, const struct ndv_link *link)
{
	struct ndv_requester *req = &qp->requester;

	if (req->wqe.opcode != NDV_WQE_FAST_REG || !link || !link->lossy || !may_start(qp) ||
	    ndv_fast_mr_register(qp, &req->wqe.fast_reg))
		return STALLED;
	*ndv_flight_of(qp, req->started++) = (struct ndv_flight){
		.psn = req->end_psn,
		.end_psn = req->end_psn,
		.opcode = NDV_WQE_FAST_REG,
		.signalled = req->wqe.signalled,
	};
	return pass_registration(qp);
}

static bool is_worth_a_break(const struct ndv_frame_header *header)
{
	return !(header->flags & NDV_FRAME_LAST) || header->length >= LONG_COPY ||
	       ndv_frame_is_multicast(header);
}

static void deliver_unlocked(struct ndv_qp *qp, struct ndv_frame *frame) ndv_must_hold(qp->lock)
{
	struct ndv_frame response = { .path = NULL };
	bool responded;

	qp->requester.busy = true;
	ndv_unlock(qp->lock);
	responded = ndv_loopback_deliver(qp->device, frame, &response.header);
	ndv_payload_release(qp->device, &frame->payload);
	if (is_worth_a_break(&frame->header) && !qp->pd->context->privileged)
		ndv_allow_preemption();
	ndv_lock(qp->lock);
	become_idle(qp);
	if (!responded || qp->state == NDV_QPS_RESET)
		return;
	if (ndv_is_inspected(qp))
		ndv_inspect_arrival(qp, &qp->device->loopback, &response.header);
	ndv_completer_take_response(qp, &response);
}

static u64 receipt_for(const struct ndv_qp *qp, const struct ndv_frame_header *header)
{
	if (qp->transport != NDV_QPT_RC || ndv_op_fetches(header->op))
		return 0;
	return ndv_receipt_for(&qp->requester, header->psn + ndv_psn_count(qp, header->length) - 1);
}

/*
 * A link finds a missing page as it copies, and is then busy. But loopback has nobody to tell, and
 * a frame may be lost before its copy, which only RC would notice.
 */
static bool leaves_pages_to_link(const struct ndv_qp *qp, const struct ndv_link *link)
{
	return link && link != &qp->device->loopback && qp->transport == NDV_QPT_RC &&
	       !qp->requester.link_was_busy && !qp->requester.retries;
}

/* Releases the payload unless they are there. */
static ndv_apart bool has_own_pages(struct ndv_qp *qp, const struct ndv_link *link,
				    struct ndv_frame *frame)
{
	struct ndv_requester *req = &qp->requester;
	struct ndv_page_request request = {
		.need = frame->header.op == NDV_FRAME_READ ? NDV_NEED_SINK : NDV_NEED_SOURCE,
		.ahead = ndv_sg_rest(req->wqe.list, req->offset + frame->header.length),
	};
	enum ndv_paging paging;

	if (leaves_pages_to_link(qp, link))
		return true;
	paging = ndv_serve_payload(qp, &frame->payload, &request);
	if (paging == NDV_PAGES_SERVED)
		return true;
	ndv_payload_release(qp->device, &frame->payload);
	/* The timer goes on for the requests ahead, on whose answer the page may depend. */
	req->link_full = req->completed == req->next;
	if (paging == NDV_PAGES_FAILED)
		fail_in_turn(qp, &own_hole);
	else
		ndv_qp_pause_for(qp, ndv_paging_delay(request.waited));
	return false;
}

static bool may_be_on_demand(const struct ndv_qp *qp, const struct ndv_frame *frame)
{
	return ndv_unlikely(ndv_atomic_read(&qp->pd->on_demand)) &&
	       ndv_payload_is_on_demand(&frame->payload);
}

/* Sends a frame, or loses it where there is no link, and moves on past it. */
static u32 transmit(struct ndv_qp *qp, struct ndv_link *link, struct ndv_frame *frame, bool last)
{
	struct ndv_requester *req = &qp->requester;
	const struct ndv_tap *tap = ndv_tap_of(qp);
	const bool lost = ndv_unlikely(tap) && !ndv_tap_leaving(tap, qp, &frame->header);
	const bool loopback = link == &qp->device->loopback;
	enum ndv_link_verdict verdict = NDV_LINK_TAKEN;

	if (ndv_unlikely(tap) && last && !ndv_op_fetches(frame->header.op) && ndv_is_inspected(qp))
		ndv_inspect_source(qp);
	if (link && !loopback && !lost)
		verdict = link->ops->send(link, frame, receipt_for(qp, &frame->header));
	req->link_was_busy = verdict == NDV_LINK_BUSY;
	req->link_full = !ndv_qp_was_taken(qp, verdict);
	if (!req->link_full) {
		if (ndv_unlikely(tap) && !lost)
			ndv_tap_observe(tap, qp, frame);
		advance(qp, frame->header.length, last);
		if (verdict == NDV_LINK_DONE) {
			ndv_count_for_peer(qp, frame->header.op == NDV_FRAME_READ,
					   frame->header.length);
			ndv_completer_advance(qp, req->psn);
		}
		if (!lost && (loopback || ndv_frame_is_multicast(&frame->header)))
			deliver_unlocked(qp, frame);
		if (qp->transport != NDV_QPT_RC && qp->state != NDV_QPS_RESET)
			ndv_completer_acknowledge(qp, req->psn);
	}
	ndv_payload_release(qp->device, &frame->payload);
	return req->link_full ? STALLED : ndv_link_cost(qp, link, frame->header.length);
}

static ndv_hot u32 send_datagram(struct ndv_qp *qp)
{
	struct ndv_device *device = qp->device;
	const struct ndv_wqe *wqe = &qp->requester.wqe;
	const u32 qkey = ndv_from_be32(wqe->datagram.qkey);
	struct ndv_span spans[NDV_MAX_SGE];
	struct ndv_path path;
	struct ndv_frame frame = { header_for(qp, wqe->length), { spans, 0 }, &path };
	struct ndv_link *link;
	u32 cost;

	if (!ndv_ah_lookup(qp->pd, ndv_from_be32(wqe->datagram.ah), &path))
		return fail_in_turn(qp, &bad_ah);
	if (!resolve(qp, wqe->length, &frame.payload))
		return refuse_local_key(qp);
	frame.header.dest_qpn = ndv_from_be32(wqe->datagram.dqpn) & NDV_QPN_MASK;
	frame.header.key = qkey & QKEY_USE_OWN ? qp->attr.qkey : qkey;
	link = device->ops->route(device->host, &path, frame.header.dest_qpn);
	if (may_be_on_demand(qp, &frame) && !has_own_pages(qp, link, &frame))
		return STALLED;
	cost = transmit(qp, link, &frame, true);
	if (cost == STALLED && !qp->requester.deadline)
		ndv_completer_set_timer(qp, NDV_DATAGRAM_PATIENCE);
	return cost;
}

/*
 * A responder repeats only what lies wholly within the requests that it has seen. A probe's one
 * packet always does, or else is new. Any other part that is asked for again keeps its end, which
 * is the read's or @sent_psn. In a crowd, a new part is no longer than a turn.
 */
static u32 fit_read_part(const struct ndv_qp *qp, u32 length)
{
	const struct ndv_requester *req = &qp->requester;
	u32 packets = ndv_psn_count(qp, length);

	if (qp->share.probes)
		packets = 1;
	else if (req->psn != req->sent_psn)
		packets = ndv_min(packets, req->sent_psn - req->psn);
	else if (qp->share.crowded || qp->share.silent)
		packets = ndv_min(packets, qp->share.credit);
	return ndv_min(length, packets << qp->mtu_shift);
}

/* A long read is asked for in parts, which end at the same places however often it is retried. */
static u32 next_length(const struct ndv_qp *qp, const struct ndv_link *link)
{
	const struct ndv_requester *req = &qp->requester;
	const u32 left = req->wqe.length - req->offset;
	u32 part;

	if (!link)
		return left;
	if (req->wqe.frame_op != NDV_FRAME_READ)
		return ndv_min(left, ndv_max_payload(qp, link));
	part = ndv_min(left, link->max_read - req->offset % link->max_read);
	return qp->share.destination ? fit_read_part(qp, part) : part;
}

static u32 window_of(const struct ndv_link *link)
{
	return link && link->window ? link->window : MAX_WINDOW;
}

static bool window_is_open(const struct ndv_qp *qp, const struct ndv_link *link)
{
	const struct ndv_requester *req = &qp->requester;

	/* One part of a read at a time, so that it takes only one of the responder's resources. */
	if (req->wqe.frame_op == NDV_FRAME_READ && req->offset)
		return req->psn == req->unacked;
	return req->psn - req->unacked < window_of(link);
}

/* On a wire, at the end of each message and of each turn. Other links have no turns. */
static bool wants_ack(const struct ndv_qp *qp, const struct ndv_frame_header *header)
{
	return qp->transport == NDV_QPT_RC &&
	       ((header->flags & NDV_FRAME_LAST) ||
		qp->share.credit <= ndv_psn_count(qp, header->length));
}

/* Checks the keys of the next @length bytes, or at a request's start of all of it. */
static bool find_memory(struct ndv_qp *qp, u32 length, bool describes, struct ndv_payload *payload)
{
	const struct ndv_requester *req = &qp->requester;

	if (!req->offset && !(describes && length == req->wqe.length) && !allows_whole(qp))
		return false;
	return !describes || resolve(qp, length, payload);
}

/*
 * A read or atomic leaves whatever its local keys say, and the completer judges them. A read that
 * is bound to fail there asks for one part, so that its responder sees as much as on a wire.
 */
static u32 send_connected(struct ndv_qp *qp, struct ndv_link *link)
{
	struct ndv_requester *req = &qp->requester;
	const struct ndv_wqe *wqe = &req->wqe;
	const bool reads = wqe->frame_op == NDV_FRAME_READ;
	const bool oldest = ndv_link_is_lossless(link) && qp->transport == NDV_QPT_RC &&
			    req->unacked == req->sent_psn && !ndv_tap_of(qp);
	/* Loopback hands the responder the sink of a read, to save it a copy and a way back. */
	const bool describes = !reads || oldest || link == &qp->device->loopback;
	struct ndv_span spans[NDV_MAX_SGE];
	struct ndv_frame frame = { .payload = { spans, 0 }, .path = &qp->attr.path };
	u32 length;

	if (!window_is_open(qp, link) || (qp->share.destination && !ndv_congestion_admits(qp)))
		return STALLED;
	length = next_length(qp, link);
	req->lacks_sink = false;
	if (!ndv_op_is_bare(wqe->frame_op) && !find_memory(qp, length, describes, &frame.payload)) {
		if (!reads)
			return refuse_local_key(qp);
		req->lacks_sink = true;
		length = ndv_min(length, NDV_READ_PART);
	}
	frame.header = header_for(qp, length);
	if (may_be_on_demand(qp, &frame)) {
		if (!has_own_pages(qp, link, &frame))
			return STALLED;
	} else if (oldest && !req->lacks_sink) {
		frame.header.flags |= NDV_FRAME_OLDEST;
	}
	if (wants_ack(qp, &frame.header))
		frame.header.flags |= NDV_FRAME_WANTS_ACK;
	return transmit(qp, link, &frame, req->offset + length == wqe->length);
}

/* With nothing in flight, the wait can be that for a receive. */
static ndv_cold bool is_held_back(struct ndv_qp *qp, const struct ndv_tap *tap)
{
	struct ndv_requester *req = &qp->requester;
	const u64 delay = req->delayed ? 0 : tap->delay(qp->device->host);

	if (delay && !in_flight(req)) {
		req->delayed = true;
		req->rnr_wait = true;
		ndv_completer_set_timer(qp, delay);
	}
	return delay;
}

static ndv_cold bool is_doomed(struct ndv_qp *qp, const struct ndv_tap *tap)
{
	struct ndv_requester *req = &qp->requester;

	if (!req->has_fate)
		req->fate = tap->fate(qp->device->host);
	req->has_fate = true;
	return req->fate != NDV_SUCCESS;
}

/* Entry @next starts only under a tap's terms. */
static ndv_cold bool passes_tap(struct ndv_qp *qp, const struct ndv_tap *tap)
{
	const struct ndv_requester *req = &qp->requester;

	if (is_doomed(qp, tap)) {
		const struct ndv_fault planned = { req->fate, "ndv run --fail has chosen it" };

		fail_in_turn(qp, &planned);
		return false;
	}
	if (req->wqe.is_local ? in_flight(req) : is_held_back(qp, tap) || !may_start(qp))
		return false;
	return !ndv_is_inspected(qp) || NDV_INSPECT(qp, starts, qp->qpn, req->next);
}

static u32 step(struct ndv_qp *qp)
{
	struct ndv_requester *req = &qp->requester;
	const struct ndv_fault *fault = req->loaded ? NULL : load(qp);
	struct ndv_link *link = qp->transport == NDV_QPT_UD ? NULL : ndv_qp_link(qp);

	if (fault)
		return fail_in_turn(qp, fault);
	if (req->next == req->started) {
		const struct ndv_tap *tap = ndv_tap_of(qp);

		if (ndv_unlikely(tap) && !passes_tap(qp, tap))
			return STALLED;
		if (req->wqe.is_local)
			return in_flight(req) ? register_early(qp, link) : run_local(qp);
		if (!may_start(qp))
			return STALLED;
		start_flight(qp);
	} else if (ndv_unlikely(req->wqe.is_local)) {
		return pass_registration(qp);
	}
	return qp->transport == NDV_QPT_UD ? send_datagram(qp) : send_connected(qp, link);
}

/* The short way needs a QP that is between requests, with nothing to repeat and nothing to wait
 * for. */
static bool open_short_way(struct ndv_qp *qp)
{
	struct ndv_requester *req = &qp->requester;
	const bool open = ndv_link_is_lossless(qp->link) && !ndv_load(&qp->link->provisional) &&
			  qp->transport == NDV_QPT_RC && qp->state == NDV_QPS_RTS && !req->busy &&
			  !req->rnr_wait && !req->delayed && req->next == req->started &&
			  !req->retries && !req->rnr_retries && !req->retrying;

	req->short_link = open ? qp->link : NULL;
	if (open) {
		req->loaded = false;
		req->link_full = false;
	}
	return open;
}

static ndv_hot void run_long_way(struct ndv_qp *qp)
{
	struct ndv_requester *req = &qp->requester;
	u32 spent = 0;

	/* A busy requester reads the record again, under the lock, before it stops. */
	while (!req->busy && has_work(qp)) {
		u32 cost;

		if (spent >= qp->device->budget) {
			ndv_qp_schedule(qp);
			break;
		}
		req->short_link = NULL;
		cost = step(qp);
		spent += cost;
		if (open_short_way(qp) && cost != STALLED && ndv_send_short(qp))
			break;
		if (cost == STALLED)
			break;
	}
	if (spent)
		ndv_qp_flush_link(qp);
	ndv_qp_settle(qp);
	if (qp->share.destination)
		ndv_congestion_settle(qp);
	if (req->unacked != req->sent_psn && !req->deadline && !req->busy)
		ndv_completer_start_timer(qp);
}

ndv_hot void ndv_requester_run(struct ndv_qp *qp)
{
	if (!qp->requester.short_link || !ndv_send_short(qp))
		run_long_way(qp);
}

/* Whatever is posted later comes with a doorbell. */
void ndv_requester_resume(struct ndv_qp *qp)
{
	const struct ndv_requester *req = &qp->requester;

	if (ndv_unlikely(!req->short_link || req->next != req->posted))
		ndv_requester_run(qp);
}

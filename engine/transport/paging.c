// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/transport/paging.h"

#define SHORTEST_DELAY_NS 100000U
#define LONGEST_DELAY_NS 20000000U
#define LONGEST_RNR_CODE 31U
#define MAX_BACKLOG 128U
#define MAX_WAITING_DATAGRAMS 4096 /* of the device */

struct ndv_waiting_datagram {
	struct ndv_waiting_datagram *next;
	struct ndv_frame frame;
	struct ndv_span span;
	struct ndv_path path;
	bool waits;
	u8 bytes[];
};

static enum ndv_paging serve_span(const struct ndv_qp *qp, const struct ndv_payload *payload,
				  u32 index, struct ndv_page_request *request)
{
	const struct ndv_span *span = &payload->spans[index];
	struct ndv_page_request part = *request;
	enum ndv_paging paging;

	if (!ndv_span_is_on_demand(span) || !span->length)
		return NDV_PAGES_SERVED;
	part.memory = span->memory;
	part.offset = span->offset;
	part.length = span->length;
	if (index + 1 < payload->count)
		part.ahead = 0;
	paging = qp->device->ops->serve_pages(qp->device->host, qp->owner, &part);
	request->waited = part.waited;
	return paging;
}

/* A peer on a wire has fewer retries than a list has elements, so they must not come one by one. */
static void hint_at_spans(const struct ndv_qp *qp, const struct ndv_payload *payload, u32 first,
			  struct ndv_page_request hint)
{
	hint.is_hint = true;
	for (u32 i = first; i < payload->count; i++)
		serve_span(qp, payload, i, &hint);
}

ndv_apart enum ndv_paging ndv_serve_payload(const struct ndv_qp *qp,
					    const struct ndv_payload *payload,
					    struct ndv_page_request *request)
{
	enum ndv_paging paging = NDV_PAGES_SERVED;
	u32 asked = 0;

	while (asked < payload->count && paging == NDV_PAGES_SERVED) {
		request->waited = 0;
		paging = serve_span(qp, payload, asked++, request);
	}
	if (paging == NDV_PAGES_NOT_YET && !request->waited)
		hint_at_spans(qp, payload, asked, *request);
	return paging;
}

ndv_apart enum ndv_paging ndv_serve_list(const struct ndv_qp *qp, const struct ndv_pd *pd,
					 struct ndv_sg_list list, u32 offset, u32 length,
					 struct ndv_page_request *request)
{
	const u32 access = ndv_need_writes(request->need) ? NDV_ACCESS_LOCAL_WRITE : 0;
	struct ndv_span spans[NDV_MAX_SGE];
	struct ndv_payload payload = { spans, 0 };
	enum ndv_paging paging;

	if (!ndv_payload_resolve(pd, list, offset, length, access, &payload))
		return NDV_PAGES_FAILED;
	paging = ndv_serve_payload(qp, &payload, request);
	ndv_payload_release(qp->device, &payload);
	return paging;
}

u64 ndv_paging_delay(u64 waited)
{
	return waited / 2 < LONGEST_DELAY_NS ? SHORTEST_DELAY_NS + waited / 2 : LONGEST_DELAY_NS;
}

/* On a wire each NAK uses up one of at most six retries, so the delays grow much faster. */
u8 ndv_paging_nak(const struct ndv_qp *qp, u64 waited)
{
	const bool counts = qp->link->lossy;
	const u64 delay = counts ? 4 * (SHORTEST_DELAY_NS + waited) : ndv_paging_delay(waited);
	u8 code = 1;

	while (code < LONGEST_RNR_CODE && ndv_rnr_delay(code) < delay)
		code++;
	return (counts ? NDV_NAK_RNR : NDV_NAK_PAGING) | code;
}

static struct ndv_waiting_datagram *copy_datagram(const struct ndv_frame *datagram)
{
	const u32 length = datagram->header.length;
	struct ndv_waiting_datagram *copy = ndv_alloc(sizeof(*copy) + length, false);

	if (!copy || !ndv_payload_read(&datagram->payload, copy->bytes)) {
		ndv_free(copy);
		return NULL;
	}
	copy->path = *datagram->path;
	copy->span = ndv_span_of(copy->bytes, length);
	copy->frame = (struct ndv_frame){ datagram->header, { &copy->span, 1 }, &copy->path };
	return copy;
}

static void append_datagram(struct ndv_qp *qp, const struct ndv_frame *datagram)
{
	struct ndv_waiting_datagram **end = &qp->responder.backlog;
	u32 count = 0;

	for (; *end; end = &(*end)->next)
		count++;
	if (count < MAX_BACKLOG &&
	    ndv_atomic_read(&qp->device->waiting_datagrams) < MAX_WAITING_DATAGRAMS &&
	    datagram->path && datagram->header.op == NDV_FRAME_SEND &&
	    datagram->header.length <= ndv_load(&qp->device->mtu))
		*end = copy_datagram(datagram);
	if (*end)
		ndv_atomic_add(&qp->device->waiting_datagrams, 1);
	else
		ndv_note(qp->device, NDV_COUNT_DROPPED_FRAMES, qp->qpn,
			 "no room for a datagram that waits for pages");
}

static bool is_first_in_backlog(const struct ndv_qp *qp, const struct ndv_frame *datagram)
{
	return qp->responder.backlog && datagram == &qp->responder.backlog->frame;
}

ndv_cold void ndv_backlog_keep(struct ndv_qp *qp, const struct ndv_frame *datagram, u64 waited)
{
	if (is_first_in_backlog(qp, datagram))
		qp->responder.backlog->waits = true;
	else
		append_datagram(qp, datagram);
	ndv_qp_pause_for(qp, ndv_paging_delay(waited));
}

ndv_cold bool ndv_backlog_takes(struct ndv_qp *qp, const struct ndv_frame *datagram)
{
	if (is_first_in_backlog(qp, datagram))
		return false;
	append_datagram(qp, datagram);
	return true;
}

static void drop_first_datagram(struct ndv_qp *qp)
{
	struct ndv_waiting_datagram *first = qp->responder.backlog;

	qp->responder.backlog = first->next;
	ndv_atomic_add(&qp->device->waiting_datagrams, -1);
	ndv_free(first);
}

ndv_cold void ndv_backlog_deliver(struct ndv_qp *qp)
{
	while (qp->responder.backlog) {
		struct ndv_waiting_datagram *first = qp->responder.backlog;

		first->waits = false;
		ndv_respond(qp, &qp->device->loopback, &first->frame);
		if (first->waits)
			return;
		drop_first_datagram(qp);
	}
}

void ndv_backlog_empty(struct ndv_qp *qp)
{
	while (qp->responder.backlog)
		drop_first_datagram(qp);
}

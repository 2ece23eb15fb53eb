// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/transport/inspection.h"
#include "engine/transport/paging.h"
#include "engine/transport/short_way.h"
#include "engine/transport/subjects.h"
#include "engine/transport/tap.h"

#define NS_PER_US 1000U
#define TIMEOUT_UNIT_NS 4096ULL
/* A responder is a thread, and may be off its CPU for a while. About 8 ms. */
#define MIN_TIMEOUT_CODE 11U
#define BUSY_DELAY_NS (100U * NS_PER_US)
#define RNR_RETRY_FOREVER 7
#define SYNDROME_VALUE_MASK 0x1fU

static const struct ndv_fault no_response = { NDV_RETRY_EXC_ERR, "the peer does not answer" };
static const struct ndv_fault no_receive = { NDV_RNR_RETRY_EXC_ERR, "the peer has no receive" };
static const struct ndv_fault bad_response = { NDV_BAD_RESP_ERR,
					       "a response does not match its request" };
static const struct ndv_fault bad_sink = { NDV_LOCAL_PROT_ERR,
					   "a local key does not allow the response to be stored" };

static const struct ndv_fault sink_not_yet = { NDV_SUCCESS, "a page is on its way" };

static u8 describe_request(const struct ndv_qp *qp, struct ndv_cqe *entry, const void *subject)
{
	const struct ndv_flight *flight = subject;

	return ndv_describe_send(entry, qp->requester.completed - 1, flight->opcode,
				 flight->length);
}

static void count_oldest(struct ndv_qp *qp, const struct ndv_flight *flight,
			 enum ndv_flow_kind kind)
{
	struct ndv_flow *flow = &qp->tally->flows[kind];

	qp->requester.completed++;
	flow->requests++;
	flow->bytes += flight->length;
}

static void report_success(struct ndv_qp *qp, const struct ndv_flight *flight)
{
	if (flight->signalled)
		ndv_qp_complete(qp, qp->send_cq, describe_request, flight, false);
}

static void complete_oldest(struct ndv_qp *qp, const struct ndv_flight *flight,
			    enum ndv_flow_kind kind)
{
	count_oldest(qp, flight, kind);
	if (ndv_is_inspected(qp))
		ndv_inspect_success(qp, qp->requester.completed - 1, flight);
	else
		report_success(qp, flight);
}

static void fail_oldest(struct ndv_qp *qp, enum ndv_syndrome syndrome)
{
	if (ndv_is_inspected(qp)) {
		ndv_inspect_release(qp, true);
		NDV_INSPECT(qp, failed, qp->qpn, qp->requester.completed);
	}
	ndv_qp_complete_error(qp, true, (u16)qp->requester.completed++, syndrome);
}

/* Leaves nothing in flight, and the next entry to be loaded afresh. */
static void skip_to_oldest(struct ndv_requester *req)
{
	req->started = req->completed;
	req->next = req->completed;
	req->offset = 0;
	req->loaded = false;
	req->fetches = 0;
	req->rnr_wait = false;
	req->has_delivered = false;
	req->has_fate = false;
	req->psn = req->sent_psn;
	req->unacked = req->sent_psn;
	req->end_psn = req->sent_psn;
}

void ndv_completer_finish_local(struct ndv_qp *qp)
{
	const struct ndv_wqe *wqe = &qp->requester.wqe;
	const struct ndv_flight done = { .opcode = wqe->opcode, .signalled = wqe->signalled };

	complete_oldest(qp, &done, NDV_FLOW_LOCAL);
	skip_to_oldest(&qp->requester);
}

/* Only RC shares its fate with the responder; the others keep receiving. */
ndv_cold void ndv_completer_fail(struct ndv_qp *qp, const struct ndv_fault *fault)
{
	char subject[NDV_PHRASE_SIZE];

	ndv_name_oldest_request(qp, subject);
	ndv_qp_record_failure(qp, NDV_COUNT_REQUESTER_ERRORS, subject, fault->reason);
	if (qp->state != NDV_QPS_ERR)
		ndv_qp_set_state(qp, qp->transport == NDV_QPT_RC ? NDV_QPS_ERR : NDV_QPS_SQE);
	fail_oldest(qp, fault->syndrome);
	skip_to_oldest(&qp->requester);
}

ndv_cold void ndv_completer_flush(struct ndv_qp *qp)
{
	struct ndv_requester *req = &qp->requester;

	ndv_requester_look(qp);
	while (req->completed != req->posted)
		fail_oldest(qp, NDV_WR_FLUSH_ERR);
	skip_to_oldest(req);
	if (qp->share.destination)
		ndv_congestion_settle(qp);
}

/* Makes the oldest unacknowledged PSN the next to be sent. */
static ndv_cold void go_back(struct ndv_qp *qp)
{
	struct ndv_requester *req = &qp->requester;
	const u32 first = ndv_flight_of(qp, req->completed)->psn;

	req->next = req->completed;
	req->offset = req->completed == req->started ? 0 : (req->unacked - first) << qp->mtu_shift;
	req->psn = req->unacked;
	req->loaded = false;
	req->short_link = NULL;
}

void ndv_completer_succeed(struct ndv_qp *qp, const struct ndv_flight *flight,
			   enum ndv_flow_kind kind)
{
	qp->requester.unacked = flight->end_psn;
	count_oldest(qp, flight, kind);
	report_success(qp, flight);
}

static bool oldest_is(struct ndv_qp *qp, enum ndv_wqe_opcode opcode)
{
	const struct ndv_requester *req = &qp->requester;

	return req->completed != req->started &&
	       ndv_flight_of(qp, req->completed)->opcode == opcode;
}

static ndv_apart void complete_registrations(struct ndv_qp *qp)
{
	struct ndv_requester *req = &qp->requester;

	do {
		/* A retry has come this far. */
		if (req->next == req->completed) {
			req->next++;
			req->loaded = false;
		}
		complete_oldest(qp, ndv_flight_of(qp, req->completed), NDV_FLOW_LOCAL);
	} while (oldest_is(qp, NDV_WQE_FAST_REG));
}

void ndv_completer_advance(struct ndv_qp *qp, u32 psn)
{
	struct ndv_requester *req = &qp->requester;
	const struct ndv_flight *flight = ndv_flight_of(qp, req->completed);

	req->unacked = psn;
	req->retries = 0;
	req->rnr_retries = 0;
	req->retrying = false;
	if (psn == flight->end_psn) {
		const enum ndv_flow_kind kind = ndv_own_flow(flight->frame_op);

		req->fetches -= ndv_op_fetches(flight->frame_op);
		qp->tally->flows[kind].further_packets += psn - flight->psn - 1;
		complete_oldest(qp, flight, kind);
		if (ndv_unlikely(oldest_is(qp, NDV_WQE_FAST_REG)))
			complete_registrations(qp);
	}
	/* A response to an earlier try can overtake a retry. */
	if (ndv_unlikely((s32)(psn - req->psn) > 0))
		go_back(qp);
}

bool ndv_completer_acknowledge(struct ndv_qp *qp, u32 psn)
{
	struct ndv_requester *req = &qp->requester;

	while (req->unacked != psn) {
		const struct ndv_flight *flight = ndv_flight_of(qp, req->completed);
		const u32 end = flight->end_psn;

		if (ndv_op_fetches(flight->frame_op))
			return false;
		ndv_completer_advance(qp, (s32)(psn - end) < 0 ? psn : end);
	}
	return true;
}

/* The link's acknowledgements do not queue behind data, so missing data is no sign of a loss. */
static void take_delivery(struct ndv_qp *qp, u32 psn)
{
	struct ndv_requester *req = &qp->requester;

	if (ndv_unlikely(!ndv_completer_acknowledge(qp, psn))) {
		req->delivered = psn;
		req->has_delivered = true;
	}
}

static ndv_apart void resume_delivery(struct ndv_qp *qp)
{
	struct ndv_requester *req = &qp->requester;

	req->has_delivered = false;
	if ((s32)(req->delivered - req->unacked) > 0)
		take_delivery(qp, req->delivered);
}

void ndv_completer_fetched(struct ndv_qp *qp, u32 psn)
{
	ndv_completer_advance(qp, psn);
	if (qp->requester.has_delivered)
		resume_delivery(qp);
}

static ndv_hot void take_receipt(struct ndv_qp *qp, u64 receipt)
{
	const struct ndv_requester *req = &qp->requester;
	const struct ndv_tap *tap = ndv_tap_of(qp);
	const u32 ahead = ((u32)receipt - req->unacked) & NDV_PSN_MASK;

	if (ndv_unlikely((receipt ^ req->receipt) > NDV_RECEIPT_PSN_MASK))
		return;
	if (ndv_unlikely(tap) && !ndv_tap_receipt(tap, qp, (u32)receipt & NDV_PSN_MASK))
		return;
	if (ahead < req->sent_psn - req->unacked)
		take_delivery(qp, req->unacked + ahead + 1);
	ndv_requester_resume(qp);
}

ndv_hot void ndv_link_acknowledged(struct ndv_device *device, u64 receipt)
{
	struct ndv_qp_slot *slot = ndv_own_qp_slot(device, (u32)(receipt >> NDV_RECEIPT_QPN_SHIFT));

	ndv_lock(&slot->lock);
	if (ndv_likely(slot->qp) && ndv_unlikely(!ndv_take_receipt_short(slot->qp, receipt)))
		take_receipt(slot->qp, receipt);
	ndv_unlock(&slot->lock);
}

ndv_apart void ndv_completer_set_timer(struct ndv_qp *qp, u64 delay)
{
	qp->requester.deadline = ndv_now(qp->device) + delay;
	ndv_qp_arm_timer(qp);
}

/*
 * Progress does not touch the timer, but is looked for when it fires. A loss is thus noticed after
 * one to two timeouts, where the specification allows up to four.
 */
ndv_apart void ndv_completer_start_timer(struct ndv_qp *qp)
{
	if (!qp->attr.timeout || qp->state == NDV_QPS_RESET)
		return;
	qp->requester.timed_psn = qp->requester.unacked;
	ndv_completer_set_timer(qp, TIMEOUT_UNIT_NS << ndv_max(qp->attr.timeout, MIN_TIMEOUT_CODE));
}

static void retry(struct ndv_qp *qp, enum ndv_setback setback)
{
	struct ndv_requester *req = &qp->requester;

	if (req->retries++ >= qp->attr.retry_cnt) {
		if (ndv_is_inspected(qp) && !req->completed)
			NDV_INSPECT(qp, unanswered, qp->qpn);
		ndv_completer_fail(qp, &no_response);
		return;
	}
	/* Nothing but the loss of a flush tells which CRC the peer wants of one. */
	if (oldest_is(qp, NDV_WQE_FLUSH))
		req->flushes_as_rxe = !req->flushes_as_rxe;
	req->retrying = true;
	ndv_congestion_setback(qp, setback);
	go_back(qp);
}

static bool is_merely_late(struct ndv_qp *qp)
{
	const struct ndv_requester *req = &qp->requester;
	struct ndv_link *link = qp->transport == NDV_QPT_UD ? NULL : ndv_qp_link(qp);

	if (req->unacked != req->timed_psn || req->link_full)
		return true;
	/* It waits for a turn in which to send again. */
	if (qp->share.destination && req->psn == req->unacked)
		return true;
	return ndv_link_is_lossless(link) &&
	       link->ops->in_transit(link, qp->qpn, qp->attr.dest_qpn);
}

void ndv_completer_check_timer(struct ndv_qp *qp)
{
	struct ndv_requester *req = &qp->requester;

	if (!req->deadline || ndv_now(qp->device) < req->deadline)
		return;
	if (req->busy) {
		ndv_completer_set_timer(qp, BUSY_DELAY_NS);
		return;
	}
	req->deadline = 0;
	/* The long way sets the timer again. */
	req->short_link = NULL;
	if (req->rnr_wait) {
		req->rnr_wait = false;
	} else if (req->unacked != req->sent_psn && !is_merely_late(qp)) {
		ndv_note(qp->device, NDV_COUNT_ACK_TIMEOUTS, qp->qpn, "a response is overdue");
		retry(qp, NDV_SETBACK_TIMEOUT);
	}
}

/* From 10 microseconds, the delay doubles with every second code. Code 0 comes after 31. */
u64 ndv_rnr_delay(u32 code)
{
	const u64 unit = 10ULL * NS_PER_US;

	if (code == 1)
		return unit;
	if (!code)
		code = SYNDROME_VALUE_MASK + 1;
	return (code % 2 ? 3 * unit : 2 * unit) << (code / 2 - 1);
}

static void wait_and_repeat(struct ndv_qp *qp, u64 delay)
{
	qp->requester.retries = 0;
	qp->requester.rnr_wait = true;
	ndv_congestion_setback(qp, NDV_SETBACK_RNR);
	go_back(qp);
	ndv_completer_set_timer(qp, delay);
}

static void wait_for_pages(struct ndv_qp *qp, u64 delay)
{
	if (!qp->requester.rnr_wait)
		wait_and_repeat(qp, delay);
}

static void wait_for_receive(struct ndv_qp *qp, u32 timer_code)
{
	struct ndv_requester *req = &qp->requester;

	if (req->rnr_wait)
		return;
	if (qp->attr.rnr_retry != RNR_RETRY_FOREVER && req->rnr_retries++ >= qp->attr.rnr_retry) {
		ndv_completer_fail(qp, &no_receive);
		return;
	}
	wait_and_repeat(qp, ndv_rnr_delay(timer_code));
}

static ndv_cold void note_loss(struct ndv_qp *qp)
{
	if (!qp->requester.retrying && !qp->requester.rnr_wait)
		retry(qp, NDV_SETBACK_GAP);
}

static ndv_cold void take_nak(struct ndv_qp *qp, const struct ndv_frame_header *nak)
{
	static const struct ndv_fault faults[] = {
		{ NDV_REMOTE_INVAL_REQ_ERR, "the peer finds the request invalid" },
		{ NDV_REMOTE_ACCESS_ERR, "the peer refuses the access" },
		{ NDV_REMOTE_OP_ERR, "the peer could not carry out the request" },
	};
	const u32 length = ndv_flight_of(qp, qp->requester.completed)->length;
	const u8 syndrome = nak->syndrome;

	if (syndrome == NDV_NAK_INVALID_REQUEST && nak->mtu_shift &&
	    length > ndv_min(ndv_mtu(qp), 1U << nak->mtu_shift))
		ndv_qp_explain_mtu(qp, nak);
	if ((syndrome & ~SYNDROME_VALUE_MASK) == NDV_NAK_RNR)
		wait_for_receive(qp, syndrome & SYNDROME_VALUE_MASK);
	else if ((syndrome & ~SYNDROME_VALUE_MASK) == NDV_NAK_PAGING && !qp->link->lossy)
		wait_for_pages(qp, ndv_rnr_delay(syndrome & SYNDROME_VALUE_MASK));
	else if (syndrome == NDV_NAK_SEQUENCE)
		note_loss(qp);
	else if (syndrome >= NDV_NAK_INVALID_REQUEST && syndrome <= NDV_NAK_OPERATION)
		ndv_completer_fail(qp, &faults[syndrome - NDV_NAK_INVALID_REQUEST]);
	else
		ndv_note(qp->device, NDV_COUNT_DROPPED_FRAMES, qp->qpn, "a NAK's code is reserved");
}

static bool fill_sink(struct ndv_qp *qp, struct ndv_sg_list list, u32 offset,
		      struct ndv_source from, u32 length)
{
	if (ndv_is_inspected(qp))
		return ndv_inspect_scatter(qp, ndv_by_oldest_request(qp), list, offset, from,
					   length);
	return ndv_sg_scatter(qp->pd, list, offset, from, length);
}

/* Whether the sink could not be filled only because its pages have yet to come. */
static ndv_cold bool awaits_sink(struct ndv_qp *qp, const struct ndv_wqe *wqe, u32 offset,
				 u32 length)
{
	struct ndv_page_request request = { .need = NDV_NEED_SINK,
					    .ahead = ndv_sg_rest(wqe->list, offset + length) };

	if (ndv_serve_list(qp, qp->pd, wqe->list, offset, length, &request) == NDV_PAGES_FAILED)
		return false;
	wait_for_pages(qp, ndv_paging_delay(request.waited));
	/* The rest of the response is still on its way, and is no sign of a loss. */
	qp->requester.retrying = true;
	return true;
}

/* A bad key anywhere in the list keeps all of the data out. @data is NULL if it had no sink. */
static const struct ndv_fault *store(struct ndv_qp *qp, u32 offset, const struct ndv_payload *data,
				     u32 length)
{
	const struct ndv_flight *flight = ndv_flight_of(qp, qp->requester.completed);
	const struct ndv_source source = { data, 0 };
	struct ndv_wqe wqe;
	const struct ndv_fault *fault = ndv_wqe_load(qp, qp->requester.completed, &wqe);

	if (fault)
		return fault;
	if (wqe.opcode != flight->opcode || wqe.length != flight->length)
		return &bad_sink;
	if (data && (offset || length == wqe.length ||
		     ndv_sg_allows(qp->pd, wqe.list, wqe.length, NDV_ACCESS_LOCAL_WRITE))) {
		if (fill_sink(qp, wqe.list, offset, source, length))
			return NULL;
		if (awaits_sink(qp, &wqe, offset, length))
			return &sink_not_yet;
	}
	ndv_qp_explain_list(qp, qp->pd, wqe.list, NDV_ACCESS_LOCAL_WRITE);
	return &bad_sink;
}

static const struct ndv_fault *store_read(struct ndv_qp *qp, const struct ndv_frame *response)
{
	const struct ndv_requester *req = &qp->requester;
	const struct ndv_flight *flight = ndv_flight_of(qp, req->completed);
	const u32 offset = (req->unacked - flight->psn) << qp->mtu_shift;
	const u32 length = response->header.length;
	const u32 left = flight->length - offset;

	if (ndv_op_gets_no_data(flight->frame_op))
		return length ? &bad_response : NULL;
	if (flight->frame_op != NDV_FRAME_READ)
		return &bad_response;
	if (ndv_first_packet(&response->header) != ndv_min(left, ndv_mtu(qp))) {
		ndv_qp_explain_mtu(qp, &response->header);
		return &bad_response;
	}
	if (length > left || (length != left && !ndv_is_whole_mtus(qp, length)) ||
	    ndv_psn_count(qp, length) > req->sent_psn - req->unacked)
		return &bad_response;
	if (qp->link == &qp->device->loopback)
		return req->lacks_sink ? store(qp, offset, NULL, length) : NULL;
	return store(qp, offset, &response->payload, length);
}

static const struct ndv_fault *store_original(struct ndv_qp *qp, const struct ndv_frame *response)
{
	struct ndv_span span = ndv_span_of(&response->header.operand, sizeof(u64));
	const struct ndv_payload original = { &span, 1 };

	if (!ndv_op_is_atomic(ndv_flight_of(qp, qp->requester.completed)->frame_op) ||
	    response->header.length)
		return &bad_response;
	return store(qp, 0, &original, sizeof(u64));
}

static ndv_apart void take_data(struct ndv_qp *qp, const struct ndv_frame *response)
{
	const struct ndv_fault *fault = response->header.op == NDV_FRAME_READ_DATA ?
						store_read(qp, response) :
						store_original(qp, response);

	if (ndv_unlikely(fault == &sink_not_yet))
		return;
	if (fault)
		ndv_completer_fail(qp, fault);
	else
		ndv_completer_fetched(qp, qp->requester.unacked +
						  ndv_psn_count(qp, response->header.length));
}

ndv_hot void ndv_completer_take_response(struct ndv_qp *qp, const struct ndv_frame *response)
{
	const struct ndv_frame_header *header = &response->header;
	const struct ndv_requester *req = &qp->requester;
	const u32 ahead = (header->psn - req->unacked) & NDV_PSN_MASK;
	const bool is_ack = header->op == NDV_FRAME_ACK && header->syndrome <= NDV_ACK;

	/* A repeated response, or one to nothing that was sent. */
	if (ahead >= req->sent_psn - req->unacked)
		return;
	/* Any response acknowledges what precedes it; passing over missing data shows a loss. */
	if (!ndv_completer_acknowledge(qp, req->unacked + ahead + is_ack))
		note_loss(qp);
	else if (header->op != NDV_FRAME_ACK)
		take_data(qp, response);
	else if (!is_ack)
		take_nak(qp, header);
}

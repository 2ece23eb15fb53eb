// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/transport/execute.h"

#include "engine/roce/grh.h"
#include "engine/objects/keys.h"
#include "engine/transport/inspection.h"
#include "engine/transport/paging.h"

/* Also where the pages are there by now, or were the sender's. */
static enum ndv_outcome not_yet(struct ndv_execution *execution,
				const struct ndv_page_request *request)
{
	execution->waited = request->waited;
	return ndv_refuse_with(execution, NDV_NOT_YET,
			       "a page of an on-demand region is on its way");
}

/* 9.7.5.2.8: a request that needs a receive and finds none is not an error, but comes again. */
static enum ndv_outcome hold_recv(struct ndv_execution *execution)
{
	const enum ndv_take_result result = ndv_responder_hold_recv(execution->qp);

	if (result == NDV_NONE_POSTED)
		return ndv_refuse_with(execution, NDV_NOT_READY, "no receive is posted");
	if (result == NDV_QUEUE_CORRUPT)
		return ndv_refuse_with(execution, NDV_RECV_CORRUPT, "its receive queue is corrupt");
	return NDV_DONE;
}

/* 9.7.4.1.7: a fault of the receive itself is the responder's own. */
static enum ndv_outcome bad_recv_key(struct ndv_execution *execution)
{
	return ndv_refuse_with(execution, NDV_RECV_FORBIDDEN,
			       "a key of the receive forbids the write");
}

/* 9.7.4.1.6: takes a receive, which must hold the message as far as @end. */
static enum ndv_outcome fit_recv(struct ndv_execution *execution, u64 end, bool check_keys)
{
	const struct ndv_qp *qp = execution->qp;
	enum ndv_outcome outcome = hold_recv(execution);

	if (outcome != NDV_DONE)
		return outcome;
	if (end > qp->responder.recv_length || end > NDV_MAX_MESSAGE)
		return ndv_refuse_with(execution, NDV_RECV_TOO_SHORT,
				       "the message exceeds the receive");
	if (check_keys && !ndv_sg_allows(ndv_recv_pd(qp), ndv_recv_list(&qp->responder.recv),
					 (u32)end, NDV_ACCESS_LOCAL_WRITE))
		return bad_recv_key(execution);
	return NDV_DONE;
}

static ndv_cold enum ndv_outcome recv_is_unfilled(struct ndv_execution *execution, u32 length)
{
	const struct ndv_qp *qp = execution->qp;
	const struct ndv_responder *resp = &qp->responder;
	const struct ndv_sg_list list = ndv_recv_list(&resp->recv);
	struct ndv_page_request request = { .need = NDV_NEED_PEER_WRITE };

	if (!(execution->request->header.flags & NDV_FRAME_LAST))
		request.ahead = ndv_sg_rest(list, resp->offset + length);
	if (ndv_serve_list(qp, ndv_recv_pd(qp), list, resp->offset, length, &request) ==
	    NDV_PAGES_FAILED)
		return bad_recv_key(execution);
	return not_yet(execution, &request);
}

static enum ndv_outcome scatter(struct ndv_execution *execution, struct ndv_source from, u32 length)
{
	struct ndv_qp *qp = execution->qp;
	struct ndv_responder *resp = &qp->responder;
	const struct ndv_sg_list list = ndv_recv_list(&resp->recv);

	if (ndv_is_inspected(qp) ?
		    !ndv_inspect_scatter(qp, ndv_by_receive(qp), list, resp->offset, from, length) :
		    !ndv_sg_scatter(ndv_recv_pd(qp), list, resp->offset, from, length))
		return recv_is_unfilled(execution, length);
	resp->offset += length;
	return NDV_DONE;
}

static enum ndv_outcome scatter_grh(struct ndv_execution *execution)
{
	union ndv_grh grh;
	struct ndv_span span;
	const struct ndv_payload header = { &span, 1 };

	ndv_grh_build(execution->request, &grh);
	span = ndv_span_of(&grh, sizeof(grh));
	return scatter(execution, (struct ndv_source){ &header, 0 }, sizeof(grh));
}

static ndv_apart enum ndv_outcome execute_datagram(struct ndv_execution *execution)
{
	const struct ndv_frame *request = execution->request;
	const u32 grh_size = sizeof(union ndv_grh);
	enum ndv_outcome outcome = fit_recv(execution, grh_size + request->header.length, true);

	if (outcome != NDV_DONE)
		return outcome;
	if (request->path->lacks_grh)
		execution->qp->responder.offset += grh_size;
	else
		outcome = scatter_grh(execution);
	if (outcome != NDV_DONE)
		return outcome;
	return scatter(execution, execution->source, request->header.length);
}

/* 9.4.1.1: a key is invalidated only by a send that lands. */
static enum ndv_outcome execute_send(struct ndv_execution *execution)
{
	const struct ndv_frame_header *header = execution->header;
	const bool invalidates = header->flags & NDV_FRAME_INVALIDATE;
	const u64 end = (u64)execution->qp->responder.offset + header->length;
	const enum ndv_outcome outcome = fit_recv(execution, end, invalidates);

	if (outcome != NDV_DONE)
		return outcome;
	if (invalidates) {
		execution->reason = ndv_key_invalidate(execution->qp, header->imm, true);
		if (execution->reason)
			return NDV_CANNOT_INVALIDATE;
	}
	return scatter(execution, execution->source, header->length);
}

/* One access through a remote key, which may yet go wrong once the key has allowed it. */
struct access {
	struct ndv_execution *execution;
	enum ndv_outcome outcome;
	u64 original;
	void *word;
};

/* For an access that has not got through. @span is the responder's side of it. */
static ndv_cold void miss(struct access *access, struct ndv_span *span, enum ndv_page_need need,
			  u32 ahead)
{
	struct ndv_execution *execution = access->execution;
	struct ndv_page_request request = { .need = need, .ahead = ahead };
	const struct ndv_payload own = { span, 1 };

	if (ndv_serve_payload(execution->qp, &own, &request) == NDV_PAGES_FAILED)
		access->outcome = ndv_refuse_with(execution, NDV_FORBIDDEN,
						  "the on-demand region has no such page");
	else
		access->outcome = not_yet(execution, &request);
}

/* 9.7.4.1.4: the QP must allow the operation. 9.7.4.1.5: so must the key, for the whole range. */
static enum ndv_outcome access_remote(struct access *access, const struct ndv_remote *remote,
				      ndv_access_fn function)
{
	struct ndv_execution *execution = access->execution;

	if (!(execution->qp->attr.access & remote->access))
		return ndv_refuse_with(execution, NDV_INVALID,
				       "the QP's access flags forbid the operation");
	if (!ndv_access_remote(execution->qp, remote, function, access))
		access->outcome = ndv_refuse_with(execution, NDV_FORBIDDEN,
						  "the remote key does not allow the access");
	if (ndv_unlikely(access->outcome == NDV_FORBIDDEN))
		execution->forbidden = *remote;
	return access->outcome;
}

static void write_into(struct ndv_span *span, void *argument)
{
	const struct ndv_execution *execution = ((struct access *)argument)->execution;
	const struct ndv_payload sink = { span, 1 };
	const struct ndv_qp *qp = execution->qp;
	const u32 ahead = span->length - execution->header->length;

	span->length = execution->header->length;
	if (ndv_is_inspected(qp) ? !NDV_INSPECT(qp, place, ndv_by_peer(qp, qp->responder.key),
						&sink, execution->source) :
				   !ndv_payload_copy(&sink, execution->source, span->length))
		miss(argument, span, NDV_NEED_PEER_WRITE, ahead);
}

static void only_check(struct ndv_span *span, void *argument)
{
	(void)span;
	(void)argument;
}

/* Each frame is checked to the end of the message, so a bad range is refused at its start. */
static enum ndv_outcome execute_write(struct ndv_execution *execution)
{
	const struct ndv_frame_header *header = execution->header;
	struct ndv_responder *resp = &execution->qp->responder;
	const u32 length = header->length;
	struct access access = { execution, NDV_DONE, 0, NULL };
	enum ndv_outcome outcome = NDV_DONE;
	struct ndv_remote remote;

	if (header->flags & NDV_FRAME_FIRST) {
		resp->key = header->key;
		resp->address = header->address;
		resp->total = header->total;
	}
	remote = (struct ndv_remote){ resp->key, NDV_ACCESS_REMOTE_WRITE,
				      resp->address + resp->offset, resp->total - resp->offset };
	/* 9.7.4.1.6: the packets carry just what the first has announced. */
	if (resp->total > NDV_MAX_MESSAGE || length > remote.length ||
	    (length == remote.length) != !!(header->flags & NDV_FRAME_LAST))
		return ndv_refuse_with(execution, NDV_INVALID,
				       "a write's frames do not add up to its length");
	if (header->flags & NDV_FRAME_IMM) {
		outcome = access_remote(&access, &remote, only_check);
		if (outcome == NDV_DONE)
			outcome = hold_recv(execution);
	}
	if (outcome == NDV_DONE)
		outcome = access_remote(&access, &remote, write_into);
	if (outcome == NDV_DONE)
		resp->offset += length;
	return outcome;
}

/* 9.7.4.1.4: a read or atomic needs one of the responder's resources. */
static enum ndv_outcome check_resources(struct ndv_execution *execution)
{
	struct ndv_qp *qp = execution->qp;

	if ((ndv_is_inspected(qp) && !ndv_inspect_fetch(qp, execution->header->psn)) ||
	    !qp->attr.max_dest_rd_atomic || !ndv_responses_have_room(qp))
		return ndv_refuse_with(execution, NDV_INVALID,
				       "too many reads and atomics are outstanding");
	return NDV_DONE;
}

static void read_from(struct ndv_span *span, void *argument)
{
	const struct ndv_execution *execution = ((struct access *)argument)->execution;
	const struct ndv_frame *request = execution->request;
	const struct ndv_payload source = { span, 1 };
	const struct ndv_qp *qp = execution->qp;
	const struct ndv_source from = { &source, 0 };
	bool copied;

	if (ndv_is_inspected(qp)) {
		const struct ndv_accessor by = { NDV_BY_LOOPBACK_READ, 0, request->header.src_qpn };

		NDV_INSPECT(qp, exposing, ndv_by_peer(qp, request->header.key), span);
		copied = NDV_INSPECT(qp, place, by, &request->payload, from);
	} else {
		copied = ndv_payload_copy(&request->payload, from, request->header.length);
	}
	if (!copied)
		miss(argument, span, NDV_NEED_PEER_READ,
		     request->header.total - request->header.length);
}

/* By loopback the data goes straight to the sink, unless the requester would refuse its packets. */
static bool fills_sink(const struct ndv_execution *execution)
{
	const struct ndv_frame_header *read = execution->header;
	const struct ndv_qp *qp = execution->qp;

	return qp->link == &qp->device->loopback && execution->request->payload.count &&
	       ndv_first_packet(read) == ndv_min(read->length, ndv_mtu(qp));
}

enum ndv_outcome ndv_execute_read(struct ndv_execution *execution)
{
	const struct ndv_frame_header *header = execution->header;
	struct ndv_qp *qp = execution->qp;
	const struct ndv_remote remote = { header->key, NDV_ACCESS_REMOTE_READ, header->address,
					   header->length };
	const struct ndv_pending_response pending = {
		.op = NDV_FRAME_READ_DATA,
		.flags = NDV_FRAME_FIRST,
		.psn = header->psn & NDV_PSN_MASK,
		.key = header->key,
		.length = header->length,
		.address = header->address,
	};
	struct access access = { execution, NDV_DONE, 0, NULL };
	enum ndv_outcome outcome = check_resources(execution);

	if (outcome == NDV_DONE)
		outcome = access_remote(&access, &remote,
					fills_sink(execution) ? read_from : only_check);
	if (outcome == NDV_DONE)
		ndv_responses_add(qp, &pending);
	return outcome;
}

u32 ndv_readable_parts(const struct ndv_execution *execution)
{
	const struct ndv_frame_header *header = execution->header;
	struct ndv_remote remote = { header->key, NDV_ACCESS_REMOTE_READ, header->address, 0 };

	do {
		remote.length += NDV_READ_PART;
	} while (remote.length < header->length &&
		 ndv_access_remote(execution->qp, &remote, only_check, NULL));
	return remote.length - NDV_READ_PART;
}

/* The CPU's own atomics, so the result holds against every QP and every process. */
static void apply_atomic(void *argument)
{
	struct access *access = argument;
	const struct ndv_frame_header *header = access->execution->header;
	u64 *word = access->word;

	if (header->op == NDV_FRAME_COMPARE_SWAP)
		access->original = ndv_compare_exchange(word, header->compare, header->operand);
	else if (header->op == NDV_FRAME_FETCH_ADD)
		access->original = ndv_fetch_add64(word, header->operand);
	else
		/* NOLINTNEXTLINE(bugprone-branch-clone): inside the kernel's macro */
		access->original = ndv_exchange(word, header->operand);
}

/* 9.4.5: the word of an atomic is naturally aligned. */
static enum ndv_outcome misaligned(struct ndv_execution *execution)
{
	return ndv_refuse_with(execution, NDV_INVALID, "the atomic is not aligned to eight bytes");
}

/* A zero-based key can name an aligned address that is not one in memory. */
static bool word_is_aligned(struct access *access)
{
	if ((uintptr_t)access->word % sizeof(u64))
		access->outcome = misaligned(access->execution);
	return access->outcome == NDV_DONE;
}

/* The page is asked for first, so that the access itself fails only if it goes meanwhile. */
static void atomic_on_demand(struct ndv_span *span, struct access *access)
{
	struct ndv_page_request request = { .need = NDV_NEED_PEER_WRITE };
	const struct ndv_payload own = { span, 1 };
	struct ndv_hold hold = { 0 };
	bool reached = false;

	if (ndv_serve_payload(access->execution->qp, &own, &request) == NDV_PAGES_SERVED) {
		access->word = ndv_memory_hold(span->memory, span->offset, true, &hold);
		reached = access->word &&
			  (!word_is_aligned(access) || ndv_try_access(apply_atomic, access));
		ndv_memory_let_go(&hold);
	}
	if (!reached)
		miss(access, span, NDV_NEED_PEER_WRITE, 0);
}

static void atomic_on(struct ndv_span *span, void *argument)
{
	struct access *access = argument;
	const struct ndv_qp *qp = access->execution->qp;

	if (ndv_is_inspected(qp))
		NDV_INSPECT(qp, updating, ndv_by_peer(qp, access->execution->header->key), span);
	if (ndv_span_is_on_demand(span)) {
		atomic_on_demand(span, access);
		return;
	}
	access->word = ndv_memory_map(span->memory, span->offset);
	if (word_is_aligned(access))
		apply_atomic(access);
	ndv_memory_unmap(access->word);
}

void ndv_respond_without_data(struct ndv_qp *qp, u32 psn)
{
	const struct ndv_pending_response pending = {
		.op = NDV_FRAME_READ_DATA,
		.flags = NDV_FRAME_FIRST,
		.psn = psn & NDV_PSN_MASK,
	};

	ndv_responses_add(qp, &pending);
}

void ndv_respond_to_atomic(struct ndv_qp *qp, u32 psn, u64 original)
{
	const struct ndv_pending_response pending = {
		.op = NDV_FRAME_ATOMIC_DATA,
		.flags = NDV_FRAME_FIRST,
		.psn = psn,
		.original = original,
	};

	ndv_responses_add(qp, &pending);
}

static ndv_apart enum ndv_outcome execute_atomic(struct ndv_execution *execution)
{
	const struct ndv_frame_header *header = execution->header;
	const struct ndv_remote remote = { header->key, NDV_ACCESS_REMOTE_ATOMIC, header->address,
					   sizeof(u64) };
	struct ndv_atomic_results *results = &execution->qp->responder.results;
	const u32 psn = header->psn & NDV_PSN_MASK;
	struct access access = { execution, NDV_DONE, 0, NULL };
	enum ndv_outcome outcome =
		header->address % sizeof(u64) ? misaligned(execution) : check_resources(execution);

	if (outcome == NDV_DONE)
		outcome = access_remote(&access, &remote, atomic_on);
	if (outcome != NDV_DONE)
		return outcome;
	results->originals[results->next] = access.original;
	results->psns[results->next] = psn;
	results->next = (results->next + 1) % NDV_MAX_RD_ATOMIC;
	results->count += results->count < NDV_MAX_RD_ATOMIC;
	ndv_respond_to_atomic(execution->qp, psn, access.original);
	return NDV_DONE;
}

/* Annex A19: it needs the right to write, and is eight aligned bytes that appear at once. */
static enum ndv_outcome execute_atomic_write(struct ndv_execution *execution)
{
	const struct ndv_frame_header *header = execution->header;
	const struct ndv_remote remote = { header->key, NDV_ACCESS_REMOTE_WRITE, header->address,
					   sizeof(u64) };
	struct access access = { execution, NDV_DONE, 0, NULL };

	if (header->total != sizeof(u64))
		return ndv_refuse_with(execution, NDV_INVALID,
				       "an atomic write is not of eight bytes");
	return header->address % sizeof(u64) ? misaligned(execution) :
					       access_remote(&access, &remote, atomic_on);
}

static ndv_apart enum ndv_outcome execute_without_data(struct ndv_execution *execution)
{
	enum ndv_outcome outcome = check_resources(execution);

	if (outcome == NDV_DONE)
		outcome = execution->header->op == NDV_FRAME_FLUSH ?
				  ndv_execute_flush(execution) :
				  execute_atomic_write(execution);
	if (outcome == NDV_DONE)
		ndv_respond_without_data(execution->qp, execution->header->psn);
	return outcome;
}

enum ndv_outcome ndv_execute(struct ndv_execution *execution)
{
	switch (execution->header->op) {
	case NDV_FRAME_SEND:
		return execution->qp->transport == NDV_QPT_UD ? execute_datagram(execution) :
								execute_send(execution);
	case NDV_FRAME_WRITE:
		return execute_write(execution);
	case NDV_FRAME_READ:
		return ndv_execute_read(execution);
	case NDV_FRAME_ATOMIC_WRITE:
	case NDV_FRAME_FLUSH:
		return execute_without_data(execution);
	default:
		return execute_atomic(execution);
	}
}

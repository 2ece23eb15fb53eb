// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/transport/execute.h"

#include "engine/roce/grh.h"
#include "engine/objects/keys.h"
#include "engine/transport/inspection.h"

static enum ndv_outcome refuse(struct ndv_execution *execution, enum ndv_outcome outcome,
			       const char *reason)
{
	execution->reason = reason;
	return outcome;
}

/* 9.7.5.2.8: a request that needs a receive and finds none is not an error, but comes again. */
static enum ndv_outcome hold_recv(struct ndv_execution *execution)
{
	const enum ndv_take_result result = ndv_responder_hold_recv(execution->qp);

	if (result == NDV_NONE_POSTED)
		return refuse(execution, NDV_NOT_READY, "no receive is posted");
	if (result == NDV_QUEUE_CORRUPT)
		return refuse(execution, NDV_RECV_CORRUPT, "its receive queue is corrupt");
	return NDV_DONE;
}

/* 9.7.4.1.7: a fault of the receive itself is the responder's own. */
static enum ndv_outcome bad_recv_key(struct ndv_execution *execution)
{
	return refuse(execution, NDV_RECV_FORBIDDEN, "a key of the receive forbids the write");
}

/* 9.7.4.1.6: takes a receive, which must hold the message as far as @end. */
static enum ndv_outcome fit_recv(struct ndv_execution *execution, u64 end, bool check_keys)
{
	const struct ndv_qp *qp = execution->qp;
	enum ndv_outcome outcome = hold_recv(execution);

	if (outcome != NDV_DONE)
		return outcome;
	if (end > qp->responder.recv_length || end > NDV_MAX_MESSAGE)
		return refuse(execution, NDV_RECV_TOO_SHORT, "the message exceeds the receive");
	if (check_keys && !ndv_sg_allows(ndv_recv_pd(qp), ndv_recv_list(&qp->responder.recv),
					 (u32)end, NDV_ACCESS_LOCAL_WRITE))
		return bad_recv_key(execution);
	return NDV_DONE;
}

static enum ndv_outcome scatter(struct ndv_execution *execution, struct ndv_source from, u32 length)
{
	struct ndv_qp *qp = execution->qp;
	struct ndv_responder *resp = &qp->responder;
	const struct ndv_sg_list list = ndv_recv_list(&resp->recv);

	if (ndv_is_inspected(qp) ?
		    !ndv_inspect_scatter(qp, ndv_by_receive(qp), list, resp->offset, from, length) :
		    !ndv_sg_scatter(ndv_recv_pd(qp), list, resp->offset, from, length))
		return bad_recv_key(execution);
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
};

/* 9.7.4.1.4: the QP must allow the operation. 9.7.4.1.5: so must the key, for the whole range. */
static enum ndv_outcome access_remote(struct access *access, const struct ndv_remote *remote,
				      ndv_access_fn function)
{
	struct ndv_execution *execution = access->execution;

	if (!(execution->qp->attr.access & remote->access))
		return refuse(execution, NDV_INVALID, "the QP's access flags forbid the operation");
	if (ndv_access_remote(execution->qp, remote, function, access))
		return access->outcome;
	execution->forbidden = *remote;
	return refuse(execution, NDV_FORBIDDEN, "the remote key does not allow the access");
}

static void write_into(struct ndv_span *span, void *argument)
{
	const struct ndv_execution *execution = ((struct access *)argument)->execution;
	const struct ndv_payload sink = { span, 1 };
	const struct ndv_qp *qp = execution->qp;

	span->length = execution->header->length;
	if (ndv_is_inspected(qp))
		NDV_INSPECT(qp, place, ndv_by_peer(qp, qp->responder.key), &sink,
			    execution->source);
	else
		ndv_payload_copy(&sink, execution->source, span->length);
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
	struct access access = { execution, NDV_DONE, 0 };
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
		return refuse(execution, NDV_INVALID,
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
		return refuse(execution, NDV_INVALID, "too many reads and atomics are outstanding");
	return NDV_DONE;
}

static void read_from(struct ndv_span *span, void *argument)
{
	const struct ndv_execution *execution = ((struct access *)argument)->execution;
	const struct ndv_frame *request = execution->request;
	const struct ndv_payload source = { span, 1 };
	const struct ndv_qp *qp = execution->qp;
	const struct ndv_source from = { &source, 0 };

	if (ndv_is_inspected(qp)) {
		const struct ndv_accessor by = { NDV_BY_LOOPBACK_READ, 0, request->header.src_qpn };

		NDV_INSPECT(qp, exposing, ndv_by_peer(qp, request->header.key), span);
		NDV_INSPECT(qp, place, by, &request->payload, from);
	} else {
		ndv_payload_copy(&request->payload, from, request->header.length);
	}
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
	struct access access = { execution, NDV_DONE, 0 };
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
u64 ndv_apply_atomic(const struct ndv_frame_header *header, u64 *word)
{
	if (header->op == NDV_FRAME_COMPARE_SWAP)
		return ndv_compare_exchange(word, header->compare, header->operand);
	return ndv_fetch_add64(word, header->operand);
}

/* 9.4.5: the word of an atomic is naturally aligned. */
static enum ndv_outcome misaligned(struct ndv_execution *execution)
{
	return refuse(execution, NDV_INVALID, "the atomic is not aligned to eight bytes");
}

static void atomic_on(struct ndv_span *span, void *argument)
{
	struct access *access = argument;
	const struct ndv_frame_header *header = access->execution->header;
	const struct ndv_qp *qp = access->execution->qp;
	void *word = ndv_memory_map(span->memory, span->offset);

	/* A zero-based key can name an aligned address that is not one in memory. */
	if ((uintptr_t)word % sizeof(u64))
		access->outcome = misaligned(access->execution);
	else if (ndv_is_inspected(qp))
		access->original =
			NDV_INSPECT(qp, apply_atomic, ndv_by_peer(qp, header->key), header, word);
	else
		access->original = ndv_apply_atomic(header, word);
	ndv_memory_unmap(word);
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
	struct access access = { execution, NDV_DONE, 0 };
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
	default:
		return execute_atomic(execution);
	}
}

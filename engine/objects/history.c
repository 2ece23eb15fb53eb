// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/objects/keys.h"
#include "engine/transport/inspection.h"

void ndv_qp_forget_failure(struct ndv_qp *qp)
{
	qp->history.failure = NULL;
	qp->history.peer_mtu = 0;
	qp->history.key_fault.problem = NDV_KEY_NO_PROBLEM;
}

static enum ndv_key_problem find_problem(const struct ndv_key *key, const struct ndv_pd *pd,
					 u64 address, struct ndv_key_fault *fault)
{
	const u64 offset = address - key->iova;

	if (key->value != fault->key)
		return NDV_KEY_UNKNOWN;
	/* Nobody learns that a guess has hit the key of another context. */
	if (key->pd != pd)
		return key->pd->context == pd->context ? NDV_KEY_OTHER_PD : NDV_KEY_UNKNOWN;
	if ((key->access & fault->access) != fault->access)
		return NDV_KEY_LACKS_RIGHT;
	if (address < key->iova) {
		fault->distance = key->iova - address;
		return NDV_KEY_BEFORE_START;
	}
	if (offset > key->length || fault->length > key->length - offset) {
		fault->distance = offset - key->length + fault->length;
		return NDV_KEY_PAST_END;
	}
	return NDV_KEY_NO_PROBLEM;
}

static enum ndv_key_problem examine_region(const struct ndv_mr *mr, const struct ndv_pd *pd,
					   u64 address, struct ndv_key_fault *fault)
{
	const enum ndv_key_problem problem = find_problem(&mr->key, pd, address, fault);

	if (!problem && ndv_memory_is_revoked(&mr->memory, address - mr->key.iova, fault->length,
					      fault->access & NDV_ACCESS_WRITES))
		return NDV_KEY_REVOKED;
	return problem;
}

static enum ndv_key_problem examine_window(const struct ndv_qp *qp, struct ndv_mw *mw, u64 address,
					   struct ndv_key_fault *fault)
{
	enum ndv_key_problem problem = NDV_KEY_UNBOUND;

	/* A window has no local key, and another context's is not given away. */
	if (!(fault->access & NDV_ACCESS_REMOTE) || mw->key.pd->context != qp->pd->context)
		return NDV_KEY_UNKNOWN;
	fault->is_window = true;
	ndv_lock(&mw->lock);
	if (ndv_mw_is_bound_for(mw, qp->serial))
		problem = find_problem(&mw->key, qp->pd, address, fault);
	if (!problem &&
	    ndv_memory_is_revoked(&mw->mr->memory, mw->offset + (address - mw->key.iova),
				  fault->length, fault->access & NDV_ACCESS_WRITES))
		problem = NDV_KEY_REVOKED;
	ndv_unlock(&mw->lock);
	return problem;
}

static enum ndv_key_problem examine_fast_region(struct ndv_fast_mr *mr, const struct ndv_pd *pd,
						u64 address, struct ndv_key_fault *fault)
{
	enum ndv_key_problem problem;

	ndv_lock(&mr->lock);
	problem = find_problem(&mr->key, pd, address, fault);
	if (!mr->valid && problem != NDV_KEY_UNKNOWN)
		problem = NDV_KEY_INVALIDATED;
	ndv_unlock(&mr->lock);
	return problem;
}

void ndv_qp_explain_key(struct ndv_qp *qp, const struct ndv_pd *pd, u32 key, u32 access,
			u64 address, u32 length)
{
	struct ndv_key_fault *fault = &qp->history.key_fault;
	struct ndv_table *keys = &qp->device->keys;
	struct ndv_key *found;

	if (qp->history.failure || qp->state == NDV_QPS_ERR)
		return;
	*fault = (struct ndv_key_fault){ NDV_KEY_UNKNOWN, false, key, access, length, 0 };
	found = ndv_table_get(keys, ndv_key_slot(key));
	if (!found)
		return;
	if (found->kind == NDV_KEY_FAST_REGION)
		fault->problem =
			examine_fast_region((struct ndv_fast_mr *)found, pd, address, fault);
	else if (found->kind == NDV_KEY_WINDOW)
		fault->problem = examine_window(qp, (struct ndv_mw *)found, address, fault);
	else
		fault->problem = examine_region((struct ndv_mr *)found, pd, address, fault);
	ndv_table_put(keys, ndv_key_slot(key));
}

void ndv_qp_explain_list(struct ndv_qp *qp, const struct ndv_pd *pd, struct ndv_sg_list list,
			 u32 access)
{
	for (u32 i = 0; i < list.count && !qp->history.key_fault.problem; i++) {
		const struct ndv_wqe_data_seg *seg = &list.segs[i];

		if (seg->byte_count &&
		    !(pd->context->privileged && ndv_from_be32(seg->lkey) == NDV_DMA_KEY))
			ndv_qp_explain_key(qp, pd, ndv_from_be32(seg->lkey), access,
					   ndv_from_be64(seg->addr),
					   ndv_from_be32(seg->byte_count));
	}
}

/* On a wire, a packet that is not the last of its message is as long as its sender's MTU. */
void ndv_qp_explain_mtu(struct ndv_qp *qp, const struct ndv_frame_header *header)
{
	const bool last = header->flags & NDV_FRAME_LAST;
	const u32 shift = header->mtu_shift ? header->mtu_shift : ndv_log2_up(header->length);

	if (qp->history.failure || shift == qp->mtu_shift || !ndv_is_mtu_shift(shift))
		return;
	if (!header->mtu_shift && (last ? shift < qp->mtu_shift : header->length != 1U << shift))
		return;
	qp->history.peer_mtu = (u16)(1U << shift);
	qp->history.peer_mtu_is_least = !header->mtu_shift && last;
}

static const char *name_of_access(u32 right)
{
	switch (right) {
	case NDV_ACCESS_REMOTE_WRITE:
		return "remote write";
	case NDV_ACCESS_REMOTE_READ:
		return "remote read";
	case NDV_ACCESS_REMOTE_ATOMIC:
		return "remote atomic";
	case NDV_ACCESS_FLUSH_GLOBAL:
	case NDV_ACCESS_FLUSH_PERSISTENT:
	case NDV_ACCESS_FLUSH:
		return "flush";
	case NDV_ACCESS_LOCAL_WRITE:
		return "local write";
	default:
		return "local read";
	}
}

static void describe_key_fault(const struct ndv_key_fault *fault, bool show_key, char *text,
			       size_t size)
{
	static const char *const problems[] = {
		[NDV_KEY_UNKNOWN] = "names no region or window with its key",
		[NDV_KEY_UNBOUND] = "finds no binding for this QP in",
		[NDV_KEY_INVALIDATED] = "comes after the invalidation of",
		[NDV_KEY_OTHER_PD] = "is in another protection domain than",
		[NDV_KEY_LACKS_RIGHT] = "is not allowed by the access flags of",
		[NDV_KEY_REVOKED] = "touches unmapped, replaced or protected pages of",
	};
	const char *object = fault->is_window ? " window" : " region";
	const char *access = name_of_access(fault->access);
	const bool before = fault->problem == NDV_KEY_BEFORE_START;
	char key[16] = "(hidden)";

	if (show_key)
		snprintf(key, sizeof(key), "%#x", fault->key);
	if (before || fault->problem == NDV_KEY_PAST_END)
		snprintf(text, size, "%s of %u B %s %llu B %s%s %s", access, fault->length,
			 before ? "starts" : "ends", fault->distance, before ? "before" : "past",
			 object, key);
	else
		snprintf(text, size, "%s of %u B %s%s %s", access, fault->length,
			 problems[fault->problem], fault->problem == NDV_KEY_UNKNOWN ? "" : object,
			 key);
}

static void describe_first_failure(const struct ndv_qp *qp, bool show_key, char *text, size_t size)
{
	const struct ndv_qp_history *history = &qp->history;

	if (history->key_fault.problem)
		describe_key_fault(&history->key_fault, show_key, text, size);
	else if (history->peer_mtu)
		snprintf(text, size, "%s: its path MTU is %u, and the peer's is %s%u",
			 history->failure, ndv_mtu(qp),
			 history->peer_mtu_is_least ? "at least " : "", history->peer_mtu);
	else
		snprintf(text, size, "%s", history->failure);
}

ndv_cold void ndv_qp_record_failure(struct ndv_qp *qp, enum ndv_counter counter,
				    const char *subject, const char *reason)
{
	char text[NDV_PHRASE_SIZE];

	if (!qp->history.failure && qp->state != NDV_QPS_ERR) {
		qp->history.failure = reason;
		describe_first_failure(qp, true, text, sizeof(text));
		reason = text;
		if (ndv_is_inspected(qp))
			ndv_inspect_failure(qp, counter == NDV_COUNT_REQUESTER_ERRORS);
	}
	ndv_note_values(qp->device, counter, qp->qpn, "%s fails: %s", subject, reason);
}

void ndv_qp_describe_failure(struct ndv_qp *qp, bool show_key, char *text, size_t size)
{
	ndv_lock(qp->lock);
	if (qp->history.failure)
		describe_first_failure(qp, show_key, text, size);
	else
		snprintf(text, size, "%s",
			 qp->state == NDV_QPS_ERR ? "its program has put it in the error state" :
						    "");
	ndv_unlock(qp->lock);
}

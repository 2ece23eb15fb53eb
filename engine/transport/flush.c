// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The flush of annex A19. Requests are carried out in order, so all that the QP has written is in
 * memory by now, and a barrier makes it visible. It is persistent once the host has written it
 * back.
 */
#include "engine/transport/execute.h"
#include "engine/transport/inspection.h"

#define PLACEMENTS (NDV_FLUSH_GLOBAL | NDV_FLUSH_PERSISTENT)

static enum ndv_outcome write_back(struct ndv_execution *execution, const struct ndv_mr *mr,
				   const struct ndv_remote *range)
{
	const struct ndv_qp *qp = execution->qp;
	const bool whole = execution->header->imm & NDV_FLUSH_WHOLE_REGION;
	struct ndv_page_request request = {
		.memory = &mr->memory,
		.offset = whole ? 0 : range->address - mr->key.iova,
		.length = whole ? mr->key.length : range->length,
		.need = NDV_NEED_WRITE_BACK,
	};
	const enum ndv_paging paging =
		request.length ?
			qp->device->ops->serve_pages(qp->device->host, qp->owner, &request) :
			NDV_PAGES_SERVED;

	if (paging == NDV_PAGES_SERVED)
		return NDV_DONE;
	execution->waited = request.waited;
	if (paging == NDV_PAGES_NOT_YET)
		return ndv_refuse_with(execution, NDV_NOT_YET, "a range is being written back");
	return ndv_refuse_with(execution, NDV_FORBIDDEN, "the range could not be written back");
}

/* A flush of the whole region ignores the address and the length. No window allows one. */
static enum ndv_outcome flush_key(struct ndv_execution *execution, const struct ndv_key *key)
{
	struct ndv_remote *range = &execution->forbidden;
	const struct ndv_qp *qp = execution->qp;
	const bool is_region = key && key->kind == NDV_KEY_REGION;

	if (is_region && (execution->header->imm & NDV_FLUSH_WHOLE_REGION)) {
		range->address = key->iova;
		range->length = 0;
	}
	if (!is_region ||
	    !ndv_key_allows(key, qp->pd, range->key, range->access, range->address, range->length))
		return ndv_refuse_with(execution, NDV_FORBIDDEN,
				       "the remote key does not allow the flush");
	if (ndv_is_inspected(qp))
		NDV_INSPECT(qp, exposing, ndv_by_peer(qp, range->key), &(struct ndv_span){ 0 });
	ndv_full_barrier();
	if (range->access & NDV_ACCESS_FLUSH_PERSISTENT)
		return write_back(execution, (const struct ndv_mr *)key, range);
	return NDV_DONE;
}

enum ndv_outcome ndv_execute_flush(struct ndv_execution *execution)
{
	const struct ndv_frame_header *header = execution->header;
	const u32 access = (header->imm & NDV_FLUSH_GLOBAL ? NDV_ACCESS_FLUSH_GLOBAL : 0) |
			   (header->imm & NDV_FLUSH_PERSISTENT ? NDV_ACCESS_FLUSH_PERSISTENT : 0);
	struct ndv_table *keys = &execution->qp->device->keys;
	const struct ndv_key *key;
	enum ndv_outcome outcome;

	if (!access || (header->imm & ~(PLACEMENTS | NDV_FLUSH_WHOLE_REGION)))
		return ndv_refuse_with(execution, NDV_INVALID,
				       "a flush has an unknown type or level");
	if ((execution->qp->attr.access & access) != access)
		return ndv_refuse_with(execution, NDV_INVALID,
				       "the QP's access flags forbid the flush");
	execution->forbidden =
		(struct ndv_remote){ header->key, access, header->address, header->total };
	key = ndv_table_get(keys, ndv_key_slot(header->key));
	outcome = flush_key(execution, key);
	if (key)
		ndv_table_put(keys, ndv_key_slot(header->key));
	return outcome;
}

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/objects/keys.h"

#include "engine/objects/qp.h"

int ndv_key_alloc(struct ndv_device *device, struct ndv_key *key)
{
	u32 slot;
	int err = ndv_table_alloc(&device->keys, NULL, NULL, true, &slot);

	if (!err)
		key->value = (ndv_random() & ~((NDV_KEY_SLOTS - 1) << 8)) | slot << 8;
	return err;
}

static bool access_through(const struct ndv_key *key, const struct ndv_mr *mr, u64 offset,
			   const struct ndv_qp *qp, const struct ndv_remote *remote,
			   struct ndv_span *span)
{
	span->memory = &mr->memory;
	span->offset = offset + (remote->address - key->iova);
	return ndv_key_allows(key, qp->pd, remote->key, remote->access, remote->address,
			      remote->length) &&
	       !ndv_memory_is_revoked(span->memory, span->offset, remote->length,
				      remote->access & NDV_ACCESS_WRITES);
}

/* The region's slot is held too, for the sake of ndv_mr_await_accesses(). */
static ndv_apart bool access_window(const struct ndv_qp *qp, const struct ndv_mw *mw,
				    const struct ndv_remote *remote, ndv_access_fn access,
				    void *argument)
{
	const u32 slot = ndv_key_slot(mw->mr->key.value);
	struct ndv_span span = { .length = remote->length };
	struct ndv_table *keys = &qp->device->keys;
	bool allowed;

	if (!ndv_table_get(keys, slot))
		return false;
	allowed = access_through(&mw->key, mw->mr, mw->offset, qp, remote, &span);
	if (allowed)
		access(&span, argument);
	ndv_table_put(keys, slot);
	return allowed;
}

bool ndv_access_remote(const struct ndv_qp *qp, const struct ndv_remote *remote,
		       ndv_access_fn access, void *argument)
{
	struct ndv_span span = { .length = remote->length };
	struct ndv_table *keys = &qp->device->keys;
	struct ndv_key *key;
	bool allowed;

	if (!remote->length) {
		access(&span, argument);
		return true;
	}
	key = ndv_table_get(keys, ndv_key_slot(remote->key));
	if (!key)
		return false;
	if (ndv_unlikely(key->kind == NDV_KEY_FAST_REGION)) {
		allowed = ndv_fast_mr_access((struct ndv_fast_mr *)key, qp->pd, remote, access,
					     argument);
	} else if (key->kind == NDV_KEY_WINDOW) {
		struct ndv_mw *mw = (struct ndv_mw *)key;

		ndv_lock(&mw->lock);
		allowed = ndv_mw_is_bound_for(mw, qp->serial) &&
			  access_window(qp, mw, remote, access, argument);
		ndv_unlock(&mw->lock);
	} else {
		allowed = access_through(key, (struct ndv_mr *)key, 0, qp, remote, &span);
		if (allowed)
			access(&span, argument);
	}
	ndv_table_put(keys, ndv_key_slot(remote->key));
	return allowed;
}

const char *ndv_key_invalidate(const struct ndv_qp *qp, u32 value, bool by_peer)
{
	const char *refusal = "the key to invalidate names no window or fast region of this PD";
	struct ndv_key *key = ndv_table_get(&qp->device->keys, ndv_key_slot(value));

	if (!key)
		return refusal;
	if (key->kind == NDV_KEY_WINDOW && key->pd == qp->pd)
		refusal = ndv_mw_invalidate(qp, (struct ndv_mw *)key, value, by_peer);
	else if (key->kind == NDV_KEY_FAST_REGION && key->pd == qp->pd)
		refusal = ndv_fast_mr_invalidate((struct ndv_fast_mr *)key, value);
	ndv_table_put(&qp->device->keys, ndv_key_slot(value));
	return refusal;
}

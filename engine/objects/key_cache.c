// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/objects/qp.h"

void ndv_key_cache_init(struct ndv_key_cache *cache)
{
	/* It has no length, so it allows no access. */
	static const struct ndv_mr no_region;

	for (u32 use = 0; use < NDV_KEY_USES; use++)
		cache->regions[use] = &no_region;
	cache->listed = false;
}

static void enlist(struct ndv_qp *qp)
{
	struct ndv_context *context = qp->pd->context;

	qp->key_cache.listed = true;
	ndv_leaf_lock(&context->key_caches_lock);
	qp->key_cache.next = context->key_caches;
	context->key_caches = qp;
	ndv_leaf_unlock(&context->key_caches_lock);
}

/* The region is held meanwhile, so whoever has waited for its holders finds the QP listed. */
ndv_apart bool ndv_key_cache_fill(struct ndv_qp *qp, enum ndv_key_use use, u32 key)
{
	const struct ndv_pd *pd = use == NDV_KEY_FOR_RECV ? ndv_recv_pd(qp) : qp->pd;
	struct ndv_table *keys = &qp->device->keys;
	struct ndv_key *found = ndv_table_get(keys, ndv_key_slot(key));
	struct ndv_mr *mr = (struct ndv_mr *)found;
	bool usable;

	if (!found)
		return false;
	usable = found->kind == NDV_KEY_REGION && found->value == key && found->pd == pd &&
		 ndv_memory_is_flat(&mr->memory);
	if (usable) {
		if (!ndv_load(&mr->cached))
			ndv_store(&mr->cached, true);
		if (!qp->key_cache.listed)
			enlist(qp);
		qp->key_cache.regions[use] = mr;
	}
	ndv_table_put(keys, ndv_key_slot(key));
	return usable;
}

void ndv_key_caches_empty(struct ndv_context *context)
{
	struct ndv_qp *next;

	ndv_mutex_lock(&context->key_caches_mutex);
	ndv_leaf_lock(&context->key_caches_lock);
	next = context->key_caches;
	context->key_caches = NULL;
	ndv_leaf_unlock(&context->key_caches_lock);
	while (next) {
		struct ndv_qp *qp = next;

		ndv_lock(qp->lock);
		next = qp->key_cache.next;
		ndv_key_cache_init(&qp->key_cache);
		ndv_unlock(qp->lock);
	}
	ndv_mutex_unlock(&context->key_caches_mutex);
}

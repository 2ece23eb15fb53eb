// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/objects/ah.h"

struct ndv_ah {
	struct ndv_pd *pd;
	u32 number;
	struct ndv_path path;
};

int ndv_ah_create(struct ndv_pd *pd, const struct ndv_path *path, bool may_sleep,
		  struct ndv_ah **ah)
{
	struct ndv_context *context = pd->context;
	struct ndv_ah *handle =
		ndv_object_alloc(context, NDV_RESOURCE_AH, sizeof(*handle), may_sleep);
	int err;

	if (!handle)
		return -ENOMEM;
	err = ndv_table_alloc(&context->ahs, NULL, NULL, may_sleep, &handle->number);
	if (err) {
		ndv_object_free(context, NDV_RESOURCE_AH, handle);
		return err;
	}
	handle->pd = pd;
	handle->path = *path;
	ndv_atomic_add(&pd->users, 1);
	ndv_table_publish(&context->ahs, handle->number, handle);
	*ah = handle;
	return 0;
}

void ndv_ah_destroy(struct ndv_ah *ah)
{
	struct ndv_context *context = ah->pd->context;

	ndv_leaf_lock(&context->ah_lock);
	ndv_table_withdraw(&context->ahs, ah->number);
	ndv_leaf_unlock(&context->ah_lock);
	ndv_table_free(&context->ahs, ah->number);
	ndv_atomic_add(&ah->pd->users, -1);
	ndv_object_free(context, NDV_RESOURCE_AH, ah);
}

u32 ndv_ah_number(const struct ndv_ah *ah)
{
	return ah->number;
}

bool ndv_ah_lookup(const struct ndv_pd *pd, u32 number, struct ndv_path *path)
{
	struct ndv_context *context = pd->context;
	const struct ndv_ah *ah;
	bool found = false;

	ndv_leaf_lock(&context->ah_lock);
	ah = ndv_table_get(&context->ahs, number);
	if (ah) {
		found = ah->pd == pd;
		*path = ah->path;
		ndv_table_put(&context->ahs, number);
	}
	ndv_leaf_unlock(&context->ah_lock);
	return found;
}

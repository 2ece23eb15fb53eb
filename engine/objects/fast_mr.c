// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Regions that are registered by a send entry, and freed again by an invalidation. */
#include "engine/objects/keys.h"
#include "engine/objects/qp.h"

int ndv_fast_mr_create(struct ndv_pd *pd, void *owner, struct ndv_fast_mr **mr)
{
	struct ndv_context *context = pd->context;
	struct ndv_fast_mr *region;
	int err;

	if (!context->privileged)
		return ndv_refuse(context->device, -EPERM, "only the host has fast regions");
	region = ndv_object_alloc(context, NDV_RESOURCE_FAST_MR, sizeof(*region), true);
	if (!region)
		return -ENOMEM;
	err = ndv_key_alloc(context->device, &region->key);
	if (err) {
		ndv_object_free(context, NDV_RESOURCE_FAST_MR, region);
		return err;
	}
	region->key.pd = pd;
	region->key.kind = NDV_KEY_FAST_REGION;
	region->slot = ndv_key_slot(region->key.value);
	region->owner = owner;
	ndv_lock_init(&region->lock);
	ndv_atomic_add(&pd->users, 1);
	ndv_table_publish(&context->device->keys, region->slot, region);
	*mr = region;
	return 0;
}

void ndv_fast_mr_destroy(struct ndv_fast_mr *mr)
{
	struct ndv_context *context = mr->key.pd->context;

	ndv_table_withdraw(&context->device->keys, mr->slot);
	ndv_table_free(&context->device->keys, mr->slot);
	ndv_atomic_add(&mr->key.pd->users, -1);
	ndv_object_free(context, NDV_RESOURCE_FAST_MR, mr);
}

u32 ndv_fast_mr_key(const struct ndv_fast_mr *mr)
{
	return ndv_load(&mr->key.value);
}

static struct ndv_fast_mr *get_fast_region(const struct ndv_pd *pd, u32 value)
{
	return (struct ndv_fast_mr *)ndv_key_get(pd, value, NDV_KEY_FAST_REGION);
}

/*
 * A range that exceeds the pages fails only the accesses beyond them, because SRP maps a region
 * anew while the registration for a command that it has given up is still queued.
 */
static const char *register_locked(struct ndv_fast_mr *mr, const struct ndv_wqe_fast_reg_seg *seg)
{
	const u64 address = ndv_from_be64(seg->addr);
	const u64 length = ndv_from_be64(seg->length);
	const u32 value = ndv_from_be32(seg->key);
	u64 loaded;

	if ((value ^ mr->key.value) & ~NDV_KEY_TAG_MASK)
		return "a registration may change only the tag of a key";
	if (mr->valid)
		return "a fast region must be invalidated before it is registered again";
	if (length && address + (length - 1) < address)
		return "the range to register wraps";
	loaded = mr->key.pd->context->device->ops->load_pages(mr->owner, &mr->memory);
	ndv_store(&mr->key.value, value);
	mr->key.access = ndv_granted_rights(seg->flags);
	if (ndv_from_be32(seg->flags) & NDV_WQE_FAST_REG_LOCAL_WRITE)
		mr->key.access |= NDV_ACCESS_LOCAL_WRITE;
	mr->key.iova = address;
	mr->key.length = length < loaded ? length : loaded;
	mr->valid = true;
	return NULL;
}

const char *ndv_fast_mr_register(const struct ndv_qp *qp, const struct ndv_wqe_fast_reg_seg *seg)
{
	struct ndv_fast_mr *mr = get_fast_region(qp->pd, ndv_from_be32(seg->key));
	const char *refusal;

	if (!mr)
		return "the registration names no fast region of this PD";
	ndv_lock(&mr->lock);
	refusal = register_locked(mr, seg);
	ndv_unlock(&mr->lock);
	ndv_table_put(&qp->device->keys, mr->slot);
	return refusal;
}

/* A region that is free already stays so. */
const char *ndv_fast_mr_invalidate(struct ndv_fast_mr *mr, u32 value)
{
	bool is_current;

	ndv_lock(&mr->lock);
	is_current = mr->key.value == value;
	if (is_current)
		mr->valid = false;
	ndv_unlock(&mr->lock);
	return is_current ? NULL : "the key to invalidate is not the region's present one";
}

static bool describe_range(const struct ndv_fast_mr *mr, const struct ndv_pd *pd,
			   const struct ndv_remote *range, struct ndv_span *span)
{
	*span = (struct ndv_span){ &mr->memory, range->address - mr->key.iova, range->length, 0 };
	return mr->valid && ndv_key_allows(&mr->key, pd, range->key, range->access, range->address,
					   range->length);
}

ndv_apart bool ndv_fast_mr_access(struct ndv_fast_mr *mr, const struct ndv_pd *pd,
				  const struct ndv_remote *remote, ndv_access_fn access,
				  void *argument)
{
	struct ndv_span span;
	bool allowed;

	ndv_lock(&mr->lock);
	allowed = describe_range(mr, pd, remote, &span);
	if (allowed)
		access(&span, argument);
	ndv_unlock(&mr->lock);
	return allowed;
}

ndv_apart bool ndv_fast_mr_resolve(const struct ndv_pd *pd, const struct ndv_remote *range,
				   struct ndv_span *span)
{
	struct ndv_fast_mr *mr = get_fast_region(pd, range->key);
	bool allowed;

	if (!mr)
		return false;
	ndv_lock(&mr->lock);
	allowed = describe_range(mr, pd, range, span);
	ndv_unlock(&mr->lock);
	if (allowed)
		span->held_slot = mr->slot;
	else
		ndv_table_put(&pd->context->device->keys, mr->slot);
	return allowed;
}

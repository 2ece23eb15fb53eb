// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/objects/key_cache.h"

#define KNOWN_ACCESS                                                                            \
	(NDV_ACCESS_LOCAL_WRITE | NDV_ACCESS_REMOTE | NDV_ACCESS_BIND | NDV_ACCESS_ZERO_BASED | \
	 NDV_ACCESS_ON_DEMAND | NDV_ACCESS_HUGETLB | NDV_ACCESS_FLUSH | NDV_ACCESS_OPTIONAL)

int ndv_mr_check(const struct ndv_mr_attr *attr)
{
	struct ndv_device *device = attr->pd->context->device;

	if (attr->access & ~(u32)KNOWN_ACCESS)
		return ndv_refuse(device, -EINVAL, "access %#x has the unknown flags %#x",
				  attr->access, attr->access & ~(u32)KNOWN_ACCESS);
	if ((attr->access & (NDV_ACCESS_REMOTE_WRITE | NDV_ACCESS_REMOTE_ATOMIC)) &&
	    !(attr->access & NDV_ACCESS_LOCAL_WRITE))
		return ndv_refuse(
			device, -EINVAL,
			"access %#x allows remote writes or atomics without IBV_ACCESS_LOCAL_WRITE",
			attr->access);
	if (attr->length && attr->iova + (attr->length - 1) < attr->iova)
		return ndv_refuse(device, -EINVAL, "length %llu from iova %#llx wraps",
				  attr->length, attr->iova);
	if ((attr->access & NDV_ACCESS_ON_DEMAND) && attr->length == NDV_IMPLICIT_LENGTH &&
	    !attr->iova)
		return 0;
	return ndv_check_range(device, "length", attr->length, 0, NDV_MAX_MR_SIZE);
}

static void open_region(struct ndv_mr *mr, const struct ndv_mr_attr *attr)
{
	struct ndv_device *device = attr->pd->context->device;
	const struct ndv_region_view view = {
		.key = mr->key.value,
		.pd = attr->pd->number,
		.access = attr->access,
		.iova = attr->access & NDV_ACCESS_ZERO_BASED ? 0 : attr->iova,
		.length = attr->length,
		.memory = &mr->memory,
	};

	mr->key.pd = attr->pd;
	mr->key.access = view.access;
	mr->key.iova = view.iova;
	mr->key.length = view.length;
	mr->memory = attr->memory;
	mr->owner = attr->owner;
	ndv_atomic_add(&attr->pd->users, 1);
	if (ndv_memory_is_on_demand(&mr->memory))
		ndv_atomic_add(&attr->pd->on_demand, 1);
	ndv_table_publish(&device->keys, ndv_key_slot(view.key), mr);
	if (device->ops->exports && ndv_memory_is_flat(&mr->memory))
		device->ops->exports->export_region(device->host, &view);
}

/* Ends the accesses that do not hold the region, once none that does can begin another. */
static void revoke_unheld(const struct ndv_mr *mr)
{
	struct ndv_context *context = mr->key.pd->context;
	const struct ndv_device *device = context->device;

	if (ndv_load(&mr->cached))
		ndv_key_caches_empty(context);
	if (device->ops->exports)
		device->ops->exports->revoke_region(device->host, mr->key.value);
}

/* On success nothing reaches the region's memory any more, and nothing can bind to it. */
static int close_region(struct ndv_mr *mr)
{
	struct ndv_device *device = mr->key.pd->context->device;

	if (ndv_atomic_compare_exchange(&mr->windows, 0, NDV_MR_CLOSED))
		return ndv_refuse(device, -EBUSY, "windows are still bound to the region: %d",
				  ndv_atomic_read(&mr->windows));
	ndv_table_withdraw(&device->keys, ndv_key_slot(mr->key.value));
	revoke_unheld(mr);
	if (ndv_memory_is_on_demand(&mr->memory))
		ndv_atomic_add(&mr->key.pd->on_demand, -1);
	ndv_atomic_add(&mr->key.pd->users, -1);
	return 0;
}

int ndv_mr_create(const struct ndv_mr_attr *attr, struct ndv_mr **mr)
{
	struct ndv_context *context = attr->pd->context;
	struct ndv_mr *region;
	int err = ndv_mr_check(attr);

	if (err)
		return err;
	region = ndv_object_alloc(context, NDV_RESOURCE_MR, sizeof(*region), true);
	if (!region)
		return -ENOMEM;
	err = ndv_key_alloc(context->device, &region->key);
	if (err) {
		ndv_object_free(context, NDV_RESOURCE_MR, region);
		return err;
	}
	open_region(region, attr);
	*mr = region;
	return 0;
}

int ndv_mr_change(struct ndv_mr *mr, const struct ndv_mr_attr *attr)
{
	int err = ndv_mr_check(attr);

	if (!err)
		err = close_region(mr);
	if (err)
		return err;
	ndv_atomic_add(&mr->windows, -NDV_MR_CLOSED);
	open_region(mr, attr);
	return 0;
}

int ndv_mr_destroy(struct ndv_mr *mr)
{
	struct ndv_context *context = mr->key.pd->context;
	int err = close_region(mr);

	if (err)
		return err;
	ndv_table_free(&context->device->keys, ndv_key_slot(mr->key.value));
	ndv_object_free(context, NDV_RESOURCE_MR, mr);
	return 0;
}

struct ndv_memory *ndv_mr_memory(struct ndv_mr *mr)
{
	return &mr->memory;
}

/* Neither a cache nor an export tells which pages are left, so from now on neither has it. */
void ndv_mr_await_accesses(struct ndv_mr *mr)
{
	ndv_table_await_holders(&mr->key.pd->context->device->keys, ndv_key_slot(mr->key.value));
	revoke_unheld(mr);
}

static int check_advice(const struct ndv_pd *pd, const struct ndv_key *key, u32 lkey, u64 address,
			const struct ndv_page_request *request)
{
	struct ndv_device *device = pd->context->device;

	if (!key || ndv_load(&key->value) != lkey || key->pd->context != pd->context)
		return ndv_refuse(device, -ENOENT, "lkey %#x names no region", lkey);
	if (key->kind != NDV_KEY_REGION || !(key->access & NDV_ACCESS_ON_DEMAND))
		return ndv_refuse(device, -EINVAL, "lkey %#x is not that of an on-demand region",
				  lkey);
	if (key->pd != pd)
		return ndv_refuse(device, -EPERM, "region %#x is in another PD", lkey);
	if (ndv_need_writes(request->need) && !(key->access & NDV_ACCESS_LOCAL_WRITE))
		return ndv_refuse(device, -EPERM, "region %#x does not allow writing", lkey);
	if (!ndv_key_covers(key, 0, address, request->length))
		return ndv_refuse(device, -EFAULT, "%llu B at %#llx exceed region %#x",
				  request->length, address, lkey);
	return 0;
}

int ndv_mr_advise(struct ndv_pd *pd, u32 lkey, u64 address, struct ndv_page_request *request,
		  int (*take)(const struct ndv_page_request *request, void *argument),
		  void *argument)
{
	struct ndv_table *keys = &pd->context->device->keys;
	struct ndv_key *key = ndv_table_get(keys, ndv_key_slot(lkey));
	int err = check_advice(pd, key, lkey, address, request);

	if (!key)
		return err;
	if (!err && request->length) {
		request->memory = &((struct ndv_mr *)key)->memory;
		request->offset = address - key->iova;
		err = take(request, argument);
	}
	ndv_table_put(keys, ndv_key_slot(lkey));
	return err;
}

u32 ndv_mr_key(const struct ndv_mr *mr)
{
	return mr->key.value;
}

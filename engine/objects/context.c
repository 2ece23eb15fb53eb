// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Contexts, their allowance of objects, and protection domains. */
#include "engine/objects/context.h"

#include "engine/objects/mappings.h"

static int check_request(struct ndv_device *device, const struct ndv_context_request *request)
{
	const struct ndv_mapping *blueflame = &request->mappings[NDV_CONTEXT_BLUEFLAME];
	enum ndv_mapping_fault fault;

	if (request->abi_version != NDV_ABI_VERSION)
		return ndv_refuse(device, -EPROTO, "the provider has ABI version %u, not %u",
				  request->abi_version, NDV_ABI_VERSION);
	if (request->reserved)
		return ndv_refuse(device, -EINVAL, "a reserved field is not zero");
	fault = ndv_mapping_check_io_space(&request->mappings[NDV_CONTEXT_UAR], NDV_MAPPING_CACHED,
					   device->page_size);
	if (!fault && ndv_mapping_check_none(blueflame))
		fault = ndv_mapping_check_io_space(blueflame, NDV_MAPPING_WRITE_COMBINED,
						   device->page_size);
	return ndv_refuse_mapping(device, fault);
}

int ndv_context_create(struct ndv_device *device, void *owner, bool privileged,
		       const struct ndv_context_request *request,
		       struct ndv_context_response *response, struct ndv_context **context)
{
	const u64 offset = ndv_mmap_offset(NDV_MMAP_UAR, 0);
	struct ndv_context *ctx;
	int err = check_request(device, request);

	if (err)
		return err;
	ctx = ndv_alloc(sizeof(*ctx), true);
	if (!ctx)
		return -ENOMEM;
	err = ndv_table_init(&ctx->ahs, NDV_MAX_AH + NDV_TABLE_LEAF);
	if (!err)
		err = device->ops->create_io_page(owner, offset, &ctx->uar);
	if (err) {
		ndv_table_cleanup(&ctx->ahs);
		ndv_free(ctx);
		return err;
	}
	ctx->device = device;
	ctx->owner = owner;
	ctx->privileged = privileged;
	ndv_mutex_init(&ctx->records_mutex);
	ndv_leaf_lock_init(&ctx->ah_lock);
	ndv_mutex_init(&ctx->key_caches_mutex);
	ndv_leaf_lock_init(&ctx->key_caches_lock);
	ndv_leaf_lock_init(&ctx->bitmap_lock);
	ndv_store(&((struct ndv_uar *)ctx->uar.address)->state, NDV_UAR_ASLEEP);

	memset(response, 0, sizeof(*response));
	response->abi_version = NDV_ABI_VERSION;
	response->results[NDV_CONTEXT_UAR].id = ndv_next_serial(device);
	response->results[NDV_CONTEXT_UAR].value = offset;
	*context = ctx;
	return 0;
}

void ndv_context_destroy(struct ndv_context *context)
{
	context->device->ops->destroy_io_page(context->owner, &context->uar);
	ndv_table_cleanup(&context->ahs);
	ndv_free(context);
}

void ndv_context_revoke(struct ndv_context *context)
{
	ndv_store_release(&((struct ndv_uar *)context->uar.address)->state, NDV_UAR_REMOVED);
}

void *ndv_object_alloc(struct ndv_context *context, enum ndv_resource resource, size_t size,
		       bool may_sleep)
{
	static const u32 limits[NDV_RESOURCES] = {
		[NDV_RESOURCE_PD] = NDV_MAX_PD, [NDV_RESOURCE_MR] = NDV_MAX_MR,
		[NDV_RESOURCE_MW] = NDV_MAX_MW, [NDV_RESOURCE_AH] = NDV_MAX_AH,
		[NDV_RESOURCE_CQ] = NDV_MAX_CQ, [NDV_RESOURCE_SRQ] = NDV_MAX_SRQ,
		[NDV_RESOURCE_QP] = NDV_MAX_QP, [NDV_RESOURCE_FAST_MR] = NDV_MAX_FAST_MR,
	};
	ndv_atomic_t *in_use = &context->device->in_use[context->privileged][resource];
	void *object = NULL;

	if ((u32)ndv_atomic_add(in_use, 1) > limits[resource])
		ndv_note_values(context->device, NDV_COUNT_REFUSED_COMMANDS, 0,
				"the device has reached its limit of %u such objects",
				limits[resource]);
	else
		object = ndv_alloc(size, may_sleep);
	if (!object)
		ndv_atomic_add(in_use, -1);
	return object;
}

void ndv_object_free(struct ndv_context *context, enum ndv_resource resource, void *object)
{
	ndv_atomic_add(&context->device->in_use[context->privileged][resource], -1);
	ndv_free(object);
}

int ndv_pd_create(struct ndv_context *context, struct ndv_pd **pd)
{
	*pd = ndv_object_alloc(context, NDV_RESOURCE_PD, sizeof(**pd), true);
	if (!*pd)
		return -ENOMEM;
	(*pd)->context = context;
	(*pd)->number = (u32)ndv_next_serial(context->device);
	return 0;
}

int ndv_pd_destroy(struct ndv_pd *pd)
{
	if (ndv_atomic_read(&pd->users))
		return ndv_refuse(pd->context->device, -EBUSY, "objects still use the PD: %d",
				  ndv_atomic_read(&pd->users));
	ndv_object_free(pd->context, NDV_RESOURCE_PD, pd);
	return 0;
}

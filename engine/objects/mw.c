// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Memory windows of types 1 and 2B. */
#include "engine/objects/keys.h"
#include "engine/objects/qp.h"

int ndv_mw_create(struct ndv_pd *pd, u32 type, struct ndv_mw **mw)
{
	struct ndv_context *context = pd->context;
	struct ndv_mw *window;
	int err;

	if (type != 1 && type != 2)
		return ndv_refuse(context->device, -EINVAL, "type %u is neither 1 nor 2", type);
	window = ndv_object_alloc(context, NDV_RESOURCE_MW, sizeof(*window), true);
	if (!window)
		return -ENOMEM;
	err = ndv_key_alloc(context->device, &window->key);
	if (err) {
		ndv_object_free(context, NDV_RESOURCE_MW, window);
		return err;
	}
	window->key.pd = pd;
	window->key.kind = NDV_KEY_WINDOW;
	window->type = type;
	window->slot = ndv_key_slot(window->key.value);
	ndv_lock_init(&window->lock);
	ndv_atomic_add(&pd->users, 1);
	ndv_table_publish(&context->device->keys, window->slot, window);
	*mw = window;
	return 0;
}

static void unbind(struct ndv_mw *mw)
{
	if (mw->mr)
		ndv_atomic_add(&mw->mr->windows, -1);
	mw->mr = NULL;
}

void ndv_mw_destroy(struct ndv_mw *mw)
{
	struct ndv_context *context = mw->key.pd->context;

	ndv_table_withdraw(&context->device->keys, mw->slot);
	unbind(mw);
	ndv_table_free(&context->device->keys, mw->slot);
	ndv_atomic_add(&mw->key.pd->users, -1);
	ndv_object_free(context, NDV_RESOURCE_MW, mw);
}

u32 ndv_mw_key(const struct ndv_mw *mw)
{
	return ndv_load(&mw->key.value);
}

static bool count_window(struct ndv_mr *mr)
{
	for (;;) {
		s32 windows = ndv_atomic_read(&mr->windows);

		if (windows == NDV_MR_CLOSED)
			return false;
		if (ndv_atomic_compare_exchange(&mr->windows, windows, windows + 1) == windows)
			return true;
	}
}

static bool takes_windows(const struct ndv_device *device, const struct ndv_mr *mr)
{
	return !(mr->key.access & NDV_ACCESS_ZERO_BASED) &&
	       (!device->ops->is_registered || device->ops->is_registered(mr->owner));
}

/* The region that @seg names, with one more window counted; or NULL. */
static struct ndv_mr *claim_region(const struct ndv_qp *qp, const struct ndv_wqe_bind_seg *seg)
{
	const u32 lkey = ndv_from_be32(seg->lkey);
	u32 needs = NDV_ACCESS_BIND;
	struct ndv_mr *mr;

	if (ndv_granted_rights(seg->flags1) & (NDV_ACCESS_REMOTE_WRITE | NDV_ACCESS_REMOTE_ATOMIC))
		needs |= NDV_ACCESS_LOCAL_WRITE;
	mr = ndv_mr_get(qp->pd, lkey, needs, ndv_from_be64(seg->addr), ndv_from_be64(seg->length));
	if (!mr)
		return NULL;
	if (!takes_windows(qp->device, mr) || !count_window(mr))
		mr = NULL;
	ndv_table_put(&qp->device->keys, ndv_key_slot(lkey));
	return mr;
}

static const char *check_bind(const struct ndv_mw *mw, const struct ndv_wqe_bind_seg *seg)
{
	const u32 flags = ndv_from_be32(seg->flags2);

	if ((ndv_from_be32(seg->new_rkey) ^ mw->key.value) & ~NDV_KEY_TAG_MASK)
		return "a bind may change only the tag of a key";
	if (mw->type != (flags & NDV_WQE_BIND_TYPE_2 ? 2U : 1U))
		return "the bind is for the other type of window";
	if (mw->type == 1)
		return flags & NDV_WQE_BIND_ZERO_BASED ? "a type 1 window cannot be zero-based" :
							 NULL;
	if (mw->mr)
		return "a type 2 window must be invalidated before it is bound again";
	return seg->length ? NULL : "a type 2 window cannot be empty";
}

/* An empty bind leaves a type 1 window unbound. */
static const char *bind(const struct ndv_qp *qp, struct ndv_mw *mw,
			const struct ndv_wqe_bind_seg *seg)
{
	const u64 address = ndv_from_be64(seg->addr);
	const char *refusal = check_bind(mw, seg);
	struct ndv_mr *mr = NULL;

	if (refusal)
		return refusal;
	if (seg->length) {
		mr = claim_region(qp, seg);
		if (!mr)
			return "the region does not allow this window";
		mw->offset = address - mr->key.iova;
	}
	unbind(mw);
	mw->mr = mr;
	mw->qp_serial = qp->serial;
	ndv_store(&mw->key.value, ndv_from_be32(seg->new_rkey));
	mw->key.access = ndv_granted_rights(seg->flags1);
	mw->key.iova = ndv_from_be32(seg->flags2) & NDV_WQE_BIND_ZERO_BASED ? 0 : address;
	mw->key.length = ndv_from_be64(seg->length);
	return NULL;
}

const char *ndv_mw_bind(const struct ndv_qp *qp, const struct ndv_wqe_bind_seg *seg)
{
	struct ndv_mw *mw =
		(struct ndv_mw *)ndv_key_get(qp->pd, ndv_from_be32(seg->new_rkey), NDV_KEY_WINDOW);
	const char *refusal;

	if (!mw)
		return "the bind names no window of this PD";
	ndv_lock(&mw->lock);
	refusal = bind(qp, mw, seg);
	ndv_unlock(&mw->lock);
	ndv_table_put(&qp->device->keys, mw->slot);
	return refusal;
}

/* A window that is free already stays so. A peer reaches only what is bound through its QP. */
const char *ndv_mw_invalidate(const struct ndv_qp *qp, struct ndv_mw *mw, u32 value, bool by_peer)
{
	const char *refusal = NULL;

	ndv_lock(&mw->lock);
	if (mw->type != 2 || mw->key.value != value)
		refusal = "the key to invalidate is not that of a type 2 window";
	else if (by_peer && mw->mr && mw->qp_serial != qp->serial)
		refusal = "the window to invalidate is bound through another QP";
	else
		unbind(mw);
	ndv_unlock(&mw->lock);
	return refusal;
}

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Protection domains, regions and windows. */
#include <linux/slab.h>
#include <rdma/ib_umem.h>

#include "kernel/driver.h"
#include "kernel/kverbs.h"
#include "kernel/paging.h"

NDV_SAME_VALUE(NDV_ACCESS_LOCAL_WRITE, IB_ACCESS_LOCAL_WRITE);
NDV_SAME_VALUE(NDV_ACCESS_REMOTE_WRITE, IB_ACCESS_REMOTE_WRITE);
NDV_SAME_VALUE(NDV_ACCESS_REMOTE_READ, IB_ACCESS_REMOTE_READ);
NDV_SAME_VALUE(NDV_ACCESS_REMOTE_ATOMIC, IB_ACCESS_REMOTE_ATOMIC);
NDV_SAME_VALUE(NDV_ACCESS_BIND, IB_ACCESS_MW_BIND);
NDV_SAME_VALUE(NDV_ACCESS_ZERO_BASED, IB_ZERO_BASED);
NDV_SAME_VALUE(NDV_ACCESS_ON_DEMAND, IB_ACCESS_ON_DEMAND);
NDV_SAME_VALUE(NDV_ACCESS_OPTIONAL, IB_ACCESS_OPTIONAL);

static int alloc_pd(struct ib_pd *ibpd, struct ib_udata *udata)
{
	struct ndv_ib_pd *pd = to_ndv_pd(ibpd);

	if (udata)
		pd->pager = rdma_udata_to_drv_context(udata, struct ndv_ib_context, ib)->pager;
	pd->context = ndv_ib_caller_context(ibpd->device, udata);
	return ndv_ib_no_request(udata) ?: ndv_pd_create(pd->context, &pd->engine);
}

static int dealloc_pd(struct ib_pd *ibpd, struct ib_udata *udata)
{
	return ndv_pd_destroy(to_ndv_pd(ibpd)->engine);
}

/* Linux does not track what a device writes to the pinned pages of a file, nor write it back. */
static int check_persistence(struct ib_device *ibdev, u64 address, const struct ndv_mr_attr *attr)
{
	if (!(attr->access & NDV_ACCESS_FLUSH_PERSISTENT) ||
	    ((attr->access & NDV_ACCESS_ON_DEMAND) &&
	     !ndv_check_persistence(current->mm, address, attr->length)))
		return 0;
	ibdev_dbg(ibdev,
		  "persistence needs an on-demand region over shared mappings of stored files\n");
	return -EOPNOTSUPP;
}

static int mirror_range(struct ib_pd *ibpd, u64 address, u64 length, struct ndv_ib_pinned *pinned)
{
	struct ndv_mirror *mirror = ndv_mirror_create(to_ndv_pd(ibpd)->pager, address, length);

	if (!IS_ERR(mirror))
		pinned->mirror = mirror;
	return PTR_ERR_OR_ZERO(mirror);
}

/* Checks @attr, and completes it with the pages at @address. */
static int pin_region(struct ib_pd *ibpd, u64 address, struct ndv_mr_attr *attr,
		      struct ndv_ib_pinned *pinned)
{
	int err = ndv_mr_check(attr) ?: check_persistence(ibpd->device, address, attr);

	*pinned = (struct ndv_ib_pinned){};
	if (err)
		return err;
	if (attr->access & NDV_ACCESS_ON_DEMAND)
		err = mirror_range(ibpd, address, attr->length, pinned);
	else
		err = ndv_ib_pin_range(ibpd->device, address, attr->length, (int)attr->access,
				       pinned);
	attr->memory = (struct ndv_memory){ pinned->pages, offset_in_page(address), PAGE_SHIFT,
					    pinned->mirror };
	return err;
}

static struct ib_mr *reg_user_mr(struct ib_pd *ibpd, u64 address, u64 length, u64 iova, int access,
				 NDV_REG_MR_LAST_PARAMETERS(udata))
{
	struct ndv_ib_mr *mr;
	int err = ndv_ib_no_request(udata);

	if (err)
		return ERR_PTR(err);
	mr = kzalloc(sizeof(*mr), GFP_KERNEL_ACCOUNT);
	if (!mr)
		return ERR_PTR(-ENOMEM);
	mr->address = address;
	mr->attr.owner = &mr->ib;
	mr->attr.pd = to_ndv_pd(ibpd)->engine;
	mr->attr.iova = iova;
	mr->attr.length = length;
	mr->attr.access = access;
	err = pin_region(ibpd, address, &mr->attr, &mr->pinned);
	if (!err)
		err = ndv_mr_create(&mr->attr, &mr->engine);
	if (err) {
		ndv_ib_unpin_range(&mr->pinned);
		kfree(mr);
		return ERR_PTR(err);
	}
	mr->ib.lkey = ndv_mr_key(mr->engine);
	mr->ib.rkey = mr->ib.lkey;
	return &mr->ib;
}

/*
 * A response that faults half-way has told the key, and uverbs then counts on the region to go. It
 * lists the object once the whole response is out.
 */
bool ndv_ib_mr_is_registered(void *owner)
{
	const struct ib_uobject *uobject = READ_ONCE(((struct ib_mr *)owner)->uobject);

	return uobject && !list_empty(&uobject->list);
}

static int move_region(struct ndv_ib_mr *mr, u64 address, struct ndv_mr_attr *attr)
{
	struct ndv_ib_pinned pinned;
	int err = pin_region(mr->ib.pd, address, attr, &pinned);

	if (err)
		return err;
	err = ndv_mr_change(mr->engine, attr);
	if (!err) {
		swap(mr->pinned, pinned);
		mr->address = address;
	}
	ndv_ib_unpin_range(&pinned);
	return err;
}

/* Pages pinned for reading may be a file's, or the zero page: writing needs a pin of its own. */
static bool pin_allows(const struct ndv_ib_pinned *pinned, u32 access)
{
	if (pinned->mirror || (access & (NDV_ACCESS_ON_DEMAND | NDV_ACCESS_FLUSH_PERSISTENT)))
		return false;
	return !pinned->umem || pinned->umem->writable || !ib_access_writable((int)access);
}

static struct ib_mr *rereg_user_mr(struct ib_mr *ibmr, int flags, u64 address, u64 length, u64 iova,
				   int access, struct ib_pd *ibpd, struct ib_udata *udata)
{
	struct ndv_ib_mr *mr = to_ndv_mr(ibmr);
	struct ndv_mr_attr attr = mr->attr;
	int err = ndv_ib_no_request(udata);

	if (err)
		return ERR_PTR(err);
	if (flags & IB_MR_REREG_PD)
		attr.pd = to_ndv_pd(ibpd)->engine;
	if (flags & IB_MR_REREG_ACCESS)
		attr.access = access;
	if (flags & IB_MR_REREG_TRANS) {
		attr.iova = iova;
		attr.length = length;
		err = move_region(mr, address, &attr);
	} else if (!pin_allows(&mr->pinned, attr.access)) {
		err = move_region(mr, mr->address, &attr);
	} else {
		err = ndv_mr_change(mr->engine, &attr);
	}
	if (err)
		return ERR_PTR(err);
	mr->attr = attr;
	return NULL;
}

static int dereg_mr(struct ib_mr *ibmr, struct ib_udata *udata)
{
	struct ndv_ib_mr *mr = to_ndv_mr(ibmr);
	int err = mr->engine ? ndv_mr_destroy(mr->engine) : 0;

	if (err)
		return err;
	ndv_kverbs_mr_free(mr);
	ndv_ib_unpin_range(&mr->pinned);
	kfree(mr);
	return 0;
}

static int alloc_mw(struct ib_mw *ibmw, struct ib_udata *udata)
{
	struct ndv_ib_mw *mw = to_ndv_mw(ibmw);
	int err = ndv_ib_no_request(udata);

	if (err)
		return err;
	err = ndv_mw_create(to_ndv_pd(ibmw->pd)->engine, ibmw->type, &mw->engine);
	if (err)
		return err;
	ibmw->rkey = ndv_mw_key(mw->engine);
	return 0;
}

static int dealloc_mw(struct ib_mw *ibmw)
{
	ndv_mw_destroy(to_ndv_mw(ibmw)->engine);
	return 0;
}

const struct ib_device_ops ndv_ib_mr_ops = {
	.advise_mr = ndv_ib_advise_mr,
	.alloc_mw = alloc_mw,
	.alloc_pd = alloc_pd,
	.dealloc_mw = dealloc_mw,
	.dealloc_pd = dealloc_pd,
	.dereg_mr = dereg_mr,
	.reg_user_mr = reg_user_mr,
	.rereg_user_mr = rereg_user_mr,
	INIT_RDMA_OBJ_SIZE(ib_mw, ndv_ib_mw, ib),
	INIT_RDMA_OBJ_SIZE(ib_pd, ndv_ib_pd, ib),
};

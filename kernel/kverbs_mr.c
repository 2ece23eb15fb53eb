// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The regions of the kernel: the DMA region, and fast ones. */
#include <linux/sizes.h>
#include <linux/slab.h>

#include "kernel/kverbs.h"

#define LONGEST_RUN SZ_1G

/*
 * A consumer may map the next pages while the region is still valid, and post the invalidation and
 * the registration together. So what it maps is staged, and the registration copies it.
 */
struct ndv_kverbs_mr {
	struct ndv_fast_mr *engine;
	u32 capacity;
	u32 staged_count;
	struct ndv_memory staged; /* without pages */
	void **staged_pages;
	struct ndv_page pages[];
};

/* Only the kernel's own requests may use it, so the unsafe global remote key is refused. */
static struct ib_mr *get_dma_mr(struct ib_pd *ibpd, int access)
{
	struct ndv_ib_mr *mr;

	if (access & ~IB_ACCESS_LOCAL_WRITE)
		return ERR_PTR(-EOPNOTSUPP);
	mr = kzalloc(sizeof(*mr), GFP_KERNEL);
	if (!mr)
		return ERR_PTR(-ENOMEM);
	mr->ib.lkey = NDV_DMA_KEY;
	return &mr->ib;
}

static struct ib_mr *alloc_mr(struct ib_pd *ibpd, enum ib_mr_type type, u32 max_pages)
{
	struct ndv_kverbs_mr *kmr;
	struct ndv_ib_mr *mr;
	int err = -ENOMEM;

	if (type != IB_MR_TYPE_MEM_REG)
		return ERR_PTR(-EOPNOTSUPP);
	if (max_pages > NDV_KVERBS_MAX_PAGES)
		return ERR_PTR(-EINVAL);
	mr = kzalloc(sizeof(*mr), GFP_KERNEL);
	kmr = kvzalloc(struct_size(kmr, pages, max_pages) + max_pages * sizeof(void *), GFP_KERNEL);
	if (mr && kmr)
		err = ndv_fast_mr_create(to_ndv_pd(ibpd)->engine, kmr, &kmr->engine);
	if (err) {
		kvfree(kmr);
		kfree(mr);
		return ERR_PTR(err);
	}
	kmr->capacity = max_pages;
	kmr->staged_pages = (void **)&kmr->pages[max_pages];
	mr->kverbs = kmr;
	mr->ib.lkey = ndv_fast_mr_key(kmr->engine);
	mr->ib.rkey = mr->ib.lkey;
	return &mr->ib;
}

void ndv_kverbs_mr_free(struct ndv_ib_mr *mr)
{
	if (!mr->kverbs)
		return;
	ndv_fast_mr_destroy(mr->kverbs->engine);
	kvfree(mr->kverbs);
}

static int stage_page(struct ib_mr *ibmr, u64 address)
{
	struct ndv_kverbs_mr *kmr = to_ndv_mr(ibmr)->kverbs;

	if (kmr->staged_count == kmr->capacity)
		return -ENOMEM;
	WRITE_ONCE(kmr->staged_pages[kmr->staged_count], (void *)(uintptr_t)address);
	/* Pairs with the acquire in ndv_kverbs_mr_load(). */
	smp_store_release(&kmr->staged_count, kmr->staged_count + 1);
	return 0;
}

static int map_mr_sg(struct ib_mr *ibmr, struct scatterlist *sg, int count, unsigned int *offset)
{
	struct ndv_kverbs_mr *kmr = to_ndv_mr(ibmr)->kverbs;
	int mapped;

	if (!kmr || !is_power_of_2(ibmr->page_size) || ibmr->page_size > LONGEST_RUN)
		return -EINVAL;
	WRITE_ONCE(kmr->staged_count, 0);
	mapped = ib_sg_to_pages(ibmr, sg, count, offset, stage_page);
	/* The consumer may change the iova before it posts. */
	WRITE_ONCE(kmr->staged.start, ibmr->iova & (ibmr->page_size - 1));
	WRITE_ONCE(kmr->staged.shift, ilog2(ibmr->page_size));
	return mapped;
}

/* What is staged may be changing, for a request that its consumer has given up. */
u64 ndv_kverbs_mr_load(void *owner, struct ndv_memory *memory)
{
	struct ndv_kverbs_mr *kmr = owner;
	const u32 shift = READ_ONCE(kmr->staged.shift);
	const u32 size = BIT(shift);
	const u32 start = READ_ONCE(kmr->staged.start) & (size - 1);
	const u32 count = smp_load_acquire(&kmr->staged_count);
	struct ndv_page after = {};

	for (u32 i = count; i--;) {
		void *address = READ_ONCE(kmr->staged_pages[i]);
		const bool joins = address + size == after.address && after.run < LONGEST_RUN;

		after = (struct ndv_page){ address, joins ? after.run + size : size };
		kmr->pages[i] = after;
	}
	*memory = (struct ndv_memory){ kmr->pages, start, shift };
	return count ? (u64)count * size - start : 0;
}

const struct ib_device_ops ndv_kverbs_mr_ops = {
	.alloc_mr = alloc_mr,
	.get_dma_mr = get_dma_mr,
	.map_mr_sg = map_mr_sg,
};

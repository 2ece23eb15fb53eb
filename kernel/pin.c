// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Pins a process's regions and rings. Every page counts against its RLIMIT_MEMLOCK. */
#include <linux/slab.h>
#include <linux/vmalloc.h>
#include <rdma/ib_umem.h>

#include "kernel/driver.h"
#include "kernel/paging.h"

/* Each scatterlist entry is physically contiguous, and so is one run of the linear mapping. */
static void list_pages(struct ib_umem *umem, struct ndv_page *next)
{
	struct scatterlist *sg;
	unsigned int i;

	for_each_sgtable_sg(&umem->sgt_append.sgt, sg, i) {
		unsigned long pfn = page_to_pfn(sg_page(sg));

		for (u32 left = sg->length >> PAGE_SHIFT; left; left--, next++) {
			next->address = page_address(pfn_to_page(pfn++));
			next->run = left << PAGE_SHIFT;
		}
		cond_resched();
	}
}

int ndv_ib_pin_range(struct ib_device *ibdev, u64 address, u64 length, int access,
		     struct ndv_ib_pinned *pinned)
{
	struct ndv_page *pages;
	struct ib_umem *umem;

	umem = ndv_umem_get_va(ibdev, address, length, access);
	if (IS_ERR(umem)) {
		ibdev_dbg(ibdev, "cannot pin %llu bytes: %pe; RLIMIT_MEMLOCK is %lu\n", length,
			  umem, rlimit(RLIMIT_MEMLOCK));
		return (int)PTR_ERR(umem);
	}
	pages = ndv_alloc(array_size(ib_umem_num_pages(umem), sizeof(*pages)), true);
	if (!pages) {
		ib_umem_release(umem);
		return -ENOMEM;
	}
	list_pages(umem, pages);
	pinned->umem = umem;
	pinned->pages = pages;
	return 0;
}

/* Marks the pages dirty if they were pinned for writing. */
void ndv_ib_unpin_range(struct ndv_ib_pinned *pinned)
{
	if (pinned->mirror)
		ndv_mirror_close(pinned->mirror);
	ib_umem_release(pinned->umem);
	ndv_free(pinned->pages);
}

static void *map_ring(const struct ndv_ib_pinned *ring)
{
	size_t count = ib_umem_num_pages(ring->umem);
	struct page **pages;
	void *address;

	if (ring->pages[0].run >= ring->umem->length)
		return ring->pages[0].address;
	pages = kvmalloc_array(count, sizeof(struct page *), GFP_KERNEL);
	if (!pages)
		return NULL;
	for (size_t i = 0; i < count; i++)
		pages[i] = virt_to_page(ring->pages[i].address);
	address = vmap(pages, count, VM_MAP, PAGE_KERNEL);
	kvfree(pages);
	return address;
}

/*
 * Even a ring that the device only reads is pinned for writing. Otherwise the provider's first
 * store could move the process to a copy of the page, and leave the device with the old one.
 */
int ndv_ib_pin_ring(void *owner, u64 address, u32 length, struct ndv_pin *pin)
{
	struct ndv_ib_context *context = owner;
	struct ndv_ib_pinned ring = {};
	int err;

	if (!context) {
		*pin = (struct ndv_pin){ .address = (void *)(uintptr_t)address };
		return 0;
	}
	err = ndv_ib_pin_range(context->ib.device, address, length, IB_ACCESS_LOCAL_WRITE, &ring);
	if (err)
		return err;
	pin->address = map_ring(&ring);
	if (!pin->address) {
		ndv_ib_unpin_range(&ring);
		return -ENOMEM;
	}
	pin->cookie = ring.umem;
	ndv_free(ring.pages);
	return 0;
}

void ndv_ib_unpin_ring(void *owner, struct ndv_pin *pin)
{
	if (!owner)
		return;
	if (is_vmalloc_addr(pin->address))
		vunmap(pin->address);
	ib_umem_release(pin->cookie);
}

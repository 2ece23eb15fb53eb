// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Contexts, and the pages of the device that a process may map. */
#include <linux/slab.h>

#include "kernel/driver.h"
#include "kernel/paging.h"

/* Lives until the engine has let go of it and its last mapping has ended. */
struct ndv_io_page {
	struct rdma_user_mmap_entry entry;
	struct page *page;
};

#define to_io_page(p) container_of(p, struct ndv_io_page, entry)

static void free_io_page(struct rdma_user_mmap_entry *entry)
{
	struct ndv_io_page *io = to_io_page(entry);

	if (io->page)
		__free_page(io->page);
	kfree(io);
}

int ndv_ib_create_io_page(void *owner, u64 mmap_offset, struct ndv_pin *pin)
{
	struct ndv_io_page *io = kzalloc(sizeof(*io), GFP_KERNEL_ACCOUNT);
	struct ndv_ib_context *context = owner;
	int err;

	if (!io)
		return -ENOMEM;
	io->page = alloc_page(GFP_KERNEL_ACCOUNT | __GFP_ZERO);
	err = io->page ? 0 : -ENOMEM;
	if (!err && context)
		err = rdma_user_mmap_entry_insert_exact(&context->ib, &io->entry, PAGE_SIZE,
							mmap_offset >> PAGE_SHIFT);
	if (err) {
		free_io_page(&io->entry);
		return err;
	}
	pin->address = page_address(io->page);
	pin->cookie = &io->entry;
	return 0;
}

void ndv_ib_destroy_io_page(void *owner, struct ndv_pin *pin)
{
	if (owner)
		rdma_user_mmap_entry_remove(pin->cookie);
	else
		free_io_page(pin->cookie);
}

/* The core revokes what rdma_user_mmap_io() maps, and shows a page of zeros in its place. */
static int map_io_page(struct ib_ucontext *ibcontext, struct vm_area_struct *vma)
{
	struct rdma_user_mmap_entry *entry = rdma_user_mmap_entry_get(ibcontext, vma);
	int err;

	if (!entry) {
		ibdev_dbg(ibcontext->device, "no shared page of that offset and length\n");
		return -EINVAL;
	}
	ndv_vm_flags_set(vma, VM_DONTCOPY);
	err = rdma_user_mmap_io(ibcontext, vma, page_to_pfn(to_io_page(entry)->page), PAGE_SIZE,
				vma->vm_page_prot, entry);
	rdma_user_mmap_entry_put(entry);
	return err;
}

static void dealloc_ucontext(struct ib_ucontext *ibcontext)
{
	struct ndv_ib_context *context = to_ndv_context(ibcontext);

	ndv_context_destroy(context->engine);
	if (context->pager)
		ndv_pager_put(context->pager);
}

static int alloc_ucontext(struct ib_ucontext *ibcontext, struct ib_udata *udata)
{
	struct ndv_ib_context *context = to_ndv_context(ibcontext);
	struct ndv_context_response response = {};
	struct ndv_context_request request;
	int err;

	err = ndv_ib_read_request(udata, &request, sizeof(request), sizeof(response));
	if (err)
		return err;
	err = ndv_context_create(to_ndv_device(ibcontext->device)->engine, context, false, &request,
				 &response, &context->engine);
	if (err)
		return err;
	context->pager = ndv_pager_create();
	err = context->pager ? ndv_ib_respond(udata, &response, sizeof(response)) : -ENOMEM;
	if (err)
		dealloc_ucontext(ibcontext);
	return err;
}

/*
 * The core has destroyed the objects and revoked the mappings by now. That this exists is what
 * lets a device, and the module, go while a context is open.
 */
static void disassociate_ucontext(struct ib_ucontext *ibcontext)
{
}

int ndv_ib_kernel_context_create(struct ndv_ib_device *dev)
{
	const struct ndv_context_request request = {
		.abi_version = NDV_ABI_VERSION,
		.mappings[NDV_CONTEXT_UAR] = {
			.kind = NDV_MAPPING_IO_SPACE,
			.caching = NDV_MAPPING_CACHED,
			.length = PAGE_SIZE,
		},
	};
	struct ndv_context_response response = {};

	return ndv_context_create(dev->engine, NULL, true, &request, &response,
				  &dev->kernel_context);
}

struct ndv_context *ndv_ib_caller_context(struct ib_device *ibdev, struct ib_udata *udata)
{
	struct ndv_ib_context *user = rdma_udata_to_drv_context(udata, struct ndv_ib_context, ib);

	return udata ? user->engine : to_ndv_device(ibdev)->kernel_context;
}

const struct ib_device_ops ndv_ib_context_ops = {
	.alloc_ucontext = alloc_ucontext,
	.dealloc_ucontext = dealloc_ucontext,
	.disassociate_ucontext = disassociate_ucontext,
	.mmap = map_io_page,
	.mmap_free = free_io_page,
	INIT_RDMA_OBJ_SIZE(ib_ucontext, ndv_ib_context, ib),
};

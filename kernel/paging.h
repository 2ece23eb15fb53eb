/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * On-demand regions. A mirror holds the pages of a region that the device may touch, without a
 * reference: the kernel tells it before it changes one. Each context's pager takes the faults, one
 * at a time and with no lock held. So a fault that never ends holds up only that context's others,
 * and nothing ever waits for the pager but the unloading of the module.
 */
#ifndef NDV_KERNEL_PAGING_H
#define NDV_KERNEL_PAGING_H

#include <linux/kref.h>
#include <linux/mmu_notifier.h>

#include "kernel/driver.h"

#ifndef CONFIG_MMU_NOTIFIER
#error "ndverbs needs a kernel with CONFIG_INFINIBAND_ON_DEMAND_PAGING"
#endif

/* Pages are counted from the one in which the region starts. */
struct ndv_mirror {
	struct kref references;
	struct mmu_interval_notifier notifier;
	struct ndv_pager *pager;
	u64 serial;
	bool closed;	    /* its region has gone */
	unsigned long base; /* the first page's address */
	unsigned long last;
	struct xarray pages; /* their addresses, tagged if they may be written */
	unsigned int epoch;  /* its lowest bit chooses the count that new holders take */
	atomic_t holders[2];
};

struct ndv_page_range {
	unsigned long first;
	unsigned long last;
};

/* mirror.c. All but the first two may sleep. */
void ndv_mirror_get(struct ndv_mirror *mirror);
/* Drops from @range the pages at its start that are there. Returns whether that is all of them. */
bool ndv_mirror_has(struct ndv_mirror *mirror, struct ndv_page_range *range, bool writes);
struct ndv_mirror *ndv_mirror_create(struct ndv_pager *pager, u64 address, u64 length);
void ndv_mirror_close(struct ndv_mirror *mirror);
void ndv_mirror_put(struct ndv_mirror *mirror);
/* In the region's address space. Stops at a hole, which then starts @range. */
int ndv_mirror_fill(struct ndv_mirror *mirror, struct ndv_page_range *range, bool writes,
		    bool may_fault);

/* persistence.c. Both fail unless all of the range is a shared mapping of files on storage. */
int ndv_check_persistence(struct mm_struct *mm, unsigned long start, unsigned long length);
int ndv_write_back(struct mm_struct *mm, unsigned long start, unsigned long length);

/* pager.c */
void ndv_pagers_exit(void);
struct ndv_pager *ndv_pager_create(void);
/* Before its first job. */
int ndv_pager_prepare(struct ndv_pager *pager);
void ndv_pager_get(struct ndv_pager *pager);
void ndv_pager_put(struct ndv_pager *pager);
enum ndv_paging ndv_ib_serve_pages(void *host, void *qp_owner, struct ndv_page_request *request);
void ndv_ib_forget_pages(void *qp_owner);
int ndv_ib_advise_mr(struct ib_pd *ibpd, enum ib_uverbs_advise_mr_advice kind, u32 flags,
		     struct ib_sge *list, u32 count, struct uverbs_attr_bundle *attrs);

#endif

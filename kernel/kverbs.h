/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The provider for consumers in the kernel, the MAD layer first of all. It speaks the same ABI as
 * a process does, with rings that it allocates itself. It offers datagram QPs.
 *
 * Posting and polling work from any context, interrupts off included.
 */
#ifndef NDV_KERNEL_KVERBS_H
#define NDV_KERNEL_KVERBS_H

#include <linux/vmalloc.h>

#include "abi/doorbell.h"
#include "kernel/driver.h"

extern const struct ib_device_ops ndv_kverbs_cq_ops;
extern const struct ib_device_ops ndv_kverbs_qp_ops;

/* The alloc functions fill in the request for the engine. The free ones ignore a process's. */
int ndv_kverbs_cq_alloc(struct ndv_ib_cq *cq, u32 cqe, struct ndv_cq_request *request);
void ndv_kverbs_cq_free(struct ndv_ib_cq *cq);
void ndv_kverbs_cq_notify(struct ndv_kverbs_cq *kcq);
/* Drops the completions of a QP that writes no more, once no poll or handler deals with them. */
void ndv_kverbs_cq_sweep(struct ib_cq *ibcq, u32 qpn);

int ndv_kverbs_qp_alloc(struct ndv_ib_qp *qp, const struct ndv_qp_init *init,
			struct ndv_qp_request *request);
/* Lets polls find the QP, once it has its number. */
int ndv_kverbs_qp_add(struct ndv_ib_qp *qp);
void ndv_kverbs_qp_free(struct ndv_ib_qp *qp);
void ndv_kverbs_qp_set_state(struct ndv_ib_qp *qp, enum ib_qp_state state);
/* Frees a queue's entries up to a completed one and returns its id. Needs that CQ's lock. */
u64 ndv_kverbs_qp_retire(struct ndv_ib_qp *qp, bool is_send, u16 wqe_index);

/* A ring starts a page, and its records, which may not cross one, have the page after it. */
static inline void *ndv_kverbs_alloc_ring(u32 bytes)
{
	return vzalloc(PAGE_ALIGN(bytes) + PAGE_SIZE);
}

static inline void *ndv_kverbs_records(void *ring, u32 bytes)
{
	return ring + PAGE_ALIGN(bytes);
}

static inline struct ndv_mapping ndv_kverbs_mapping(enum ndv_mapping_kind kind,
						    enum ndv_mapping_access access,
						    const void *memory, size_t length)
{
	return (struct ndv_mapping){
		.kind = kind,
		.access = access,
		.address = (uintptr_t)memory,
		.length = length,
	};
}

#define ndv_kverbs_record_mapping(access, record) \
	ndv_kverbs_mapping(NDV_MAPPING_COALESCED, access, record, sizeof(*(record)))

#endif

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The provider for consumers in the kernel, such as the MAD layer and storage. It speaks the same
 * ABI as a process does, with rings that it allocates itself.
 *
 * Posting and polling work from any context, interrupts off included, and never sleep or allocate.
 */
#ifndef NDV_KERNEL_KVERBS_H
#define NDV_KERNEL_KVERBS_H

#include <linux/vmalloc.h>

#include "abi/doorbell.h"
#include "abi/encode.h"
#include "kernel/driver.h"

extern const struct ib_device_ops ndv_kverbs_cq_ops;
extern const struct ib_device_ops ndv_kverbs_mr_ops;
extern const struct ib_device_ops ndv_kverbs_qp_ops;
extern const struct ib_device_ops ndv_kverbs_srq_ops;

#define NDV_KVERBS_MAX_PAGES 65536 /* of a fast region */

struct ndv_kverbs_queue {
	struct ndv_ring_geometry geometry;
	void *ring;
	u64 *wr_ids;
	u32 max_sge;
	u32 posted;
	u32 retired; /* written under the CQ's lock */
};

struct ndv_kverbs_qp_records {
	struct ndv_producer_record send;
	struct ndv_recv_record recv;
};

struct ndv_kverbs_qp {
	spinlock_t lock;	/* of the posting side */
	enum ib_qp_state state; /* the last that the consumer asked for */
	u32 max_inline_data;
	struct ndv_kverbs_queue send;
	struct ndv_kverbs_queue recv;
	struct ndv_kverbs_qp_records *records;
	u64 wr_ids[];
};

/* The alloc functions fill in the request for the engine. The free ones ignore a process's. */
int ndv_kverbs_cq_alloc(struct ndv_ib_cq *cq, u32 cqe, struct ndv_cq_request *request);
void ndv_kverbs_cq_free(struct ndv_ib_cq *cq);
void ndv_kverbs_cq_notify(struct ndv_kverbs_cq *kcq);
/* Drops the completions of a QP that writes no more, once no poll or handler deals with them. */
void ndv_kverbs_cq_sweep(struct ib_cq *ibcq, struct ndv_ib_qp *qp);

int ndv_kverbs_qp_alloc(struct ndv_ib_qp *qp, const struct ndv_qp_init *init,
			struct ndv_qp_request *request);
/* Lets polls find the QP, once it has its number. */
int ndv_kverbs_qp_add(struct ndv_ib_qp *qp);
/* Before a QP is destroyed: waits for the handlers that its consumer does not wait for. */
void ndv_kverbs_qp_quiesce(struct ndv_ib_qp *qp);
void ndv_kverbs_qp_free(struct ndv_ib_qp *qp);
void ndv_kverbs_qp_set_state(struct ndv_ib_qp *qp, enum ib_qp_state state);
/* Frees a queue's entries up to a completed one and returns its id. Needs that CQ's lock. */
u64 ndv_kverbs_qp_retire(struct ndv_ib_qp *qp, bool is_send, u16 wqe_index);
/* The entry for a request, or an error. It is posted by a step of the queue's count. */
void *ndv_kverbs_next_entry(struct ndv_kverbs_queue *queue, u64 wr_id, int num_sge);
void ndv_kverbs_ring_doorbell(struct ndv_ib_qp *qp);
int ndv_kverbs_post_send(struct ib_qp *ibqp, const struct ib_send_wr *wr,
			 const struct ib_send_wr **bad_wr);

int ndv_kverbs_srq_alloc(struct ndv_ib_srq *srq, const struct ndv_srq_attr *attr,
			 struct ndv_srq_request *request);
void ndv_kverbs_srq_free(struct ndv_ib_srq *srq);
u64 ndv_kverbs_srq_retire(struct ndv_ib_srq *srq, u16 slot);

u64 ndv_kverbs_mr_load(void *owner, struct ndv_memory *memory);
void ndv_kverbs_mr_free(struct ndv_ib_mr *mr);

static inline const struct ndv_element *ndv_kverbs_elements(const struct ib_sge *list)
{
	static_assert(NDV_IS_ELEMENT(struct ib_sge));

	return (const struct ndv_element *)list;
}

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

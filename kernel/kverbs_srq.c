// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Posts receives, for an SRQ of the kernel. */
#include <linux/slab.h>

#include "kernel/kverbs.h"

struct ndv_kverbs_srq {
	spinlock_t lock; /* inside a CQ's */
	struct ndv_srq_list free;
	struct ndv_producer_record *record;
	u32 max_sge;
	u32 posted;
	u64 wr_ids[];
};

int ndv_kverbs_srq_alloc(struct ndv_ib_srq *srq, const struct ndv_srq_attr *attr,
			 struct ndv_srq_request *request)
{
	struct ndv_srq_geometry geometry;
	u32 bytes = ndv_srq_geometry_for(attr->max_wr, attr->max_sge, &geometry);
	struct ndv_kverbs_srq *ksrq;
	void *ring;

	if (!bytes)
		return -EINVAL;
	ksrq = kvzalloc(struct_size(ksrq, wr_ids, geometry.ring.entries), GFP_KERNEL);
	ring = ndv_kverbs_alloc_ring(bytes);
	if (!ksrq || !ring) {
		kvfree(ksrq);
		vfree(ring);
		return -ENOMEM;
	}
	spin_lock_init(&ksrq->lock);
	ksrq->free = (struct ndv_srq_list){ .memory = ring, .ring = geometry.ring };
	ndv_srq_append_from(&ksrq->free, 1);
	ksrq->record = ndv_kverbs_records(ring, bytes);
	ksrq->max_sge = geometry.max_sge;
	srq->kverbs = ksrq;

	request->mappings[NDV_SRQ_RING] =
		ndv_kverbs_mapping(NDV_MAPPING_MEMORY, NDV_MAPPING_READ, ring, bytes);
	request->mappings[NDV_SRQ_RECORD] =
		ndv_kverbs_record_mapping(NDV_MAPPING_READ, ksrq->record);
	return 0;
}

void ndv_kverbs_srq_free(struct ndv_ib_srq *srq)
{
	if (!srq->kverbs)
		return;
	vfree(srq->kverbs->free.memory);
	kvfree(srq->kverbs);
}

u64 ndv_kverbs_srq_retire(struct ndv_ib_srq *srq, u16 slot)
{
	struct ndv_kverbs_srq *ksrq = srq->kverbs;
	u64 wr_id;

	spin_lock(&ksrq->lock);
	wr_id = ksrq->wr_ids[slot];
	ndv_srq_append(&ksrq->free, slot);
	spin_unlock(&ksrq->lock);
	return wr_id;
}

static int write_shared_recv(struct ndv_kverbs_srq *ksrq, const struct ib_recv_wr *wr)
{
	if ((u32)wr->num_sge > ksrq->max_sge)
		return -EINVAL;
	if (ndv_srq_is_full(&ksrq->free))
		return -ENOMEM;
	ksrq->wr_ids[ksrq->free.head] = wr->wr_id;
	ndv_encode_scatter_list(ndv_srq_claim(&ksrq->free), ksrq->max_sge,
				ndv_kverbs_elements(wr->sg_list), wr->num_sge);
	ksrq->posted++;
	return 0;
}

static int post_srq_recv(struct ib_srq *ibsrq, const struct ib_recv_wr *wr,
			 const struct ib_recv_wr **bad_wr)
{
	struct ndv_kverbs_srq *ksrq = to_ndv_srq(ibsrq)->kverbs;
	unsigned long flags;
	int err = 0;

	spin_lock_irqsave(&ksrq->lock, flags);
	for (; wr; wr = wr->next) {
		err = write_shared_recv(ksrq, wr);
		if (err) {
			*bad_wr = wr;
			break;
		}
	}
	/* The device reads the entries as soon as it sees the count. */
	smp_store_release(&ksrq->record->posted, cpu_to_be32(ksrq->posted));
	spin_unlock_irqrestore(&ksrq->lock, flags);
	return err;
}

const struct ib_device_ops ndv_kverbs_srq_ops = {
	.post_srq_recv = post_srq_recv,
};

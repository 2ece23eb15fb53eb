// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Polling and arming, for a CQ of the kernel. */
#include <linux/slab.h>

#include "abi/decode.h"
#include "kernel/kverbs.h"

NDV_SAME_VALUE(NDV_WC_RNR_RETRY_EXC_ERR, IB_WC_RNR_RETRY_EXC_ERR);
NDV_SAME_VALUE(NDV_WC_GENERAL_ERR, IB_WC_GENERAL_ERR);
NDV_SAME_VALUE(NDV_WC_LOCAL_INVAL, IB_WC_LOCAL_INV);
NDV_SAME_VALUE(NDV_WC_RECV_WRITE_IMM, IB_WC_RECV_RDMA_WITH_IMM);

struct ndv_kverbs_cq_records {
	struct ndv_cq_record consumer;
	struct ndv_arm_sequence sequence;
};

struct ndv_kverbs_cq {
	struct ib_cq *ib;
	struct work_struct notification;
	spinlock_t lock; /* of the consumer's side */
	struct ndv_cqe *ring;
	struct ndv_kverbs_cq_records *records;
	u32 entries;
	u32 consumed;
};

/* A consumer's handler may post, so it cannot run under the engine's locks. */
static void call_consumer(struct work_struct *work)
{
	struct ib_cq *ibcq = container_of(work, struct ndv_kverbs_cq, notification)->ib;

	/* Handlers expect an interrupt, whose end runs the softirq that they may raise. */
	local_bh_disable();
	if (ibcq->comp_handler)
		ibcq->comp_handler(ibcq, ibcq->cq_context);
	local_bh_enable();
}

static int next_cpu(void)
{
	const unsigned int cpu = cpumask_next(raw_smp_processor_id(), cpu_online_mask);

	return (int)(cpu < nr_cpu_ids ? cpu : cpumask_first(cpu_online_mask));
}

/*
 * A CQ of ib_alloc_cq() has the core's own handler, which only schedules the polling. A softirq is
 * raised at once. But a polling worker would be woken on the poster's CPU and preempt it, one
 * completion at a time, so it is woken from the next CPU.
 */
void ndv_kverbs_cq_notify(struct ndv_kverbs_cq *kcq)
{
	if (kcq->ib->wc && kcq->ib->poll_ctx == IB_POLL_SOFTIRQ)
		kcq->ib->comp_handler(kcq->ib, kcq->ib->cq_context);
	else
		queue_work_on(next_cpu(), ndv_ib_kernel_queue, &kcq->notification);
}

int ndv_kverbs_cq_alloc(struct ndv_ib_cq *cq, u32 cqe, struct ndv_cq_request *request)
{
	struct ndv_ring_geometry geometry;
	u32 bytes = ndv_cq_geometry_for(cqe, sizeof(struct ndv_cqe), &geometry);
	struct ndv_kverbs_cq *kcq;

	if (!bytes)
		return -EINVAL;
	kcq = kzalloc(sizeof(*kcq), GFP_KERNEL);
	if (!kcq)
		return -ENOMEM;
	kcq->ring = ndv_kverbs_alloc_ring(bytes);
	if (!kcq->ring) {
		kfree(kcq);
		return -ENOMEM;
	}
	kcq->ib = &cq->ib;
	kcq->records = ndv_kverbs_records(kcq->ring, bytes);
	kcq->entries = geometry.entries;
	INIT_WORK(&kcq->notification, call_consumer);
	spin_lock_init(&kcq->lock);
	for (u32 i = 0; i < kcq->entries; i++)
		kcq->ring[i].owner_sr_opcode = NDV_CQE_OWNER;
	cq->kverbs = kcq;

	request->entry_size = sizeof(struct ndv_cqe);
	request->mappings[NDV_CQ_RING] =
		ndv_kverbs_mapping(NDV_MAPPING_MEMORY, NDV_MAPPING_WRITE, kcq->ring, bytes);
	request->mappings[NDV_CQ_RECORD] =
		ndv_kverbs_record_mapping(NDV_MAPPING_READ, &kcq->records->consumer);
	request->mappings[NDV_CQ_ARM_SEQUENCE] =
		ndv_kverbs_record_mapping(NDV_MAPPING_WRITE, &kcq->records->sequence);
	return 0;
}

void ndv_kverbs_cq_free(struct ndv_ib_cq *cq)
{
	if (!cq->kverbs)
		return;
	cancel_work_sync(&cq->kverbs->notification);
	vfree(cq->kverbs->ring);
	kfree(cq->kverbs);
}

static struct ndv_cqe *slot(const struct ndv_kverbs_cq *kcq, u32 count)
{
	return &kcq->ring[count & (kcq->entries - 1)];
}

static bool is_written(const struct ndv_kverbs_cq *kcq, u32 count)
{
	/* Pairs with the device's release of this byte, which it stores after the others. */
	u8 owner = smp_load_acquire(&slot(kcq, count)->owner_sr_opcode);

	return !(owner & NDV_CQE_OWNER) == !(count & kcq->entries);
}

static void publish_consumed(struct ndv_kverbs_cq *kcq)
{
	/* The device may overwrite the slots as soon as it sees the count. */
	smp_store_release(&kcq->records->consumer.consumed,
			  cpu_to_be32(kcq->consumed & NDV_CQ_COUNT_MASK));
}

/* The others move towards the producer, in order, each taking on its new slot's owner bit. */
void ndv_kverbs_cq_sweep(struct ib_cq *ibcq, struct ndv_ib_qp *qp)
{
	struct ndv_kverbs_cq *kcq = to_ndv_cq(ibcq)->kverbs;
	unsigned long flags;
	u32 end, dropped = 0;

	/* ib_free_cq() cancels the consumer's work first, which a late handler would queue anew. */
	flush_work(&kcq->notification);
	spin_lock_irqsave(&kcq->lock, flags);
	for (end = kcq->consumed; end - kcq->consumed < kcq->entries && is_written(kcq, end);)
		end++;
	while (end-- != kcq->consumed) {
		struct ndv_cqe cqe = *slot(kcq, end);
		struct ndv_cqe *to = slot(kcq, end + dropped);

		if (ndv_cqe_qpn(&cqe) == qp->ib.qp_num) {
			if (qp->ib.srq && !ndv_cqe_is_send(&cqe))
				ndv_kverbs_srq_retire(to_ndv_srq(qp->ib.srq), ndv_cqe_index(&cqe));
			dropped++;
			continue;
		}
		cqe.owner_sr_opcode &= ~NDV_CQE_OWNER;
		cqe.owner_sr_opcode |= to->owner_sr_opcode & NDV_CQE_OWNER;
		*to = cqe;
	}
	kcq->consumed += dropped;
	publish_consumed(kcq);
	spin_unlock_irqrestore(&kcq->lock, flags);
}

static int flags_of(const struct ndv_completion *completion)
{
	return (completion->flags & NDV_WC_GRH ? IB_WC_GRH | IB_WC_WITH_NETWORK_HDR_TYPE : 0) |
	       (completion->flags & NDV_WC_WITH_IMM ? IB_WC_WITH_IMM : 0) |
	       (completion->flags & NDV_WC_WITH_INV ? IB_WC_WITH_INVALIDATE : 0);
}

static void read_completion(struct ndv_ib_qp *qp, const struct ndv_cqe *cqe, struct ib_wc *wc)
{
	struct ndv_completion completion = {};

	ndv_decode_completion(cqe, &completion);
	*wc = (struct ib_wc){
		.wr_id = ndv_kverbs_qp_retire(qp, ndv_cqe_is_send(cqe), ndv_cqe_index(cqe)),
		.status = completion.status,
		.opcode = completion.opcode == NDV_WC_FAST_REG ? IB_WC_REG_MR : completion.opcode,
		.vendor_err = completion.vendor_err,
		.byte_len = completion.byte_len,
		.qp = &qp->ib,
		.ex.invalidate_rkey = completion.invalidated_key, /* or the immediate data */
		.src_qp = completion.source_qpn,
		.wc_flags = flags_of(&completion),
		.port_num = NDV_PORT,
		.network_hdr_type =
			completion.sl == NDV_CQE_SL_IPV4 ? RDMA_NETWORK_IPV4 : RDMA_NETWORK_IPV6,
	};
}

static int poll_cq(struct ib_cq *ibcq, int wanted, struct ib_wc *wc)
{
	struct xarray *qps = &to_ndv_device(ibcq->device)->kernel_qps;
	struct ndv_kverbs_cq *kcq = to_ndv_cq(ibcq)->kverbs;
	unsigned long flags;
	int found = 0;

	spin_lock_irqsave(&kcq->lock, flags);
	while (found < wanted && is_written(kcq, kcq->consumed)) {
		const struct ndv_cqe cqe = *slot(kcq, kcq->consumed++);

		/* Before the request's entry, or another post could overrun a CQ that just fits. */
		publish_consumed(kcq);
		read_completion(xa_load(qps, ndv_cqe_qpn(&cqe)), &cqe, &wc[found++]);
	}
	spin_unlock_irqrestore(&kcq->lock, flags);
	return found;
}

static int req_notify_cq(struct ib_cq *ibcq, enum ib_cq_notify_flags notify)
{
	struct ndv_kverbs_cq *kcq = to_ndv_cq(ibcq)->kverbs;
	__be32 *arm = &kcq->records->consumer.arm;
	u32 sequence, command = NDV_CQ_ARM_NEXT;
	unsigned long flags;
	bool missed;

	spin_lock_irqsave(&kcq->lock, flags);
	sequence = be32_to_cpu(READ_ONCE(kcq->records->sequence.events));
	sequence = (sequence & NDV_CQ_ARM_SEQUENCE_MASK) << NDV_CQ_ARM_SEQUENCE_SHIFT;
	/* A CQ that is armed for any completion stays so. */
	if ((notify & IB_CQ_SOLICITED_MASK) == IB_CQ_SOLICITED &&
	    be32_to_cpu(*arm) != (sequence | NDV_CQ_ARM_NEXT))
		command = NDV_CQ_ARM_SOLICITED;
	/* Either the device sees the CQ armed, or the look below sees its completion. */
	/* NOLINTNEXTLINE(bugprone-branch-clone): inside the kernel's macro */
	smp_store_mb(*arm, cpu_to_be32(sequence | command));
	missed = is_written(kcq, kcq->consumed);
	spin_unlock_irqrestore(&kcq->lock, flags);
	return missed && (notify & IB_CQ_REPORT_MISSED_EVENTS);
}

const struct ib_device_ops ndv_kverbs_cq_ops = {
	.poll_cq = poll_cq,
	.req_notify_cq = req_notify_cq,
};

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Polling and arming, for a CQ of the kernel. */
#include <linux/slab.h>

#include "kernel/kverbs.h"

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

void ndv_kverbs_cq_notify(struct ndv_kverbs_cq *kcq)
{
	queue_work(ndv_ib_kernel_queue, &kcq->notification);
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

static u32 cqe_qpn(const struct ndv_cqe *cqe)
{
	return be32_to_cpu(cqe->my_qpn) & NDV_QPN_MASK;
}

static void publish_consumed(struct ndv_kverbs_cq *kcq)
{
	/* The device may overwrite the slots as soon as it sees the count. */
	smp_store_release(&kcq->records->consumer.consumed,
			  cpu_to_be32(kcq->consumed & NDV_CQ_COUNT_MASK));
}

/* The others move towards the producer, in order, each taking on its new slot's owner bit. */
void ndv_kverbs_cq_sweep(struct ib_cq *ibcq, u32 qpn)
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

		if (cqe_qpn(&cqe) == qpn) {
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

/* A datagram QP has no responder to hear from, and so only local errors. */
static enum ib_wc_status error_status(enum ndv_syndrome syndrome)
{
	switch (syndrome) {
	case NDV_LOCAL_LENGTH_ERR:
		return IB_WC_LOC_LEN_ERR;
	case NDV_LOCAL_QP_OP_ERR:
		return IB_WC_LOC_QP_OP_ERR;
	case NDV_LOCAL_PROT_ERR:
		return IB_WC_LOC_PROT_ERR;
	case NDV_WR_FLUSH_ERR:
		return IB_WC_WR_FLUSH_ERR;
	default:
		return IB_WC_GENERAL_ERR;
	}
}

static void read_datagram(const struct ndv_cqe *cqe, u8 opcode, struct ib_wc *wc)
{
	bool ipv4 = be16_to_cpu(cqe->sl_vid) >> NDV_CQE_SL_SHIFT == NDV_CQE_SL_IPV4;

	wc->byte_len = be32_to_cpu(cqe->byte_cnt);
	wc->src_qp = be32_to_cpu(cqe->g_mlpath_rqpn) & NDV_QPN_MASK;
	wc->network_hdr_type = ipv4 ? RDMA_NETWORK_IPV4 : RDMA_NETWORK_IPV6;
	wc->wc_flags = IB_WC_GRH | IB_WC_WITH_NETWORK_HDR_TYPE;
	if (opcode == NDV_CQE_RECV_SEND_IMM) {
		wc->wc_flags |= IB_WC_WITH_IMM;
		wc->ex.imm_data = cqe->imm_inval;
	}
}

static void read_completion(struct ndv_ib_qp *qp, const struct ndv_cqe *cqe, struct ib_wc *wc)
{
	bool is_send = cqe->owner_sr_opcode & NDV_CQE_IS_SEND;
	u8 opcode = cqe->owner_sr_opcode & NDV_CQE_OPCODE_MASK;

	*wc = (struct ib_wc){
		.wr_id = ndv_kverbs_qp_retire(qp, is_send, be16_to_cpu(cqe->wqe_index)),
		.opcode = is_send ? IB_WC_SEND : IB_WC_RECV,
		.qp = &qp->ib,
		.port_num = NDV_PORT,
	};
	if (opcode == NDV_CQE_ERROR) {
		wc->status = error_status(cqe->syndrome);
		wc->vendor_err = cqe->vendor_err;
	} else if (!is_send) {
		read_datagram(cqe, opcode, wc);
	}
}

static int poll_cq(struct ib_cq *ibcq, int wanted, struct ib_wc *wc)
{
	struct xarray *qps = &to_ndv_device(ibcq->device)->kernel_qps;
	struct ndv_kverbs_cq *kcq = to_ndv_cq(ibcq)->kverbs;
	unsigned long flags;
	int found = 0;

	spin_lock_irqsave(&kcq->lock, flags);
	for (; found < wanted && is_written(kcq, kcq->consumed); kcq->consumed++) {
		const struct ndv_cqe *cqe = slot(kcq, kcq->consumed);
		struct ndv_ib_qp *qp = xa_load(qps, cqe_qpn(cqe));

		if (qp)
			read_completion(qp, cqe, &wc[found++]);
	}
	publish_consumed(kcq);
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

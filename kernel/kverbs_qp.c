// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Posting, for a datagram QP of the kernel. */
#include <linux/slab.h>

#include "kernel/kverbs.h"

#define NDV_KVERBS_SEND_FLAGS (IB_SEND_SIGNALED | IB_SEND_SOLICITED | IB_SEND_FENCE)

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
	struct ndv_kverbs_queue send;
	struct ndv_kverbs_queue recv;
	struct ndv_kverbs_qp_records *records;
	u64 wr_ids[];
};

struct ndv_datagram_entry {
	struct ndv_wqe_ctrl_seg ctrl;
	struct ndv_wqe_datagram_seg datagram;
	struct ndv_wqe_data_seg data[];
};

int ndv_kverbs_qp_alloc(struct ndv_ib_qp *qp, const struct ndv_qp_init *init,
			struct ndv_qp_request *request)
{
	struct ndv_kverbs_qp *kqp;
	struct ndv_qp_geometry g;
	void *ring;
	u32 bytes;

	if (!ndv_qp_is_datagram(init->type) || init->caps.max_inline_data)
		return -EOPNOTSUPP;
	bytes = ndv_qp_geometry_for(init->type, &init->caps, false, &g);
	if (!bytes)
		return -EINVAL;
	kqp = kvzalloc(struct_size(kqp, wr_ids, g.send.entries + g.recv.entries), GFP_KERNEL);
	ring = ndv_kverbs_alloc_ring(bytes);
	if (!kqp || !ring) {
		kvfree(kqp);
		vfree(ring);
		return -ENOMEM;
	}
	spin_lock_init(&kqp->lock);
	kqp->send = (struct ndv_kverbs_queue){
		.geometry = g.send,
		.ring = ring,
		.wr_ids = kqp->wr_ids,
		.max_sge = g.caps.max_send_sge,
	};
	kqp->recv = (struct ndv_kverbs_queue){
		.geometry = g.recv,
		.ring = ring + ndv_ring_bytes(g.send),
		.wr_ids = kqp->wr_ids + g.send.entries,
		.max_sge = g.caps.max_recv_sge,
	};
	kqp->records = ndv_kverbs_records(ring, bytes);
	qp->kverbs = kqp;

	request->mappings[NDV_QP_RING] =
		ndv_kverbs_mapping(NDV_MAPPING_MEMORY, NDV_MAPPING_READ, ring, bytes);
	request->mappings[NDV_QP_SEND_RECORD] =
		ndv_kverbs_record_mapping(NDV_MAPPING_READ, &kqp->records->send);
	request->mappings[NDV_QP_RECV_RECORD] =
		ndv_kverbs_record_mapping(NDV_MAPPING_MODIFY, &kqp->records->recv);
	return 0;
}

int ndv_kverbs_qp_add(struct ndv_ib_qp *qp)
{
	return xa_insert(&to_ndv_device(qp->ib.device)->kernel_qps, qp->ib.qp_num, qp, GFP_KERNEL);
}

static void sweep_completions(struct ndv_ib_qp *qp)
{
	ndv_kverbs_cq_sweep(qp->ib.send_cq, qp->ib.qp_num);
	ndv_kverbs_cq_sweep(qp->ib.recv_cq, qp->ib.qp_num);
}

void ndv_kverbs_qp_free(struct ndv_ib_qp *qp)
{
	struct xarray *qps = &to_ndv_device(qp->ib.device)->kernel_qps;

	if (!qp->kverbs)
		return;
	if (xa_cmpxchg(qps, qp->ib.qp_num, qp, NULL, 0) == qp)
		sweep_completions(qp);
	vfree(qp->kverbs->send.ring);
	kvfree(qp->kverbs);
}

void ndv_kverbs_qp_set_state(struct ndv_ib_qp *qp, enum ib_qp_state state)
{
	struct ndv_kverbs_qp *kqp = qp->kverbs;

	if (state == IB_QPS_RESET)
		sweep_completions(qp);
	spin_lock_irq(&kqp->lock);
	kqp->state = state;
	if (state == IB_QPS_RESET) {
		kqp->send.posted = kqp->send.retired = 0;
		kqp->recv.posted = kqp->recv.retired = 0;
		WRITE_ONCE(kqp->records->send.posted, 0);
		WRITE_ONCE(kqp->records->recv.posted, 0);
	}
	spin_unlock_irq(&kqp->lock);
}

static u64 *wr_id_slot(const struct ndv_kverbs_queue *queue, u32 count)
{
	return &queue->wr_ids[count & (queue->geometry.entries - 1)];
}

u64 ndv_kverbs_qp_retire(struct ndv_ib_qp *qp, bool is_send, u16 wqe_index)
{
	struct ndv_kverbs_queue *queue = is_send ? &qp->kverbs->send : &qp->kverbs->recv;
	u32 count = queue->retired + (u16)(wqe_index - queue->retired);
	u64 wr_id = *wr_id_slot(queue, count);

	/* A poster may reuse the id's slot as soon as it sees the count. */
	smp_store_release(&queue->retired, count + 1);
	return wr_id;
}

/* Returns the entry to fill in. It is posted once the queue's record says so. */
static void *claim_entry(struct ndv_kverbs_queue *queue, u64 wr_id, int num_sge)
{
	if ((u32)num_sge > queue->max_sge)
		return ERR_PTR(-EINVAL);
	/* Pairs with the release in ndv_kverbs_qp_retire(). */
	if (queue->posted - smp_load_acquire(&queue->retired) == queue->geometry.entries)
		return ERR_PTR(-ENOMEM);
	*wr_id_slot(queue, queue->posted) = wr_id;
	return queue->ring + ndv_ring_offset(queue->geometry, queue->posted++);
}

static void write_segments(struct ndv_wqe_data_seg *to, const struct ib_sge *sges, int count)
{
	for (int i = 0; i < count; i++) {
		to[i].byte_count = cpu_to_be32(sges[i].length);
		to[i].lkey = cpu_to_be32(sges[i].lkey);
		to[i].addr = cpu_to_be64(sges[i].addr);
	}
}

static bool is_datagram(const struct ib_send_wr *wr)
{
	return wr->opcode == IB_WR_SEND || wr->opcode == IB_WR_SEND_WITH_IMM;
}

static int check_send(const struct ndv_kverbs_qp *kqp, const struct ib_send_wr *wr)
{
	if (kqp->state < IB_QPS_RTS || (wr->send_flags & ~NDV_KVERBS_SEND_FLAGS))
		return -EINVAL;
	for (int i = 0; i < wr->num_sge; i++)
		if (wr->sg_list[i].length > NDV_MAX_SEG_LENGTH)
			return -EINVAL;
	/* ib_drain_sq() posts an RDMA write to any kind of QP, only to see it flushed. */
	if (!is_datagram(wr))
		return kqp->state == IB_QPS_ERR ? 0 : -EINVAL;
	return ud_wr(wr)->ah ? 0 : -EINVAL;
}

static void write_destination(struct ndv_wqe_datagram_seg *seg, const struct ib_ud_wr *wr)
{
	seg->ah = cpu_to_be32(ndv_ah_number(to_ndv_ah(wr->ah)->engine));
	seg->dqpn = cpu_to_be32(wr->remote_qpn);
	seg->qkey = cpu_to_be32(wr->remote_qkey);
}

static int write_send(struct ndv_kverbs_queue *queue, const struct ib_send_wr *wr)
{
	u32 owner = queue->posted & queue->geometry.entries ? NDV_WQE_OWNER : 0;
	struct ndv_datagram_entry *entry = claim_entry(queue, wr->wr_id, wr->num_sge);
	bool has_imm = wr->opcode == IB_WR_SEND_WITH_IMM;
	u32 flags = 0;

	if (IS_ERR(entry))
		return (int)PTR_ERR(entry);
	if (wr->send_flags & IB_SEND_SIGNALED)
		flags |= NDV_WQE_SIGNALLED;
	if (wr->send_flags & IB_SEND_SOLICITED)
		flags |= NDV_WQE_SOLICITED;
	memset(entry, 0, sizeof(*entry));
	entry->ctrl.owner_opcode = cpu_to_be32(owner | (has_imm ? NDV_WQE_SEND_IMM : NDV_WQE_SEND));
	entry->ctrl.fence_size = struct_size(entry, data, wr->num_sge) / NDV_WQE_UNIT;
	entry->ctrl.flags = cpu_to_be32(flags);
	if (has_imm)
		entry->ctrl.imm = wr->ex.imm_data;
	if (is_datagram(wr))
		write_destination(&entry->datagram, ud_wr(wr));
	write_segments(entry->data, wr->sg_list, wr->num_sge);
	return 0;
}

static int post_send(struct ib_qp *ibqp, const struct ib_send_wr *wr,
		     const struct ib_send_wr **bad_wr)
{
	struct ndv_ib_qp *qp = to_ndv_qp(ibqp);
	struct ndv_kverbs_qp *kqp = qp->kverbs;
	unsigned long flags;
	int err = 0;

	spin_lock_irqsave(&kqp->lock, flags);
	for (; wr; wr = wr->next) {
		err = check_send(kqp, wr) ?: write_send(&kqp->send, wr);
		if (err) {
			*bad_wr = wr;
			break;
		}
	}
	/* The device reads the entries as soon as it sees the count. */
	smp_store_release(&kqp->records->send.posted, cpu_to_be32(kqp->send.posted));
	spin_unlock_irqrestore(&kqp->lock, flags);
	ndv_doorbell_deferred(qp->engine);
	return err;
}

static int write_recv(struct ndv_kverbs_queue *queue, const struct ib_recv_wr *wr)
{
	const struct ndv_wqe_data_seg end = { .lkey = cpu_to_be32(NDV_END_OF_LIST_KEY) };
	struct ndv_wqe_data_seg *entry = claim_entry(queue, wr->wr_id, wr->num_sge);

	if (IS_ERR(entry))
		return (int)PTR_ERR(entry);
	write_segments(entry, wr->sg_list, wr->num_sge);
	if (wr->num_sge < queue->max_sge)
		entry[wr->num_sge] = end;
	return 0;
}

static int post_recv(struct ib_qp *ibqp, const struct ib_recv_wr *wr,
		     const struct ib_recv_wr **bad_wr)
{
	struct ndv_ib_qp *qp = to_ndv_qp(ibqp);
	struct ndv_kverbs_qp *kqp = qp->kverbs;
	unsigned long flags;
	int err = 0;

	spin_lock_irqsave(&kqp->lock, flags);
	for (; wr; wr = wr->next) {
		err = kqp->state == IB_QPS_RESET ? -EINVAL : write_recv(&kqp->recv, wr);
		if (err) {
			*bad_wr = wr;
			break;
		}
	}
	/* The device reads the entries as soon as it sees the count. */
	smp_store_release(&kqp->records->recv.posted, cpu_to_be32(kqp->recv.posted));
	spin_unlock_irqrestore(&kqp->lock, flags);
	/* Either the device sees the count after it has asked for a doorbell, or this sees it ask.
	 */
	smp_mb();
	if (READ_ONCE(kqp->records->recv.wants_doorbell))
		ndv_doorbell_deferred(qp->engine);
	return err;
}

const struct ib_device_ops ndv_kverbs_qp_ops = {
	.post_recv = post_recv,
	.post_send = post_send,
};

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The queues of a QP of the kernel, and its receives. */
#include <linux/slab.h>

#include "kernel/kverbs.h"

int ndv_kverbs_qp_alloc(struct ndv_ib_qp *qp, const struct ndv_qp_init *init,
			struct ndv_qp_request *request)
{
	struct ndv_kverbs_qp *kqp;
	struct ndv_qp_geometry g;
	void *ring;
	u32 bytes;

	bytes = ndv_qp_geometry_for(init->type, &init->caps, !!init->srq, &g);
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
	kqp->max_inline_data = g.caps.max_inline_data;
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
	if (!init->srq)
		request->mappings[NDV_QP_RECV_RECORD] =
			ndv_kverbs_record_mapping(NDV_MAPPING_MODIFY, &kqp->records->recv);
	return 0;
}

int ndv_kverbs_qp_add(struct ndv_ib_qp *qp)
{
	struct ndv_ib_device *dev = to_ndv_device(qp->ib.device);
	int err;

	mutex_lock(&dev->kernel_qps_lock);
	err = xa_insert(&dev->kernel_qps, qp->ib.qp_num, qp, GFP_NOIO);
	mutex_unlock(&dev->kernel_qps_lock);
	return err;
}

static void sweep_completions(struct ndv_ib_qp *qp)
{
	ndv_kverbs_cq_sweep(qp->ib.send_cq, qp);
	ndv_kverbs_cq_sweep(qp->ib.recv_cq, qp);
}

/* The MAD layer does not drain its QP, and a handler that is still running would post to it. */
void ndv_kverbs_qp_quiesce(struct ndv_ib_qp *qp)
{
	const struct ndv_qp_attr reset = { .state = NDV_QPS_RESET };
	struct ib_cq *ibcq = qp->ib.recv_cq;

	if (qp->ib.qp_type != IB_QPT_GSI || ibcq->poll_ctx != IB_POLL_UNBOUND_WORKQUEUE)
		return;
	ndv_qp_modify(qp->engine, &reset, NDV_QP_STATE);
	sweep_completions(qp);
	flush_work(&ibcq->work);
}

void ndv_kverbs_qp_free(struct ndv_ib_qp *qp)
{
	struct xarray *qps = &to_ndv_device(qp->ib.device)->kernel_qps;

	if (!qp->kverbs)
		return;
	if (xa_load(qps, qp->ib.qp_num) == qp) {
		sweep_completions(qp);
		xa_erase(qps, qp->ib.qp_num);
	}
	vfree(qp->kverbs->send.ring);
	kvfree(qp->kverbs);
}

void ndv_kverbs_qp_set_state(struct ndv_ib_qp *qp, enum ib_qp_state state)
{
	struct ndv_kverbs_qp *kqp = qp->kverbs;

	/* After a drain, consumers free what their handlers use before they destroy the QP. */
	if (state == IB_QPS_ERR)
		flush_work(&qp->events.work);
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

static u64 retire_up_to(struct ndv_kverbs_queue *queue, u16 wqe_index)
{
	u32 count = queue->retired + (u16)(wqe_index - queue->retired);
	u64 wr_id = *wr_id_slot(queue, count);

	/* A poster may reuse the id's slot as soon as it sees the count. */
	smp_store_release(&queue->retired, count + 1);
	return wr_id;
}

u64 ndv_kverbs_qp_retire(struct ndv_ib_qp *qp, bool is_send, u16 wqe_index)
{
	if (!is_send && qp->ib.srq)
		return ndv_kverbs_srq_retire(to_ndv_srq(qp->ib.srq), wqe_index);
	return retire_up_to(is_send ? &qp->kverbs->send : &qp->kverbs->recv, wqe_index);
}

void *ndv_kverbs_next_entry(struct ndv_kverbs_queue *queue, u64 wr_id, int num_sge)
{
	if ((u32)num_sge > queue->max_sge)
		return ERR_PTR(-EINVAL);
	/* Pairs with the release in retire_up_to(). */
	if (queue->posted - smp_load_acquire(&queue->retired) == queue->geometry.entries)
		return ERR_PTR(-ENOMEM);
	*wr_id_slot(queue, queue->posted) = wr_id;
	return queue->ring + ndv_ring_offset(queue->geometry, queue->posted);
}

/*
 * The engine's locks keep out softirqs, and let them run as they are released. A task may do both
 * whatever else it holds, as long as interrupts are on. They are kept out for the whole doorbell,
 * so that one poll finds all of its completions.
 */
void ndv_kverbs_ring_doorbell(struct ndv_ib_qp *qp)
{
	if (!in_task() || irqs_disabled()) {
		ndv_doorbell_deferred(qp->engine);
		return;
	}
	local_bh_disable();
	ndv_doorbell(to_ndv_pd(qp->ib.pd)->context, qp->ib.qp_num);
	local_bh_enable();
}

static int write_recv(struct ndv_ib_qp *qp, const struct ib_recv_wr *wr)
{
	struct ndv_kverbs_queue *queue = &qp->kverbs->recv;
	struct ndv_wqe_data_seg *list;

	if (qp->kverbs->state == IB_QPS_RESET || qp->ib.srq)
		return -EINVAL;
	list = ndv_kverbs_next_entry(queue, wr->wr_id, wr->num_sge);
	if (IS_ERR(list))
		return (int)PTR_ERR(list);
	ndv_encode_scatter_list(list, queue->max_sge, ndv_kverbs_elements(wr->sg_list),
				wr->num_sge);
	queue->posted++;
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
		err = write_recv(qp, wr);
		if (err) {
			*bad_wr = wr;
			break;
		}
	}
	/* The device reads the entries as soon as it sees the count. */
	smp_store_release(&kqp->records->recv.posted, cpu_to_be32(kqp->recv.posted));
	spin_unlock_irqrestore(&kqp->lock, flags);
	/* Either the device sees the count after it asks for a doorbell, or this sees it. */
	smp_mb();
	if (READ_ONCE(kqp->records->recv.wants_doorbell))
		ndv_kverbs_ring_doorbell(qp);
	return err;
}

const struct ib_device_ops ndv_kverbs_qp_ops = {
	.post_recv = post_recv,
	.post_send = ndv_kverbs_post_send,
};

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Posts send requests, for a QP of the kernel. */
#include "kernel/kverbs.h"

#define KNOWN_FLAGS (IB_SEND_FENCE | IB_SEND_SIGNALED | IB_SEND_SOLICITED | IB_SEND_INLINE)

NDV_SAME_VALUE(NDV_SEND_FENCE, IB_SEND_FENCE);
NDV_SAME_VALUE(NDV_SEND_SIGNALLED, IB_SEND_SIGNALED);
NDV_SAME_VALUE(NDV_SEND_SOLICITED, IB_SEND_SOLICITED);
NDV_SAME_VALUE(NDV_WR_READ, IB_WR_RDMA_READ);
NDV_SAME_VALUE(NDV_WR_SEND_INVAL, IB_WR_SEND_WITH_INV);

static bool is_datagram(const struct ib_send_wr *wr)
{
	return wr->opcode == IB_WR_SEND || wr->opcode == IB_WR_SEND_WITH_IMM;
}

/* The kernel has no windows. As for a process, the engine fails what a transport lacks. */
static int find_operation(const struct ib_send_wr *wr, struct ndv_send_operation *operation)
{
	if (wr->opcode == IB_WR_REG_MR)
		*operation = (struct ndv_send_operation){ NDV_WQE_FAST_REG, NDV_NO_PAYLOAD };
	else if ((u32)wr->opcode < NDV_WR_OPCODES && wr->opcode != IB_WR_BIND_MW)
		*operation = ndv_send_operation_of(wr->opcode);
	else
		return -EINVAL;
	return 0;
}

static int add_destination(struct ndv_send_writer *entry, const struct ndv_kverbs_qp *kqp,
			   const struct ib_send_wr *wr)
{
	ndv_send_add_datagram(entry);
	/* ib_drain_sq() posts an RDMA write to any kind of QP, only to see it flushed. */
	if (!is_datagram(wr))
		return kqp->state == IB_QPS_ERR ? 0 : -EINVAL;
	if (!ud_wr(wr)->ah)
		return -EINVAL;
	ndv_send_set_destination(entry, ndv_ah_number(to_ndv_ah(ud_wr(wr)->ah)->engine),
				 ud_wr(wr)->remote_qpn, ud_wr(wr)->remote_qkey);
	return 0;
}

static void add_operands(struct ndv_send_writer *entry, const struct ib_send_wr *wr)
{
	const struct ib_atomic_wr *atomic = atomic_wr(wr);
	const struct ib_reg_wr *reg = reg_wr(wr);

	switch (wr->opcode) {
	case IB_WR_SEND_WITH_INV:
		ndv_send_set_key_to_invalidate(entry, wr->ex.invalidate_rkey);
		break;
	case IB_WR_RDMA_WRITE:
	case IB_WR_RDMA_WRITE_WITH_IMM:
	case IB_WR_RDMA_READ:
		ndv_send_add_remote(entry, rdma_wr(wr)->remote_addr, rdma_wr(wr)->rkey);
		break;
	case IB_WR_ATOMIC_CMP_AND_SWP:
		ndv_send_add_remote(entry, atomic->remote_addr, atomic->rkey);
		ndv_send_add_atomic(entry, atomic->swap, atomic->compare_add);
		break;
	case IB_WR_ATOMIC_FETCH_AND_ADD:
		ndv_send_add_remote(entry, atomic->remote_addr, atomic->rkey);
		ndv_send_add_atomic(entry, atomic->compare_add, 0);
		break;
	case IB_WR_LOCAL_INV:
		ndv_send_add_invalidate(entry, wr->ex.invalidate_rkey);
		break;
	case IB_WR_REG_MR:
		ndv_send_add_fast_reg(entry, &(struct ndv_grant){ reg->key, reg->access,
								  reg->mr->iova, reg->mr->length });
		break;
	default:
		break;
	}
}

/* An element of inline data has a virtual address, whatever its key. */
static int add_inline(struct ndv_send_writer *entry, const struct ib_send_wr *wr, u32 limit)
{
	struct ndv_inline_data data = { .limit = limit };

	for (int i = 0; i < wr->num_sge; i++)
		if (!ndv_send_gather(entry, &data, wr->sg_list[i].addr, wr->sg_list[i].length))
			return -EINVAL;
	ndv_send_add_inline(entry, data);
	return 0;
}

static int add_elements(struct ndv_send_writer *entry, const struct ib_send_wr *wr)
{
	const struct ndv_element *elements = ndv_kverbs_elements(wr->sg_list);

	return ndv_send_add_elements(entry, elements, wr->num_sge) ? 0 : -EINVAL;
}

static int add_payload(struct ndv_send_writer *entry, const struct ndv_kverbs_qp *kqp,
		       const struct ib_send_wr *wr, enum ndv_payload_form form)
{
	if (form == NDV_NO_PAYLOAD)
		return 0;
	if (!(wr->send_flags & IB_SEND_INLINE))
		return add_elements(entry, wr);
	return form == NDV_ELEMENTS_OR_INLINE ? add_inline(entry, wr, kqp->max_inline_data) :
						-EINVAL;
}

static int write_send(struct ndv_ib_qp *qp, const struct ib_send_wr *wr)
{
	struct ndv_kverbs_qp *kqp = qp->kverbs;
	struct ndv_kverbs_queue *queue = &kqp->send;
	struct ndv_send_operation operation;
	struct ndv_send_writer entry;
	void *memory;
	int err = 0;

	if (kqp->state < IB_QPS_RTS || (wr->send_flags & ~KNOWN_FLAGS) ||
	    find_operation(wr, &operation))
		return -EINVAL;
	memory = ndv_kverbs_next_entry(queue, wr->wr_id, operation.payload ? wr->num_sge : 0);
	if (IS_ERR(memory))
		return (int)PTR_ERR(memory);
	entry = ndv_send_begin(memory, 1U << queue->geometry.shift, operation.opcode,
			       !!(queue->posted & queue->geometry.entries), wr->send_flags);
	if (wr->opcode == IB_WR_SEND_WITH_IMM || wr->opcode == IB_WR_RDMA_WRITE_WITH_IMM)
		entry.control->imm = wr->ex.imm_data;
	if (ndv_qp_is_datagram((enum ndv_qp_type)qp->ib.qp_type))
		err = add_destination(&entry, kqp, wr);
	else
		add_operands(&entry, wr);
	if (!err)
		err = add_payload(&entry, kqp, wr, operation.payload);
	queue->posted += !err;
	return err;
}

int ndv_kverbs_post_send(struct ib_qp *ibqp, const struct ib_send_wr *wr,
			 const struct ib_send_wr **bad_wr)
{
	struct ndv_ib_qp *qp = to_ndv_qp(ibqp);
	struct ndv_kverbs_qp *kqp = qp->kverbs;
	unsigned long flags;
	int err = 0;

	spin_lock_irqsave(&kqp->lock, flags);
	for (; wr; wr = wr->next) {
		err = write_send(qp, wr);
		if (err) {
			*bad_wr = wr;
			break;
		}
	}
	/* The device reads the entries as soon as it sees the count. */
	smp_store_release(&kqp->records->send.posted, cpu_to_be32(kqp->send.posted));
	spin_unlock_irqrestore(&kqp->lock, flags);
	ndv_kverbs_ring_doorbell(qp);
	return err;
}

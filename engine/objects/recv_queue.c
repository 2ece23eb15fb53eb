// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/objects/recv_queue.h"

#include "engine/objects/qp.h"

void ndv_recv_copy(struct ndv_recv *recv, const void *segs, u32 max_sge)
{
	const struct ndv_wqe_data_seg *posted = segs;

	for (recv->count = 0; recv->count < max_sge; recv->count++) {
		struct ndv_wqe_data_seg *seg = &recv->segs[recv->count];

		ndv_copy_from_ring(seg, &posted[recv->count], sizeof(*seg));
		if (seg->lkey == ndv_to_be32(NDV_END_OF_LIST_KEY))
			break;
	}
}

static struct ndv_recv_record *record_of(const struct ndv_qp *qp)
{
	return qp->mapped[NDV_QP_RECV_RECORD].address;
}

/* Reads the record only once what it last promised is used up, as the provider owns its line. */
enum ndv_take_result ndv_recv_look(struct ndv_qp *qp)
{
	u32 posted;

	if (ndv_likely(qp->recv_posted != qp->recv_taken))
		return NDV_TAKEN;
	posted = ndv_read_record(&record_of(qp)->posted);
	if (posted - qp->recv_taken > qp->geometry.recv.entries)
		return NDV_QUEUE_CORRUPT;
	qp->recv_posted = posted;
	return posted == qp->recv_taken ? NDV_NONE_POSTED : NDV_TAKEN;
}

const void *ndv_recv_entry(const struct ndv_qp *qp)
{
	return qp->recv_ring + ndv_ring_offset(qp->geometry.recv, qp->recv_taken);
}

enum ndv_take_result ndv_recv_take(struct ndv_qp *qp, struct ndv_recv *recv)
{
	enum ndv_take_result result;

	if (qp->srq)
		return ndv_srq_take(qp->srq, recv);
	result = ndv_recv_look(qp);
	if (result == NDV_TAKEN) {
		ndv_recv_copy(recv, ndv_recv_entry(qp), qp->geometry.caps.max_recv_sge);
		recv->index = (u16)qp->recv_taken++;
	}
	return result;
}

static void flush_known(struct ndv_qp *qp)
{
	while (qp->recv_taken != qp->recv_posted)
		ndv_qp_complete_error(qp, false, (u16)qp->recv_taken++, NDV_WR_FLUSH_ERR);
}

void ndv_recv_flush(struct ndv_qp *qp)
{
	flush_known(qp);
	/* Either a concurrent post sees the request for a doorbell, or this sees the post. */
	ndv_write_record(&record_of(qp)->wants_doorbell, 1);
	ndv_full_barrier();
	if (ndv_recv_look(qp) == NDV_TAKEN)
		flush_known(qp);
}

void ndv_recv_reset(struct ndv_qp *qp)
{
	qp->recv_posted = 0;
	qp->recv_taken = 0;
	if (!qp->srq)
		ndv_write_record(&record_of(qp)->wants_doorbell, 0);
}

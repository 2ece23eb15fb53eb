/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Where receives come from: a QP's own queue, or an SRQ. */
#ifndef NDV_ENGINE_RECV_QUEUE_H
#define NDV_ENGINE_RECV_QUEUE_H

#include "engine/objects/mappings.h"
#include "engine/objects/payload.h"

/* The engine's copy of one receive entry. */
struct ndv_recv {
	u16 index; /* what its completion reports */
	u32 count;
	struct ndv_wqe_data_seg *segs; /* with room for the longest list that the queue takes */
};

enum ndv_take_result {
	NDV_TAKEN,
	NDV_NONE_POSTED,
	NDV_QUEUE_CORRUPT,
};

struct ndv_srq {
	ndv_lock_t lock;
	struct ndv_srq_geometry geometry;
	u32 head; /* the next entry's slot */
	u32 taken;
	u32 limit;
	bool corrupt;
	struct ndv_mapped mapped[NDV_SRQ_MAPPINGS];

	struct ndv_pd *pd;
	void *owner;
	ndv_atomic_t users;
	ndv_mutex_t resize_mutex;
};

static inline struct ndv_sg_list ndv_recv_list(const struct ndv_recv *recv)
{
	return (struct ndv_sg_list){ recv->segs, recv->count };
}

/* Copies a scatter list of up to @max_sge segments out of a ring. */
void ndv_recv_copy(struct ndv_recv *recv, const void *segs, u32 max_sge);

enum ndv_take_result ndv_srq_take(struct ndv_srq *srq, struct ndv_recv *recv);

/* These need the QP's lock. */

/* For a QP without an SRQ: what taking a receive would give, and where that one lies. */
enum ndv_take_result ndv_recv_look(struct ndv_qp *qp);
const void *ndv_recv_entry(const struct ndv_qp *qp);
enum ndv_take_result ndv_recv_take(struct ndv_qp *qp, struct ndv_recv *recv);
/* Flushes the QP's own queue, and has the provider ring for whatever it posts later. */
void ndv_recv_flush(struct ndv_qp *qp);
void ndv_recv_reset(struct ndv_qp *qp);

#endif

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef NDV_ENGINE_CQ_H
#define NDV_ENGINE_CQ_H

#include "engine/objects/mappings.h"

struct ndv_cq {
	ndv_lock_t lock;
	struct ndv_ring_geometry ring;
	u32 produced;
	u32 room; /* free entries, as of the last look at the record */
	u32 events;
	bool notifies;
	bool is_timed;
	bool overrun;
	struct ndv_mapped mapped[NDV_CQ_MAPPINGS];

	struct ndv_context *context;
	void *owner;
	ndv_atomic_t users;
	ndv_mutex_t resize_mutex;
};

/* With the lock held: where the next completion goes. False if the CQ has overrun, now or before.
 */
bool ndv_cq_reserve(struct ndv_cq *cq, struct ndv_cqe **entry);
/* Stores the opcode and the owner bit, which show the entry, and releases the lock. */
void ndv_cq_publish(struct ndv_cq *cq, struct ndv_cqe *entry, u8 opcode, bool solicited)
	ndv_releases(&cq->lock);

#endif

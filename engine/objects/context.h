/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef NDV_ENGINE_CONTEXT_H
#define NDV_ENGINE_CONTEXT_H

#include "abi/doorbell.h"
#include "engine/objects/device.h"

#define NDV_RECORD_BUCKETS 128U

struct ndv_record_page;

struct ndv_context {
	struct ndv_device *device;
	void *owner;
	bool privileged;
	struct ndv_pin uar;

	ndv_mutex_t records_mutex;
	struct ndv_record_page *record_pages[NDV_RECORD_BUCKETS];

	ndv_leaf_lock_t ah_lock; /* held during a lookup, so that a withdrawal never sleeps */
	struct ndv_table ahs;

	ndv_mutex_t key_caches_mutex; /* held while they are emptied */
	ndv_leaf_lock_t key_caches_lock;
	struct ndv_qp *key_caches; /* the QPs that have a region in theirs */

	ndv_leaf_lock_t bitmap_lock;
	u32 awake_workers;
	struct ndv_qp *doorbell_bitmap[NDV_UAR_BUSY_BITS]; /* the QPs that share each bit of the UAR
							      page */
};

struct ndv_pd {
	struct ndv_context *context;
	u32 number;
	ndv_atomic_t users;
	ndv_atomic_t on_demand; /* of its regions */
};

/* Allocates an object and counts it against its limit. NULL stands for ENOMEM. */
void *ndv_object_alloc(struct ndv_context *context, enum ndv_resource resource, size_t size,
		       bool may_sleep);
void ndv_object_free(struct ndv_context *context, enum ndv_resource resource, void *object);

#endif

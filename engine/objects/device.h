/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * What all of a device's objects share.
 *
 * Lock order: a mutex, then one QP's lock, then the lock of one window, fast region, SRQ or CQ,
 * then a leaf.
 */
#ifndef NDV_ENGINE_DEVICE_H
#define NDV_ENGINE_DEVICE_H

#include "engine/engine.h"
#include "engine/inspector.h"
#include "engine/objects/table.h"

enum ndv_resource {
	NDV_RESOURCE_PD,
	NDV_RESOURCE_MR,
	NDV_RESOURCE_FAST_MR,
	NDV_RESOURCE_MW,
	NDV_RESOURCE_AH,
	NDV_RESOURCE_CQ,
	NDV_RESOURCE_SRQ,
	NDV_RESOURCE_QP,
	NDV_RESOURCES,
};

#define NDV_GROUP_BUCKETS 64U
#define NDV_DESTINATION_BUCKETS 256U

struct ndv_group;
struct ndv_destination;

/*
 * A QP's lock outlives it, so taking the lock is all that it takes to find the QP and keep it. Each
 * has a cache line to itself.
 */
struct ndv_qp_slot {
	union {
		struct {
			ndv_lock_t lock;
			struct ndv_qp *qp;
			u16 lives; /* counts the resets of all QPs that have had this number */
		};
		u8 line[64];
	};
};

#define NDV_QP_LEAVES ((NDV_QPN_MASK + 1) / NDV_QPN_BLOCK)

struct ndv_device {
	const struct ndv_host_ops *ops;
	void *host;
	u32 page_size;
	u32 budget;
	u32 mtu;
	u8 ports;
	bool leaving;
	const struct ndv_tap *tap;
	struct ndv_inspector *inspector;
	struct ndv_link loopback;
	struct ndv_table qp_numbers;
	struct ndv_table keys;
	ndv_waitqueue_t requester_idle;

	ndv_mutex_t
		mutex; /* for QP1, new slots, changes to the groups, and sums of the QPs' counts */
	bool has_gsi;
	ndv_leaf_lock_t groups_lock;
	struct ndv_group *groups[NDV_GROUP_BUCKETS];
	u32 group_count;

	u64 last_serial;
	ndv_atomic_t in_use[2][NDV_RESOURCES]; /* by users, and by privileged contexts */
	ndv_atomic_t waiting_datagrams;
	struct ndv_counts *counts; /* the host's, or @own_counts */
	struct ndv_counts own_counts;
	u64 first_events[NDV_EVENT_COUNTS];
	struct ndv_tally of_former_qps;		     /* under the mutex */
	struct ndv_qp_slot *qp_slots[NDV_QP_LEAVES]; /* added under the mutex */

	ndv_leaf_lock_t destinations_lock;
	struct ndv_destination *destinations[NDV_DESTINATION_BUCKETS];
};

/* @qpn may be anything. NULL if no QP has had a number of its block. */
static inline struct ndv_qp_slot *ndv_qp_slot(const struct ndv_device *device, u32 qpn)
{
	struct ndv_qp_slot *leaf;

	if (ndv_unlikely(qpn > NDV_QPN_MASK))
		return NULL;
	leaf = ndv_load_acquire(&device->qp_slots[qpn / NDV_QPN_BLOCK]);
	return ndv_likely(leaf) ? leaf + qpn % NDV_QPN_BLOCK : NULL;
}

static inline void ndv_count(struct ndv_device *device, enum ndv_counter counter)
{
	(void)ndv_fetch_add64(&device->counts->events[counter], 1);
}

/* For a number that a QP of this device has, or has had. */
static inline struct ndv_qp_slot *ndv_own_qp_slot(const struct ndv_device *device, u32 qpn)
{
	return device->qp_slots[qpn / NDV_QPN_BLOCK] + qpn % NDV_QPN_BLOCK;
}

/* Counts something that went wrong, and tells the host why. */
void ndv_note(struct ndv_device *device, enum ndv_counter counter, u32 qpn, const char *reason);

/* The same with values. @format is as for printf(). */
__attribute__((format(printf, 4, 5))) void ndv_note_values(struct ndv_device *device,
							   enum ndv_counter counter, u32 qpn,
							   const char *format, ...);

/* Notes why a command is refused, in the terms of the verbs, and comes to @err. */
#define ndv_refuse(device, err, ...) \
	(ndv_note_values(device, NDV_COUNT_REFUSED_COMMANDS, 0, __VA_ARGS__), (err))

/* 0, or else refuses the field @name with EINVAL. */
int ndv_check_range(struct ndv_device *device, const char *name, u64 value, u64 least, u64 most);

/* A number that this device never gives again, and never 0. */
static inline u64 ndv_next_serial(struct ndv_device *device)
{
	return ndv_fetch_add64(&device->last_serial, 1) + 1;
}

static inline u64 ndv_now(const struct ndv_device *device)
{
	return device->ops->now(device->host);
}

#endif

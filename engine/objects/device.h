/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * What all of a device's objects share.
 *
 * Lock order: a mutex, then one QP's lock, then the lock of one window, SRQ or CQ, then a leaf.
 */
#ifndef NDV_ENGINE_DEVICE_H
#define NDV_ENGINE_DEVICE_H

#include "engine/engine.h"
#include "engine/link.h"
#include "engine/objects/table.h"

enum ndv_resource {
	NDV_RESOURCE_PD,
	NDV_RESOURCE_MR,
	NDV_RESOURCE_MW,
	NDV_RESOURCE_AH,
	NDV_RESOURCE_CQ,
	NDV_RESOURCE_SRQ,
	NDV_RESOURCE_QP,
	NDV_RESOURCES,
};

#define NDV_GROUP_BUCKETS 64U

struct ndv_group;

struct ndv_device {
	const struct ndv_host_ops *ops;
	void *host;
	u32 page_size;
	u32 budget;
	u32 mtu;
	u8 ports;
	bool leaving;
	const struct ndv_tap *tap;
	struct ndv_link loopback;
	struct ndv_table qps;
	struct ndv_table keys;
	ndv_waitqueue_t requester_idle;

	ndv_mutex_t mutex; /* for QP1, changes to the groups, and sums of the QPs' counts */
	bool has_gsi;
	ndv_leaf_lock_t groups_lock;
	struct ndv_group *groups[NDV_GROUP_BUCKETS];
	u32 group_count;

	u64 last_serial;
	ndv_atomic_t in_use[2][NDV_RESOURCES]; /* by users, and by privileged contexts */
	u64 counters[NDV_COUNTERS];
};

static inline void ndv_count(struct ndv_device *device, enum ndv_counter counter)
{
	(void)ndv_fetch_add64(&device->counters[counter], 1);
}

/* Counts something that went wrong, and tells the host why. */
void ndv_note(struct ndv_device *device, enum ndv_counter counter, u32 qpn, const char *reason);

static inline int ndv_refuse(struct ndv_device *device, int err, const char *reason)
{
	ndv_note(device, NDV_COUNT_REFUSED_COMMANDS, 0, reason);
	return err;
}

/* A number that this device never gives again, and never 0. */
static inline u64 ndv_next_serial(struct ndv_device *device)
{
	return ndv_fetch_add64(&device->last_serial, 1) + 1;
}

static inline u64 ndv_now(const struct ndv_device *device)
{
	return device->ops->now(device->host);
}

/* Waits out direct accesses to whatever has been concealed. */
static inline void ndv_quiesce(const struct ndv_device *device)
{
	if (device->ops->exposure)
		device->ops->exposure->quiesce(device->host);
}

#endif

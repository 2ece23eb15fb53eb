// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/objects/device.h"

/* Long enough to hide a frame's fixed cost, short enough to copy under a spinlock. */
#define LOOPBACK_PAYLOAD (64U * 1024)
#define MAX_MTU 4096U

int ndv_device_create(const struct ndv_device_config *config, struct ndv_device **device)
{
	struct ndv_device *dev = ndv_alloc(sizeof(*dev), true);

	if (!dev)
		return -ENOMEM;
	if (ndv_table_init(&dev->qp_numbers, NDV_QPN_MASK + 1) ||
	    ndv_table_init(&dev->keys, NDV_KEY_SLOTS)) {
		ndv_device_destroy(dev);
		return -ENOMEM;
	}
	dev->keys.shuffled = true;
	dev->ops = config->ops;
	dev->host = config->host;
	dev->page_size = config->page_size;
	dev->budget = config->budget;
	dev->mtu = MAX_MTU;
	dev->ports = config->ports;
	dev->counts =
		dev->ops->counts ? dev->ops->counts->device_counts(dev->host) : &dev->own_counts;
	memcpy(dev->first_events, dev->counts->events, sizeof(dev->first_events));
	dev->loopback.max_payload = LOOPBACK_PAYLOAD;
	dev->loopback.max_read = NDV_READ_PART;
	ndv_waitqueue_init(&dev->requester_idle);
	ndv_mutex_init(&dev->mutex);
	ndv_leaf_lock_init(&dev->groups_lock);
	ndv_leaf_lock_init(&dev->destinations_lock);
	*device = dev;
	return 0;
}

void ndv_device_set_leaving(struct ndv_device *device, bool leaving)
{
	ndv_store(&device->leaving, leaving);
}

bool ndv_device_is_leaving(const struct ndv_device *device)
{
	return ndv_load(&device->leaving);
}

void ndv_device_destroy(struct ndv_device *device)
{
	for (u32 i = 0; i < NDV_QP_LEAVES; i++)
		ndv_free(device->qp_slots[i]);
	ndv_table_cleanup(&device->qp_numbers);
	ndv_table_cleanup(&device->keys);
	ndv_free(device);
}

void ndv_device_set_mtu(struct ndv_device *device, u32 bytes)
{
	ndv_store(&device->mtu, ndv_min(bytes, MAX_MTU));
}

struct ndv_link *ndv_loopback_link(struct ndv_device *device)
{
	return &device->loopback;
}

void ndv_note(struct ndv_device *device, enum ndv_counter counter, u32 qpn, const char *reason)
{
	ndv_count(device, counter);
	device->ops->debug(device->host, qpn, reason);
}

ndv_cold void ndv_note_values(struct ndv_device *device, enum ndv_counter counter, u32 qpn,
			      const char *format, ...)
{
	char reason[256];
	va_list values;

	va_start(values, format);
	vsnprintf(reason, sizeof(reason), format, values);
	va_end(values);
	ndv_note(device, counter, qpn, reason);
}

int ndv_check_range(struct ndv_device *device, const char *name, u64 value, u64 least, u64 most)
{
	if (value < least)
		return ndv_refuse(device, -EINVAL, "%s %llu is under the minimum of %llu", name,
				  value, least);
	if (value > most)
		return ndv_refuse(device, -EINVAL, "%s %llu is over the limit of %llu", name, value,
				  most);
	return 0;
}

void ndv_link_dropped(struct ndv_device *device, u32 qpn, const char *reason)
{
	ndv_note(device, NDV_COUNT_DROPPED_FRAMES, qpn, reason);
}

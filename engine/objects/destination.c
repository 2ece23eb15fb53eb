// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/objects/destination.h"

/* Where the destination is linked in, or would be. */
static struct ndv_destination **find_destination(struct ndv_device *device,
						 const struct ndv_destination_key *key)
{
	struct ndv_destination **at = &device->destinations[ndv_crc32(0, key->dgid, NDV_GID_SIZE) %
							    NDV_DESTINATION_BUCKETS];

	while (*at && memcmp(&(*at)->key, key, sizeof(*key)) != 0)
		at = &(*at)->next;
	return at;
}

struct ndv_destination *ndv_destination_join(const struct ndv_context *context,
					     const struct ndv_path *path, u32 qp_window,
					     struct ndv_destination **spare)
{
	struct ndv_destination_key key = { .privileged = context->privileged };
	struct ndv_device *device = context->device;
	struct ndv_destination *destination;
	struct ndv_destination **at;

	memcpy(key.sgid, path->sgid, NDV_GID_SIZE);
	memcpy(key.dgid, path->dgid, NDV_GID_SIZE);
	ndv_leaf_lock(&device->destinations_lock);
	at = find_destination(device, &key);
	destination = *at;
	if (!destination) {
		destination = *spare;
		*spare = NULL;
		destination->key = key;
		destination->qp_window = qp_window;
		destination->window = qp_window;
		ndv_leaf_lock_init(&destination->lock);
		*at = destination;
	}
	destination->members++;
	ndv_leaf_unlock(&device->destinations_lock);
	return destination;
}

struct ndv_destination *ndv_destination_leave(struct ndv_device *device,
					      struct ndv_destination *destination)
{
	bool last;

	ndv_leaf_lock(&device->destinations_lock);
	last = !--destination->members;
	if (last)
		*find_destination(device, &destination->key) = destination->next;
	ndv_leaf_unlock(&device->destinations_lock);
	return last ? destination : NULL;
}

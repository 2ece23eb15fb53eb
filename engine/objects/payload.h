/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* From scatter lists to memory, and the one copy. */
#ifndef NDV_ENGINE_PAYLOAD_H
#define NDV_ENGINE_PAYLOAD_H

#include "engine/objects/context.h"

/* The engine's own copy of a work request's list. */
struct ndv_sg_list {
	const struct ndv_wqe_data_seg *segs;
	u32 count; /* at most NDV_MAX_SGE */
};

u64 ndv_sg_length(struct ndv_sg_list list);
/* What follows the first @length bytes of @list in the element where they end. */
u32 ndv_sg_rest(struct ndv_sg_list list, u32 length);

/*
 * Describes @length bytes of @list from @offset on, checking the keys of just those bytes. The
 * list must be long enough, and @payload have room for NDV_MAX_SGE spans. On success the regions
 * are held until ndv_payload_release().
 */
bool ndv_payload_resolve(const struct ndv_pd *pd, struct ndv_sg_list list, u32 offset, u32 length,
			 u32 access, struct ndv_payload *payload);
void ndv_payload_release(struct ndv_device *device, struct ndv_payload *payload);

/* Do the keys allow the first @length bytes of @list? */
bool ndv_sg_allows(const struct ndv_pd *pd, struct ndv_sg_list list, u32 length, u32 access);

/* Copies into @list, unless a key forbids it or a page is missing. */
bool ndv_sg_scatter(const struct ndv_pd *pd, struct ndv_sg_list list, u32 offset,
		    struct ndv_source from, u32 length);

/* As ndv_payload_copy() from a link's own memory, for at least one byte. */
void ndv_copy_arrived(void *to, const void *from, u32 length);

static inline struct ndv_span ndv_span_of(const void *bytes, u32 length)
{
	return (struct ndv_span){ .offset = (uintptr_t)bytes, .length = length };
}

#endif

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The provider's rings and records: checked, pinned, and given ids. */
#ifndef NDV_ENGINE_MAPPINGS_H
#define NDV_ENGINE_MAPPINGS_H

#include "engine/objects/context.h"

/* All zeros while nothing is mapped. What lies at @address can change at any time. */
struct ndv_mapped {
	void *address;
	u64 id;
	void *cookie;		      /* of a ring's pin */
	struct ndv_record_page *page; /* of a record */
};

/* What one slot of a request must hold. */
struct ndv_mapping_rule {
	enum ndv_mapping_kind kind; /* none, memory or coalesced */
	u32 access;
	u32 length;
};

/* 0 for NDV_MAPPING_OK, else a refusal with the fault's reason. */
int ndv_refuse_mapping(struct ndv_device *device, enum ndv_mapping_fault fault);

/* Checks all @count slots, then maps all or none. */
int ndv_map(struct ndv_context *context, const struct ndv_mapping_rule *rules,
	    const struct ndv_mapping *mappings, u32 count, struct ndv_mapped *mapped,
	    struct ndv_mapping_result *results);
void ndv_unmap(struct ndv_context *context, struct ndv_mapped *mapped, u32 count);

/* Maps the new ring of a resize. The caller switches over, then unmaps one of the two. */
int ndv_map_replacement(struct ndv_context *context, const struct ndv_mapped *old, u32 access,
			u32 length, const struct ndv_resize_request *request,
			struct ndv_resize_response *response, struct ndv_mapped *ring);

static inline u32 ndv_read_record(const __be32 *word)
{
	return ndv_from_be32(ndv_load_acquire(word));
}

static inline void ndv_write_record(__be32 *word, u32 value)
{
	ndv_store_release(word, ndv_to_be32(value));
}

/* The barrier keeps the compiler from reading the ring again in place of the copy. */
static inline void ndv_copy_from_ring(void *to, const void *from, size_t length)
{
	memcpy(to, from, length);
	ndv_compiler_barrier();
}

#endif

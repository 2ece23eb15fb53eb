/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The regions that a QP has used last. The QP's lock keeps them alive, in place of a count for each
 * access: whoever takes a region away empties the caches of its context, each under its QP's lock.
 * Only QPs that have filled theirs since the last time are visited.
 */
#ifndef NDV_ENGINE_KEY_CACHE_H
#define NDV_ENGINE_KEY_CACHE_H

#include "engine/objects/keys.h"

enum ndv_key_use {
	NDV_KEY_FOR_SEND,
	NDV_KEY_FOR_RECV, /* in the PD of the SRQ, if there is one */
	NDV_KEY_FOR_PEER,
	NDV_KEY_USES,
};

struct ndv_key_cache {
	const struct ndv_mr *regions[NDV_KEY_USES]; /* never NULL */
	struct ndv_qp *next;			    /* in the context's list */
	bool listed;
};

void ndv_key_cache_init(struct ndv_key_cache *cache);
/* Remembers the flat region that @key names, if there is one. Needs the QP's lock. */
bool ndv_key_cache_fill(struct ndv_qp *qp, enum ndv_key_use use, u32 key);
/* On return no QP of the context uses a region that it had remembered before. May sleep. */
void ndv_key_caches_empty(struct ndv_context *context);

#endif

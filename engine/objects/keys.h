/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Regions and windows, and the checks that stand between a key and memory.
 *
 * A key is 7 random bits, its slot in the device's table, and an 8-bit tag. Slots come in a random
 * order. A window's tag is its user's to choose; a region's is random.
 */
#ifndef NDV_ENGINE_KEYS_H
#define NDV_ENGINE_KEYS_H

#include "engine/objects/context.h"

#define NDV_KEY_TAG_MASK 0xffU
#define NDV_ACCESS_REMOTE \
	(NDV_ACCESS_REMOTE_WRITE | NDV_ACCESS_REMOTE_READ | NDV_ACCESS_REMOTE_ATOMIC)
#define NDV_ACCESS_FLUSH (NDV_ACCESS_FLUSH_GLOBAL | NDV_ACCESS_FLUSH_PERSISTENT)
#define NDV_ACCESS_WRITES \
	(NDV_ACCESS_LOCAL_WRITE | NDV_ACCESS_REMOTE_WRITE | NDV_ACCESS_REMOTE_ATOMIC)

enum ndv_key_kind {
	NDV_KEY_REGION,
	NDV_KEY_WINDOW,
	NDV_KEY_FAST_REGION,
};

/* What a key allows. First in each kind of object, and what the table holds. */
struct ndv_key {
	struct ndv_pd *pd;
	u32 value;
	u32 access;
	u64 iova;
	u64 length;
	u8 kind; /* enum ndv_key_kind */
};

/* Constant while it is in the table. */
struct ndv_mr {
	struct ndv_key key;
	struct ndv_memory memory;
	void *owner;
	bool cached;	      /* set, even while it is in the table, when a QP remembers it */
	ndv_atomic_t windows; /* bound to it; NDV_MR_CLOSED while it changes or goes */
};

#define NDV_MR_CLOSED (-1)

/* The lock is held during each access, so none lands after the binding has changed. */
struct ndv_mw {
	struct ndv_key key;
	u32 type;
	u32 slot;
	ndv_lock_t lock;
	struct ndv_mr *mr; /* NULL while unbound */
	u64 offset;	   /* in the region */
	u64 qp_serial;	   /* type 2: the QP that it is bound through */
};

/*
 * The lock is held during each access by a peer, so none lands after an invalidation. A local
 * access holds it only for the check: its own request keeps the memory, as it does with the DMA
 * key.
 */
struct ndv_fast_mr {
	struct ndv_key key;
	u32 slot;
	bool valid;
	ndv_lock_t lock;
	struct ndv_memory memory;
	void *owner;
};

/* Needs the window's lock. */
static inline bool ndv_mw_is_bound_for(const struct ndv_mw *mw, u64 qp_serial)
{
	return mw->mr && (mw->type == 1 || mw->qp_serial == qp_serial);
}

int ndv_key_alloc(struct ndv_device *device, struct ndv_key *key);

static inline bool ndv_key_covers(const struct ndv_key *key, u32 access, u64 address, u64 length)
{
	/* A key's range does not wrap, so an address before its start gives too large an offset. */
	const u64 offset = address - key->iova;

	return (key->access & access) == access && offset <= key->length &&
	       length <= key->length - offset;
}

static inline bool ndv_key_allows(const struct ndv_key *key, const struct ndv_pd *pd, u32 value,
				  u32 access, u64 address, u64 length)
{
	return key->value == value && key->pd == pd && ndv_key_covers(key, access, address, length);
}

/* What @pd has in the slot that @value names, held until ndv_table_put() of that slot; or NULL. */
static inline struct ndv_key *ndv_key_get(const struct ndv_pd *pd, u32 value,
					  enum ndv_key_kind kind)
{
	struct ndv_table *keys = &pd->context->device->keys;
	struct ndv_key *key = ndv_table_get(keys, ndv_key_slot(value));

	if (!key || (key->kind == kind && key->pd == pd))
		return key;
	ndv_table_put(keys, ndv_key_slot(value));
	return NULL;
}

/* A region of @pd that allows the access, held likewise; or NULL. */
static inline struct ndv_mr *ndv_mr_get(const struct ndv_pd *pd, u32 value, u32 access, u64 address,
					u64 length)
{
	struct ndv_mr *mr = (struct ndv_mr *)ndv_key_get(pd, value, NDV_KEY_REGION);

	if (!mr)
		return NULL;
	if (mr->key.value == value && ndv_key_covers(&mr->key, access, address, length) &&
	    !ndv_memory_is_revoked(&mr->memory, address - mr->key.iova, length,
				   access & NDV_ACCESS_WRITES))
		return mr;
	ndv_table_put(&pd->context->device->keys, ndv_key_slot(value));
	return NULL;
}

/* An access by a QP's peer. All of @length is checked. */
struct ndv_remote {
	u32 key;
	u32 access;
	u64 address;
	u32 length;
};

typedef void (*ndv_access_fn)(struct ndv_span *span, void *argument);

/* Calls @access with the memory if the key allows it. An empty access needs no key (C9-88). */
bool ndv_access_remote(const struct ndv_qp *qp, const struct ndv_remote *remote,
		       ndv_access_fn access, void *argument);

/* These return why they refuse, or NULL. The QP's lock is held. */
const char *ndv_mw_bind(const struct ndv_qp *qp, const struct ndv_wqe_bind_seg *seg);
const char *ndv_fast_mr_register(const struct ndv_qp *qp, const struct ndv_wqe_fast_reg_seg *seg);
const char *ndv_key_invalidate(const struct ndv_qp *qp, u32 value, bool by_peer);

/* The parts of those for one kind of key, which is held. */
const char *ndv_mw_invalidate(const struct ndv_qp *qp, struct ndv_mw *mw, u32 value, bool by_peer);
const char *ndv_fast_mr_invalidate(struct ndv_fast_mr *mr, u32 value);
bool ndv_fast_mr_access(struct ndv_fast_mr *mr, const struct ndv_pd *pd,
			const struct ndv_remote *remote, ndv_access_fn access, void *argument);

/* For a local access. On success @span holds the region. */
bool ndv_fast_mr_resolve(const struct ndv_pd *pd, const struct ndv_remote *range,
			 struct ndv_span *span);

/* The rights in the flags of a bind or a fast registration. */
static inline u32 ndv_granted_rights(__be32 word)
{
	const u32 flags = ndv_from_be32(word);

	return (flags & NDV_WQE_BIND_REMOTE_READ ? NDV_ACCESS_REMOTE_READ : 0) |
	       (flags & NDV_WQE_BIND_REMOTE_WRITE ? NDV_ACCESS_REMOTE_WRITE : 0) |
	       (flags & NDV_WQE_BIND_ATOMIC ? NDV_ACCESS_REMOTE_ATOMIC : 0);
}

#endif

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Numbers for objects, with a lookup that takes no lock.
 *
 * A slot counts the lookups that hold its object. Slots outlive their objects, so a late lookup
 * touches only the count. Numbers are reused in the order in which they were freed, which keeps a
 * stale number invalid for as long as possible. Numbers 0 and 1 are never handed out.
 */
#ifndef NDV_ENGINE_TABLE_H
#define NDV_ENGINE_TABLE_H

#include "engine/host.h"

#define NDV_TABLE_LEAF NDV_QPN_BLOCK
#define NDV_SLOT_LIVE (1 << 30)

struct ndv_slot {
	ndv_atomic_t holds; /* plus NDV_SLOT_LIVE while the object can be found */
	u32 next_free;
	void *object;
};

struct ndv_table {
	struct ndv_slot **leaves;
	u32 max_leaves;
	bool shuffled;	      /* the numbers of a new leaf come in a random order */
	ndv_leaf_lock_t lock; /* for the fields below */
	u32 next_leaf;
	u32 first_free; /* 0 for none */
	u32 last_free;
	ndv_waitqueue_t released;
};

/* Says which numbers a new leaf gets. */
typedef int (*ndv_claim_fn)(void *host, u32 *first);

int ndv_table_init(struct ndv_table *table, u32 numbers);
void ndv_table_cleanup(struct ndv_table *table);

/* Without @claim, leaves are added from number 0 upwards. */
int ndv_table_alloc(struct ndv_table *table, ndv_claim_fn claim, void *host, bool may_sleep,
		    u32 *number);
void ndv_table_free(struct ndv_table *table, u32 number);

void ndv_table_publish(struct ndv_table *table, u32 number, void *object);
/* Returns once no lookup holds the object. Sleeps only if one does. */
void ndv_table_withdraw(struct ndv_table *table, u32 number);

/* Returns once the lookups that hold the object now are over. It stays in the table. */
void ndv_table_await_holders(struct ndv_table *table, u32 number);

static inline struct ndv_slot *ndv_table_slot(const struct ndv_table *table, u32 number)
{
	return &table->leaves[number / NDV_TABLE_LEAF][number % NDV_TABLE_LEAF];
}

static inline void ndv_table_put(struct ndv_table *table, u32 number)
{
	if (ndv_unlikely(!ndv_atomic_add(&ndv_table_slot(table, number)->holds, -1)))
		ndv_wake_all(&table->released);
}

/* @number may be anything. A result other than NULL is held until ndv_table_put(). */
static inline void *ndv_table_get(struct ndv_table *table, u32 number)
{
	struct ndv_slot *slot;

	if (number / NDV_TABLE_LEAF >= table->max_leaves)
		return NULL;
	slot = ndv_load_acquire(&table->leaves[number / NDV_TABLE_LEAF]);
	if (!slot)
		return NULL;
	slot += number % NDV_TABLE_LEAF;
	/* Looking first keeps a stream of failed lookups from starving a withdrawal. */
	if (!(ndv_atomic_read(&slot->holds) & NDV_SLOT_LIVE))
		return NULL;
	if (ndv_likely(ndv_atomic_add(&slot->holds, 1) & NDV_SLOT_LIVE))
		return slot->object;
	ndv_table_put(table, number);
	return NULL;
}

#endif

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/objects/table.h"

#define FIRST_NUMBER 2U

int ndv_table_init(struct ndv_table *table, u32 numbers)
{
	table->max_leaves = (numbers + NDV_TABLE_LEAF - 1) / NDV_TABLE_LEAF;
	table->leaves = ndv_alloc(table->max_leaves * sizeof(struct ndv_slot *), true);
	ndv_leaf_lock_init(&table->lock);
	ndv_waitqueue_init(&table->released);
	return table->leaves ? 0 : -ENOMEM;
}

void ndv_table_cleanup(struct ndv_table *table)
{
	for (u32 i = 0; table->leaves && i < table->max_leaves; i++)
		ndv_free(table->leaves[i]);
	ndv_free(table->leaves);
}

static struct ndv_slot *alloc_leaf(bool may_sleep)
{
	return ndv_alloc(NDV_TABLE_LEAF * sizeof(struct ndv_slot), may_sleep);
}

static void push_free(struct ndv_table *table, u32 number)
{
	ndv_table_slot(table, number)->next_free = 0;
	if (table->first_free)
		ndv_table_slot(table, table->last_free)->next_free = number;
	else
		table->first_free = number;
	table->last_free = number;
}

static u32 pop_free(struct ndv_table *table)
{
	u32 number = table->first_free;

	if (number)
		table->first_free = ndv_table_slot(table, number)->next_free;
	return number;
}

/* Links the slots of a new leaf into one cycle. A random one is Sattolo's. */
static void choose_order(const struct ndv_table *table, struct ndv_slot *leaf)
{
	for (u32 i = 1; i < NDV_TABLE_LEAF; i++) {
		struct ndv_slot *before = &leaf[table->shuffled ? ndv_random() % i : i - 1];

		leaf[i].next_free = before->next_free;
		before->next_free = i;
	}
}

static int install_leaf(struct ndv_table *table, struct ndv_slot *leaf, u32 index)
{
	u32 next = 0;

	if (index >= table->max_leaves || table->leaves[index])
		return -ENOMEM;
	ndv_store_release(&table->leaves[index], leaf);
	do {
		const u32 number = index * NDV_TABLE_LEAF + next;

		next = leaf[next].next_free;
		if (number >= FIRST_NUMBER)
			push_free(table, number);
	} while (next);
	table->next_leaf++;
	return 0;
}

/* The leaf is allocated first, because a claim cannot be given back. */
static int grow(struct ndv_table *table, ndv_claim_fn claim, void *host, bool may_sleep)
{
	struct ndv_slot *leaf = alloc_leaf(may_sleep);
	u32 first = 0;
	int err;

	if (!leaf)
		return -ENOMEM;
	choose_order(table, leaf);
	err = claim ? claim(host, &first) : 0;
	if (!err) {
		ndv_leaf_lock(&table->lock);
		err = install_leaf(table, leaf, claim ? first / NDV_TABLE_LEAF : table->next_leaf);
		ndv_leaf_unlock(&table->lock);
	}
	if (err)
		ndv_free(leaf);
	return err;
}

int ndv_table_alloc(struct ndv_table *table, ndv_claim_fn claim, void *host, bool may_sleep,
		    u32 *number)
{
	int err = 0;

	while (!err) {
		ndv_leaf_lock(&table->lock);
		*number = pop_free(table);
		ndv_leaf_unlock(&table->lock);
		if (*number)
			break;
		err = grow(table, claim, host, may_sleep);
	}
	return err;
}

void ndv_table_free(struct ndv_table *table, u32 number)
{
	ndv_leaf_lock(&table->lock);
	push_free(table, number);
	ndv_leaf_unlock(&table->lock);
}

void ndv_table_publish(struct ndv_table *table, u32 number, void *object)
{
	struct ndv_slot *slot = ndv_table_slot(table, number);

	slot->object = object;
	ndv_atomic_add(&slot->holds, NDV_SLOT_LIVE);
}

void ndv_table_withdraw(struct ndv_table *table, u32 number)
{
	struct ndv_slot *slot = ndv_table_slot(table, number);

	if (ndv_atomic_add(&slot->holds, -NDV_SLOT_LIVE))
		ndv_wait_until(&table->released, !ndv_atomic_read(&slot->holds));
}

void ndv_table_await_holders(struct ndv_table *table, u32 number)
{
	ndv_full_barrier();
	while (ndv_atomic_read(&ndv_table_slot(table, number)->holds) != NDV_SLOT_LIVE)
		ndv_yield();
}

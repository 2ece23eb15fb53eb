// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The pages of an on-demand region, as far as the device may touch them now. */
#include <linux/mm.h>
#include <linux/slab.h>

#include "kernel/paging.h"

#define BATCH 32U

static void begin_hold(struct ndv_hold *hold, struct ndv_mirror *mirror)
{
	hold->mirror = mirror;
	hold->holders = &mirror->holders[READ_ONCE(mirror->epoch) & 1];
	/* Fully ordered: either await_holders() sees the count, or this sees that the page has
	 * gone. */
	atomic_inc_return(hold->holders);
	rcu_read_lock();
	__release(RCU);
}

void ndv_memory_let_go(struct ndv_hold *hold)
{
	if (!hold->mirror)
		return;
	__acquire(RCU);
	rcu_read_unlock();
	atomic_dec_return_release(hold->holders);
}

void *ndv_hold_page(struct ndv_hold *hold, struct ndv_mirror *mirror, unsigned long index)
{
	XA_STATE(position, &mirror->pages, index);

	if (hold->mirror != mirror) {
		ndv_memory_let_go(hold);
		begin_hold(hold, mirror);
	}
	hold->position = position;
	return xas_load(&hold->position);
}

/* New holders are sent to the other count, so that a stream of them cannot keep this waiting. */
static void await_holders(struct ndv_mirror *mirror)
{
	/* Pairs with the increment in begin_hold(). */
	smp_mb();
	for (unsigned int i = 0; i < ARRAY_SIZE(mirror->holders); i++) {
		while (atomic_read_acquire(&mirror->holders[i])) {
			WRITE_ONCE(mirror->epoch, i + 1);
			cpu_relax();
		}
	}
}

/* It waits even if the pages have gone already: whoever took them may still be waiting too. */
static bool invalidate(struct mmu_interval_notifier *notifier,
		       const struct mmu_notifier_range *range, unsigned long sequence)
{
	struct ndv_mirror *mirror = container_of(notifier, struct ndv_mirror, notifier);
	const unsigned long first = (max(range->start, mirror->base) - mirror->base) >> PAGE_SHIFT;
	const unsigned long last = (range->end - 1 - mirror->base) >> PAGE_SHIFT;
	unsigned long index;
	void *entry;

	xa_lock(&mirror->pages);
	mmu_interval_set_seq(notifier, sequence);
	xa_unlock(&mirror->pages);
	xa_for_each_range(&mirror->pages, index, entry, first, last) {
		xa_erase(&mirror->pages, index);
		if (mmu_notifier_range_blockable(range))
			cond_resched();
	}
	await_holders(mirror);
	return true;
}

static const struct mmu_interval_notifier_ops notifier_ops = { .invalidate = invalidate };

static bool is_user_range(u64 address, u64 length)
{
	if (length == NDV_IMPLICIT_LENGTH)
		return !address;
	return length && length <= TASK_SIZE_MAX && address <= TASK_SIZE_MAX - length;
}

struct ndv_mirror *ndv_mirror_create(struct ndv_pager *pager, u64 address, u64 length)
{
	static atomic64_t last_serial;
	struct ndv_mirror *mirror;
	int err;

	if (!is_user_range(address, length))
		return ERR_PTR(-EINVAL);
	err = ndv_pager_prepare(pager);
	if (err)
		return ERR_PTR(err);
	mirror = kzalloc(sizeof(*mirror), GFP_KERNEL_ACCOUNT);
	if (!mirror)
		return ERR_PTR(-ENOMEM);
	kref_init(&mirror->references);
	xa_init_flags(&mirror->pages, XA_FLAGS_ACCOUNT);
	mirror->serial = atomic64_inc_return(&last_serial);
	mirror->base = address & PAGE_MASK;
	length = min_t(u64, length, TASK_SIZE_MAX) + offset_in_page(address);
	mirror->last = (length - 1) >> PAGE_SHIFT;
	err = mmu_interval_notifier_insert(&mirror->notifier, current->mm, mirror->base,
					   PAGE_ALIGN(length), &notifier_ops);
	if (err) {
		kfree(mirror);
		return ERR_PTR(err);
	}
	mirror->pager = pager;
	ndv_pager_get(pager);
	return mirror;
}

void ndv_mirror_get(struct ndv_mirror *mirror)
{
	kref_get(&mirror->references);
}

static void release_mirror(struct kref *references)
{
	struct ndv_mirror *mirror = container_of(references, struct ndv_mirror, references);

	mmu_interval_notifier_remove(&mirror->notifier);
	xa_destroy(&mirror->pages);
	ndv_pager_put(mirror->pager);
	kfree(mirror);
}

void ndv_mirror_put(struct ndv_mirror *mirror)
{
	kref_put(&mirror->references, release_mirror);
}

void ndv_mirror_close(struct ndv_mirror *mirror)
{
	WRITE_ONCE(mirror->closed, true);
	ndv_mirror_put(mirror);
}

bool ndv_mirror_has(struct ndv_mirror *mirror, struct ndv_page_range *range, bool writes)
{
	XA_STATE(position, &mirror->pages, range->first);

	rcu_read_lock();
	for (void *entry = xas_load(&position);
	     range->first <= range->last && ndv_page_of_entry(entry, writes);
	     entry = xas_next(&position))
		range->first++;
	rcu_read_unlock();
	return range->first > range->last;
}

/* -EAGAIN if the address space has changed since @sequence. */
static int enter_page(struct ndv_mirror *mirror, unsigned long index, struct page *page,
		      bool writes, unsigned long sequence)
{
	void *entry = xa_tag_pointer(page_address(page), writes ? NDV_PAGE_WRITABLE : 0);
	int err = xa_reserve(&mirror->pages, index, GFP_KERNEL_ACCOUNT);

	/* Whoever cleans the page again takes it out of the mirror first. */
	if (writes)
		set_page_dirty_lock(page);
	xa_lock(&mirror->pages);
	if (!err && mmu_interval_read_retry(&mirror->notifier, sequence))
		err = -EAGAIN;
	if (!err && !ndv_page_of_entry(xa_load(&mirror->pages, index), writes))
		err = xa_err(__xa_store(&mirror->pages, index, entry, GFP_NOWAIT));
	xa_unlock(&mirror->pages);
	if (err)
		xa_release(&mirror->pages, index);
	return err;
}

static int fill_batch(struct ndv_mirror *mirror, struct ndv_page_range *range, bool writes,
		      bool may_fault)
{
	const unsigned long address = mirror->base + (range->first << PAGE_SHIFT);
	const int wanted = min_t(unsigned long, BATCH, range->last - range->first + 1);
	const unsigned long sequence = mmu_interval_read_begin(&mirror->notifier);
	struct page *pages[BATCH];
	int got, err = 0;

	got = (may_fault ? get_user_pages_fast : get_user_pages_fast_only)(
		address, wanted, writes ? FOLL_WRITE : 0, pages);
	if (got <= 0 && may_fault)
		return -EFAULT;
	if (got <= 0)
		range->first++;
	for (int i = 0; i < got; i++) {
		err = err ?: enter_page(mirror, range->first, pages[i], writes, sequence);
		range->first += !err;
		put_page(pages[i]);
	}
	return err == -EAGAIN ? 0 : err;
}

int ndv_mirror_fill(struct ndv_mirror *mirror, struct ndv_page_range *range, bool writes,
		    bool may_fault)
{
	const unsigned long wanted = range->last;
	int err = 0;

	range->last = min(wanted, mirror->last);
	while (!err && !ndv_mirror_has(mirror, range, writes)) {
		if (READ_ONCE(mirror->closed))
			return -ENOENT;
		err = fill_batch(mirror, range, writes, may_fault);
		cond_resched();
	}
	return err ?: range->first <= wanted ? -EFAULT : 0;
}

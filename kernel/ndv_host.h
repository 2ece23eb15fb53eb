/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The engine's primitives in the kernel. engine/host.h says what each must do. */
#ifndef NDV_HOST_PRIMITIVES_H
#define NDV_HOST_PRIMITIVES_H

#include <asm/byteorder.h>
#include <linux/atomic.h>
#include <linux/crc32.h>
#include <linux/errno.h>
#include <linux/kernel.h>
#include <linux/mm.h>
#include <linux/mutex.h>
#include <linux/random.h>
#include <linux/sched.h>
#include <linux/spinlock.h>
#include <linux/string.h>
#include <linux/types.h>
#include <linux/wait.h>
#include <linux/xarray.h>

#include "kernel/compat/compat.h"

#ifndef CONFIG_INFINIBAND_VIRT_DMA
#error "Like every software RDMA device, ndverbs needs a kernel without CONFIG_HIGHMEM"
#endif

#define ndv_likely(x) likely(x)
#define ndv_unlikely(x) unlikely(x)

/* KASAN gives each variable its own place on the stack, which inlining would add up. */
#ifdef CONFIG_KASAN
#define ndv_hot noinline
#else
#define ndv_hot noinline __attribute__((__flatten__))
#endif
#define ndv_always_inline __always_inline
#define ndv_apart noinline
#define ndv_cold noinline __cold

#define ndv_to_be16(x) cpu_to_be16(x)
#define ndv_to_be32(x) cpu_to_be32(x)
#define ndv_to_be64(x) cpu_to_be64(x)
#define ndv_from_be16(x) be16_to_cpu(x)
#define ndv_from_be32(x) be32_to_cpu(x)
#define ndv_from_be64(x) be64_to_cpu(x)
#define ndv_to_le64(x) cpu_to_le64(x)
#define ndv_from_le64(x) le64_to_cpu(x)

#define ndv_load(p) READ_ONCE(*(p))
#define ndv_store(p, v) WRITE_ONCE(*(p), v)
#define ndv_load_acquire(p) smp_load_acquire(p)
#define ndv_store_release(p, v) smp_store_release(p, v)
#define ndv_exchange(p, v) xchg(p, v)
#define ndv_compare_exchange(p, old, new_value) cmpxchg(p, old, new_value)
#define ndv_fetch_add64(p, n) ((u64)atomic64_fetch_add(n, (atomic64_t *)(p)))
#define ndv_compiler_barrier() barrier()
#define ndv_full_barrier() smp_mb()

typedef atomic_t ndv_atomic_t;

#define ndv_atomic_read(a) atomic_read_acquire(a)
#define ndv_atomic_add(a, n) atomic_add_return(n, a)
#define ndv_atomic_compare_exchange(a, old, new_value) atomic_cmpxchg(a, old, new_value)

/* The initialisers are macros, so that lockdep gives each lock of the engine its own class. */

typedef spinlock_t ndv_lock_t;

#define ndv_lock_init(lock) spin_lock_init(lock)
#define ndv_lock(lock) spin_lock_bh(lock)
#define ndv_unlock(lock) spin_unlock_bh(lock)
#define ndv_must_hold(lock) __must_hold(lock)
#define ndv_releases(lock) __releases(lock)

typedef struct {
	spinlock_t spinlock;
	unsigned long holder_flags;
} ndv_leaf_lock_t;

#define ndv_leaf_lock_init(lock) spin_lock_init(&(lock)->spinlock)

static inline void ndv_leaf_lock(ndv_leaf_lock_t *lock) __acquires(&lock->spinlock)
{
	unsigned long flags;

	spin_lock_irqsave(&lock->spinlock, flags);
	lock->holder_flags = flags;
}

static inline void ndv_leaf_unlock(ndv_leaf_lock_t *lock) __releases(&lock->spinlock)
{
	spin_unlock_irqrestore(&lock->spinlock, lock->holder_flags);
}

typedef struct mutex ndv_mutex_t;

#define ndv_mutex_init(mutex) mutex_init(mutex)
#define ndv_mutex_lock(mutex) mutex_lock(mutex)
#define ndv_mutex_unlock(mutex) mutex_unlock(mutex)

typedef wait_queue_head_t ndv_waitqueue_t;

#define ndv_waitqueue_init(queue) init_waitqueue_head(queue)
#define ndv_wait_until(queue, condition) wait_event(*(queue), condition)
#define ndv_wake_all(queue) wake_up_all(queue)

#define ndv_allow_preemption() cond_resched()
#define ndv_yield() cond_resched()

#define ndv_copy_from_link(to, from, length) memcpy(to, from, length)

void *ndv_alloc(size_t size, bool may_sleep);
void ndv_free(void *memory);

#define ndv_random() get_random_u32()
#define ndv_crc32(crc, bytes, length) (~crc32_le(~(u32)(crc), (const u8 *)(bytes), length))

struct ndv_page {
	void *address;
	u32 run; /* bytes that follow it without a break */
};

struct ndv_mirror;

/* The pages of a region. */
struct ndv_memory {
	const struct ndv_page *pages;
	u32 start;		   /* the region's offset in the first page */
	u32 shift;		   /* a consumer in the kernel chooses its own size of page */
	struct ndv_mirror *mirror; /* of an on-demand region, which has no @pages */
};

static inline void *ndv_memory_map(const struct ndv_memory *memory, u64 offset)
{
	offset += memory->start;
	return memory->pages[offset >> memory->shift].address + (offset & (BIT(memory->shift) - 1));
}

static inline u32 ndv_memory_run(const struct ndv_memory *memory, u64 offset)
{
	offset += memory->start;
	if (unlikely(memory->mirror))
		return PAGE_SIZE - offset_in_page(offset);
	return memory->pages[offset >> memory->shift].run - (offset & (BIT(memory->shift) - 1));
}

#define ndv_memory_unmap(address) ((void)(address))
#define ndv_memory_is_flat(memory) false
#define ndv_memory_is_revoked(memory, offset, length, writes) false
#define ndv_memory_is_on_demand(memory) (!!(memory)->mirror)

#define NDV_PAGE_WRITABLE 1U /* a tag of a mirror's entries */

/* Softirqs stay off while there is one, since whoever takes a page away spins. */
struct ndv_hold {
	struct ndv_mirror *mirror;
	atomic_t *holders;
	struct xa_state position;
};

/* mirror.c. The first returns the mirror's entry. */
void *ndv_hold_page(struct ndv_hold *hold, struct ndv_mirror *mirror, unsigned long index);
void ndv_memory_let_go(struct ndv_hold *hold);

static inline void *ndv_page_of_entry(void *entry, bool writes)
{
	if (xa_is_internal(entry) || (writes && xa_pointer_tag(entry) != NDV_PAGE_WRITABLE))
		return NULL;
	return xa_untag_pointer(entry);
}

static inline void *ndv_memory_hold(const struct ndv_memory *memory, u64 offset, bool writes,
				    struct ndv_hold *hold)
{
	const u64 at = offset + memory->start;
	const bool is_next =
		hold->mirror == memory->mirror && hold->position.xa_index + 1 == at >> PAGE_SHIFT;
	void *entry = is_next ? xas_next(&hold->position) :
				ndv_hold_page(hold, memory->mirror, at >> PAGE_SHIFT);
	void *page = ndv_page_of_entry(entry, writes);

	return page ? page + offset_in_page(at) : NULL;
}

static inline bool ndv_try_copy(void *to, const void *from, u32 length)
{
	const u32 body = length - sizeof(u64);
	u64 last;

	if (length < sizeof(last)) {
		memmove(to, from, length);
		return true;
	}
	memcpy(&last, from + body, sizeof(last));
	if (unlikely((uintptr_t)to - (uintptr_t)from + length < 2 * (uintptr_t)length))
		memmove(to, from, body);
	else
		memcpy(to, from, body);
	/* A program may poll the end of the buffer. */
	smp_wmb();
	memcpy(to + body, &last, sizeof(last));
	return true;
}

#define ndv_try_access(function, argument) ((function)(argument), true)

#endif

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The engine's primitives in userspace. engine/host.h says what each must do. */
#ifndef NDV_HOST_PRIMITIVES_H
#define NDV_HOST_PRIMITIVES_H

#include <endian.h>
#include <errno.h>
#include <linux/types.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

typedef __u8 u8;
typedef __u16 u16;
typedef __u32 u32;
typedef __u64 u64;
typedef __s32 s32;

#ifdef __cplusplus
extern "C" {
#endif

#define ndv_likely(x) __builtin_expect(!!(x), 1)
#define ndv_unlikely(x) __builtin_expect(!!(x), 0)

#define ndv_hot __attribute__((noinline, flatten))
#define ndv_always_inline inline __attribute__((always_inline))
#define ndv_apart __attribute__((noinline))
#define ndv_cold __attribute__((noinline, cold))

#define ndv_to_be16(x) htobe16(x)
#define ndv_to_be32(x) htobe32(x)
#define ndv_to_be64(x) htobe64(x)
#define ndv_from_be16(x) be16toh(x)
#define ndv_from_be32(x) be32toh(x)
#define ndv_from_be64(x) be64toh(x)
#define ndv_to_le64(x) htole64(x)
#define ndv_from_le64(x) le64toh(x)

#define ndv_load(p) __atomic_load_n(p, __ATOMIC_RELAXED)
#define ndv_store(p, v) __atomic_store_n(p, v, __ATOMIC_RELAXED)
#define ndv_load_acquire(p) __atomic_load_n(p, __ATOMIC_ACQUIRE)
#define ndv_store_release(p, v) __atomic_store_n(p, v, __ATOMIC_RELEASE)
#define ndv_exchange(p, v) __atomic_exchange_n(p, v, __ATOMIC_SEQ_CST)
#define ndv_compare_exchange(p, old, new_value) __sync_val_compare_and_swap(p, old, new_value)
#define ndv_fetch_add64(p, n) __atomic_fetch_add(p, n, __ATOMIC_SEQ_CST)
#define ndv_compiler_barrier() __atomic_signal_fence(__ATOMIC_SEQ_CST)
#define ndv_full_barrier() __sync_synchronize()

typedef struct {
	s32 value;
} ndv_atomic_t;

#define ndv_atomic_read(a) ndv_load_acquire(&(a)->value)
#define ndv_atomic_add(a, n) __atomic_add_fetch(&(a)->value, n, __ATOMIC_SEQ_CST)
#define ndv_atomic_compare_exchange(a, old, new_value) \
	ndv_compare_exchange(&(a)->value, old, new_value)

/*
 * One kind serves for all three of the engine's. Unlocking is a plain store: an atomic instruction
 * would wait for the frame just written to reach the other processor. So nobody is woken, and a
 * waiter looks again by itself.
 */
typedef struct {
	u32 word;
} ndv_lock_t;
typedef ndv_lock_t ndv_leaf_lock_t;
typedef ndv_lock_t ndv_mutex_t;

__attribute__((cold)) void ndv_lock_contended(ndv_lock_t *lock);
void ndv_futex_wake(u32 *word, int count);
void ndv_futex_wait(u32 *word, u32 seen);

static inline bool ndv_try_lock(ndv_lock_t *lock)
{
	return !__atomic_exchange_n(&lock->word, 1, __ATOMIC_ACQUIRE);
}

static inline void ndv_lock(ndv_lock_t *lock)
{
	if (ndv_unlikely(!ndv_try_lock(lock)))
		ndv_lock_contended(lock);
}

static inline void ndv_unlock(ndv_lock_t *lock)
{
	ndv_store_release(&lock->word, 0);
}

#define ndv_must_hold(lock)
#define ndv_releases(lock)
#define ndv_lock_init(lock) ((lock)->word = 0)
#define ndv_leaf_lock_init(lock) ndv_lock_init(lock)
#define ndv_leaf_lock(lock) ndv_lock(lock)
#define ndv_leaf_unlock(lock) ndv_unlock(lock)
#define ndv_mutex_init(mutex) ndv_lock_init(mutex)
#define ndv_mutex_lock(mutex) ndv_lock(mutex)
#define ndv_mutex_unlock(mutex) ndv_unlock(mutex)

typedef struct {
	u32 wakeups;
} ndv_waitqueue_t;

#define ndv_waitqueue_init(queue) ((queue)->wakeups = 0)

#define ndv_wait_until(queue, condition)                        \
	for (;;) {                                              \
		u32 seen = ndv_load_acquire(&(queue)->wakeups); \
		if (condition)                                  \
			break;                                  \
		ndv_futex_wait(&(queue)->wakeups, seen);        \
	}

static inline void ndv_wake_all(ndv_waitqueue_t *queue)
{
	__atomic_add_fetch(&queue->wakeups, 1, __ATOMIC_SEQ_CST);
	ndv_futex_wake(&queue->wakeups, INT32_MAX);
}

#define ndv_allow_preemption() ((void)0)

void ndv_yield(void);
void ndv_copy_from_link(void *to, const void *from, size_t length);
void *ndv_alloc(size_t size, bool may_sleep);
void ndv_free(void *memory);
u32 ndv_random(void);
u32 ndv_crc32(u32 crc, const void *bytes, size_t length);
#define ndv_crc32_is_slow() false

enum ndv_page_marks {
	NDV_PAGE_GONE = 1 << 0, /* unmapped or replaced, for good */
	NDV_PAGE_NO_ACCESS = 1 << 1,
	NDV_PAGE_READ_ONLY = 1 << 2,
	NDV_PAGE_KEYED = 1 << 3, /* it has a protection key */
	/* These two forbid nothing. */
	NDV_PAGE_ABANDONED = 1 << 4, /* gone, and its last access is over */
	NDV_PAGE_SEEN = 1 << 5,	     /* it had contents before malloc_trim() */
};

/* Registered memory is the process's own, so it needs no pinning and no mapping. */
struct ndv_memory {
	u8 *start;
	u8 *unmapped;	/* NULL, or the marks of each page from that of @start */
	bool on_demand; /* whatever is mapped there at the time, which only the kernel knows */
};

/*
 * Accesses to regions with marks wait while the gate is closed. One that comes while it is closing
 * opens it again.
 */
enum {
	NDV_GATE_OPEN,
	NDV_GATE_CLOSING,
	NDV_GATE_CLOSED
};
extern u32 ndv_memory_gate;

bool ndv_memory_has_hole(const struct ndv_memory *memory, u64 offset, u64 length, bool writes);

static inline bool ndv_memory_is_revoked(const struct ndv_memory *memory, u64 offset, u64 length,
					 bool writes)
{
	return ndv_unlikely(ndv_load_acquire(&memory->unmapped)) &&
	       ndv_memory_has_hole(memory, offset, length, writes);
}

static inline bool ndv_memory_is_flat(const struct ndv_memory *memory)
{
	return !ndv_load_acquire(&memory->unmapped) && !memory->on_demand;
}

static inline void *ndv_memory_map(const struct ndv_memory *memory, u64 offset)
{
	return memory->start + offset;
}

#define ndv_memory_run(memory, offset) UINT32_MAX
#define ndv_memory_unmap(address) ((void)(address))
#define ndv_memory_is_on_demand(memory) ((memory)->on_demand)

struct ndv_hold {
	char nothing;
};

/* An implicit region starts at the null pointer. */
#define ndv_memory_hold(memory, offset, writes, hold) \
	((void)(writes), (void)(hold), (void *)(uintptr_t)((uintptr_t)(memory)->start + (offset)))
#define ndv_memory_let_go(hold) ((void)(hold))

/* This process, or 0 if ndv_try_copy() is not to call process_vm_readv(). */
extern int ndv_copying_process;

/* Makes ndv_try_copy() quicker, if the program's signal handlers allow it. */
void ndv_prepare_copies(void);
bool ndv_try_copy(void *to, const void *from, u32 length);
bool ndv_try_access(void (*function)(void *), void *argument);

#ifdef __cplusplus
}
#endif

#endif

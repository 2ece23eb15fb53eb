// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The slow paths of the engine's primitives in userspace. */
#include <linux/futex.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "ndv_host.h"

/* About as long as the copy of one small frame, which is what a lock is usually held for. */
#define SPINS_BEFORE_SLEEP 200

#define SHORTEST_SLEEP_NS 10000
#define LONGEST_SLEEP_NS 320000

static void futex(u32 *word, int operation, u32 value, const struct timespec *timeout)
{
	int saved = errno;

	syscall(SYS_futex, word, operation, value, timeout, NULL, 0);
	errno = saved;
}

void ndv_futex_wait(u32 *word, u32 seen)
{
	futex(word, FUTEX_WAIT_PRIVATE, seen, NULL);
}

void ndv_futex_wake(u32 *word, int count)
{
	futex(word, FUTEX_WAKE_PRIVATE, (u32)count, NULL);
}

static void pause_cpu(void)
{
#if defined(__x86_64__) || defined(__i386__)
	__builtin_ia32_pause();
#elif defined(__aarch64__)
	__asm__ volatile("yield");
#endif
}

/* A sleep, unlike a yield, also lets a holder of a lower priority have the processor. */
void ndv_lock_contended(ndv_lock_t *lock)
{
	struct timespec sleep = { .tv_nsec = SHORTEST_SLEEP_NS };

	for (;;) {
		for (int spin = 0; spin < SPINS_BEFORE_SLEEP; spin++) {
			pause_cpu();
			if (!ndv_load(&lock->word) && ndv_try_lock(lock))
				return;
		}
		futex(&lock->word, FUTEX_WAIT_PRIVATE, 1, &sleep);
		if (sleep.tv_nsec < LONGEST_SLEEP_NS)
			sleep.tv_nsec *= 2;
	}
}

void ndv_yield(void)
{
	const struct timespec sleep = { .tv_nsec = SHORTEST_SLEEP_NS };
	u32 never_woken = 0;

	futex(&never_woken, FUTEX_WAIT_PRIVATE, 0, &sleep);
}

/* memcpy() is made for lines that are near, and waits for each of these in turn. */
void ndv_copy_from_link(void *to, const void *from, size_t length)
{
	const size_t line = 64;
	const size_t ahead = 16 * line;
	size_t done = 0;

	for (size_t at = line; at < ahead && at < length; at += line)
		__builtin_prefetch((const u8 *)from + at);
	for (; done + ahead < length; done += line) {
		__builtin_prefetch((const u8 *)from + done + ahead);
		memcpy((u8 *)to + done, (const u8 *)from + done, line);
	}
	memcpy((u8 *)to + done, (const u8 *)from + done, length - done);
}

void *ndv_alloc(size_t size, bool may_sleep)
{
	(void)may_sleep;
	return calloc(1, size);
}

void ndv_free(void *memory)
{
	free(memory);
}

u32 ndv_memory_gate;

static void pass_gate(void)
{
	static const struct timespec pause = { .tv_nsec = 50000 };

	while (ndv_load_acquire(&ndv_memory_gate) != NDV_GATE_OPEN &&
	       ndv_compare_exchange(&ndv_memory_gate, NDV_GATE_CLOSING, NDV_GATE_OPEN) ==
		       NDV_GATE_CLOSED)
		futex(&ndv_memory_gate, FUTEX_WAIT_PRIVATE, NDV_GATE_CLOSED, &pause);
}

bool ndv_memory_has_hole(const struct ndv_memory *memory, u64 offset, u64 length, bool writes)
{
	const u8 forbidding = NDV_PAGE_GONE | NDV_PAGE_NO_ACCESS | NDV_PAGE_KEYED |
			      (writes ? NDV_PAGE_READ_ONLY : 0);
	const u64 page_size = (u64)getpagesize();
	const u64 start = (uintptr_t)memory->start % page_size + offset;

	pass_gate();
	for (u64 page = start / page_size; page * page_size < start + length; page++)
		if (ndv_load_acquire(&memory->unmapped[page]) & forbidding)
			return true;
	return false;
}

/* Keys here find bugs and keep no secret, so the clock will do where getrandom is filtered. */
u32 ndv_random(void)
{
	struct timespec now;
	u32 value;

	if (getrandom(&value, sizeof(value), GRND_NONBLOCK) == sizeof(value))
		return value;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (u32)now.tv_nsec * 2654435761U;
}

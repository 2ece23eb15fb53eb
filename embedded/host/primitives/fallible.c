// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Accesses to memory that may be gone. The C library unmaps without telling anybody, so no record
 * of the address space would do. A copy that cannot be caught is left to the kernel, which answers
 * EFAULT. The rest runs under a handler that stands in for the program's only during that access.
 */
#include "fallible.h"

#include <pthread.h>
#include <setjmp.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "caught_copy.h"
#include "ndv_host.h"

#define SIGNALS 2

int ndv_copying_process;

static const int fault_signals[SIGNALS] = { SIGSEGV, SIGBUS };

static struct {
	ndv_lock_t lock;
	int process;
	long thread;
	sigjmp_buf escape;
	struct sigaction programs[SIGNALS];
} guard;

/* Another thread's fault repeats until the program's handler is back. A child puts it back here. */
static void take_fault(int number, siginfo_t *info, void *context)
{
	const int saved = errno;
	const bool is_own = syscall(SYS_gettid) == ndv_load(&guard.thread);

	(void)context;
	if (is_own && info->si_code > 0)
		siglongjmp(guard.escape, 1);
	if (is_own || getpid() != ndv_load(&guard.process))
		ndv_true_sigaction(number, &guard.programs[number == SIGBUS], NULL);
	if (info->si_code <= 0)
		raise(number);
	errno = saved;
}

static void note_programs_handler(int i, const struct sigaction *found)
{
	if (found->sa_sigaction != take_fault)
		guard.programs[i] = *found;
}

/* Another thread may ask for the program's handler as soon as it has been replaced. */
static void swap_handlers_in(void)
{
	const struct sigaction own = { .sa_sigaction = take_fault,
				       .sa_flags = SA_SIGINFO | SA_ONSTACK };

	ndv_store(&guard.process, getpid());
	ndv_store(&guard.thread, syscall(SYS_gettid));
	for (int i = 0; i < SIGNALS; i++) {
		struct sigaction found;

		ndv_true_sigaction(fault_signals[i], NULL, &found);
		note_programs_handler(i, &found);
		ndv_true_sigaction(fault_signals[i], &own, &found);
		note_programs_handler(i, &found);
	}
}

/* A handler that the program has set meanwhile stays. */
static void swap_handlers_out(void)
{
	for (int i = 0; i < SIGNALS; i++) {
		struct sigaction found;

		ndv_true_sigaction(fault_signals[i], &guard.programs[i], &found);
		if (found.sa_sigaction != take_fault)
			ndv_true_sigaction(fault_signals[i], &found, NULL);
	}
}

void ndv_show_programs_handler(int number, struct sigaction *action)
{
	if (action->sa_sigaction == take_fault)
		*action = guard.programs[number == SIGBUS];
	ndv_look_past_catcher(number, action);
}

static bool survives(void (*function)(void *), void *argument)
{
	if (sigsetjmp(guard.escape, 0))
		return false;
	function(argument);
	return true;
}

static void free_lock_in_child(void)
{
	ndv_lock_init(&guard.lock);
}

static void watch_forks(void)
{
	pthread_atfork(NULL, NULL, free_lock_in_child);
}

static void lock_handlers(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, watch_forks);
	ndv_lock(&guard.lock);
}

void ndv_prepare_copies(void)
{
	lock_handlers();
	ndv_catch_copies();
	ndv_unlock(&guard.lock);
}

bool ndv_try_access(void (*function)(void *), void *argument)
{
	sigset_t others, former;
	bool survived;

	sigfillset(&others);
	for (int i = 0; i < SIGNALS; i++)
		sigdelset(&others, fault_signals[i]);
	pthread_sigmask(SIG_SETMASK, &others, &former);
	lock_handlers();
	swap_handlers_in();
	survived = survives(function, argument);
	swap_handlers_out();
	ndv_unlock(&guard.lock);
	pthread_sigmask(SIG_SETMASK, &former, NULL);
	return survived;
}

struct ndv_copy {
	struct iovec to[2];
	struct iovec from;
};

static void copy_in_order(void *argument)
{
	const struct ndv_copy *copy = argument;
	const u8 *from = copy->from.iov_base;
	u64 last;

	memcpy(&last, from + copy->to[0].iov_len, copy->to[1].iov_len);
	memmove(copy->to[0].iov_base, from, copy->to[0].iov_len);
	ndv_full_barrier();
	memcpy(copy->to[1].iov_base, &last, copy->to[1].iov_len);
}

/* Both quicker ways copy forwards, which does not suit a source that its sink overlaps. */
bool ndv_try_copy(void *to, const void *from, u32 length)
{
	const size_t body = length > sizeof(u64) ? length - sizeof(u64) : 0;
	struct ndv_copy copy = { { { to, body },
				   { (void *)((uintptr_t)to + body), length - body } },
				 { (void *)from, length } };
	const int process = ndv_load(&ndv_copying_process);
	const int saved = errno;
	enum ndv_caught_copy caught;
	bool copied;
	ssize_t count;

	if ((uintptr_t)to - (uintptr_t)from < length)
		return ndv_try_access(copy_in_order, &copy);
	caught = ndv_caught_copy(to, from, length, length - body);
	if (caught != NDV_COPY_UNGUARDED)
		return caught == NDV_COPY_DONE;
	if (!process)
		return ndv_try_access(copy_in_order, &copy);
	count = process_vm_readv(process, copy.to, 2, &copy.from, 1, 0);
	copied = count == (ssize_t)length;
	if (count < 0 && errno != EFAULT) {
		ndv_store(&ndv_copying_process, 0);
		copied = ndv_try_access(copy_in_order, &copy);
	}
	errno = saved;
	return copied;
}

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* As in the kernel's copy_to_user(), one instruction copies, and the handler steps past it. */
#include "caught_copy.h"

#include <signal.h>
#include <ucontext.h>

#include "ndv_host.h"

#if defined(__x86_64__) && defined(__LP64__)

#define MOVE_INSTRUCTION_SIZE 2

static struct sigaction programs_segv, programs_bus;
/* Its address, beside that of the instruction, tells the copy from any other code. */
static const char mark;

static bool move(void *to, const void *from, size_t length)
{
	const void *marked = &mark;

	__asm__ volatile("lea 1f(%%rip), %%rdx\n"
			 "1: rep movsb"
			 : "+D"(to), "+S"(from), "+c"(length), "+a"(marked)
			 :
			 : "rdx", "memory");
	return marked;
}

static bool ends_move(ucontext_t *context)
{
	greg_t *registers = context->uc_mcontext.gregs;

	if (registers[REG_RAX] != (greg_t)&mark || registers[REG_RDX] != registers[REG_RIP])
		return false;
	registers[REG_RAX] = 0;
	registers[REG_RIP] += MOVE_INSTRUCTION_SIZE;
	return true;
}

/* A fault comes again by itself, and so leaves the core dump that it would have. */
static void die_of(int number, bool is_fault)
{
	signal(number, SIG_DFL);
	if (!is_fault)
		raise(number);
}

static void catch_fault(int number, siginfo_t *info, void *context)
{
	const struct sigaction *programs = number == SIGBUS ? &programs_bus : &programs_segv;
	const bool is_fault =
		info && info->si_code > 0 && (number != SIGBUS || info->si_code != BUS_MCEERR_AO);

	if (is_fault && context && ends_move(context))
		return;
	if (programs->sa_handler == SIG_DFL)
		die_of(number, is_fault);
	else if (programs->sa_flags & SA_SIGINFO)
		programs->sa_sigaction(number, info, context);
	else
		programs->sa_handler(number);
}

static bool is_same(const struct sigaction *one, const struct sigaction *other)
{
	return one->sa_handler == other->sa_handler &&
	       (one->sa_flags & SA_SIGINFO) == (other->sa_flags & SA_SIGINFO);
}

/* With the program's flags and mask, the kernel prepares all that the program's handler expects. */
static void stand_before(int number, struct sigaction *programs, bool is_first)
{
	struct sigaction own, found;

	sigaction(number, NULL, &own);
	if (is_first)
		*programs = own;
	if (!is_same(&own, programs) || own.sa_handler == SIG_IGN || own.sa_flags & SA_RESETHAND)
		return;
	own.sa_flags |= SA_SIGINFO | (own.sa_handler == SIG_DFL ? SA_ONSTACK : 0);
	own.sa_sigaction = catch_fault;
	sigaction(number, &own, &found);
	if (!is_same(&found, programs))
		sigaction(number, &found, NULL);
}

void ndv_catch_copies(void)
{
	static bool is_first = true;

	stand_before(SIGSEGV, &programs_segv, is_first);
	stand_before(SIGBUS, &programs_bus, is_first);
	is_first = false;
}

/* Whoever puts a handler back with signal() takes its SA_SIGINFO away. */
static bool is_caught(int number)
{
	struct sigaction found;

	return !sigaction(number, NULL, &found) && found.sa_sigaction == catch_fault &&
	       (found.sa_flags & (SA_SIGINFO | SA_RESETHAND)) == SA_SIGINFO;
}

enum ndv_caught_copy ndv_caught_copy(void *to, const void *from, size_t length, size_t tail)
{
	const size_t body = length - tail;
	sigset_t faults, former;
	bool moved;

	if (!is_caught(SIGSEGV) || !is_caught(SIGBUS))
		return NDV_COPY_UNGUARDED;
	/* A fault whose signal is blocked kills. */
	sigemptyset(&faults);
	sigaddset(&faults, SIGSEGV);
	sigaddset(&faults, SIGBUS);
	pthread_sigmask(SIG_UNBLOCK, &faults, &former);
	moved = move(to, from, body) &&
		move((void *)((uintptr_t)to + body), (void *)((uintptr_t)from + body), tail);
	if (sigismember(&former, SIGSEGV) || sigismember(&former, SIGBUS))
		pthread_sigmask(SIG_SETMASK, &former, NULL);
	return moved ? NDV_COPY_DONE : NDV_COPY_HOLE;
}

#else

void ndv_catch_copies(void)
{
}

enum ndv_caught_copy ndv_caught_copy(void *to, const void *from, size_t length, size_t tail)
{
	(void)to, (void)from, (void)length, (void)tail;
	return NDV_COPY_UNGUARDED;
}

#endif

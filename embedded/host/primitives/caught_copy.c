// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* As in the kernel's copy_to_user(), one instruction copies, and the handler steps past it. */
#include "caught_copy.h"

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

static struct sigaction *programs_for(int number)
{
	return number == SIGBUS ? &programs_bus : &programs_segv;
}

/* Whether it comes again if its handler returns. */
static bool is_of_instruction(int number, const siginfo_t *info)
{
	return info->si_code > 0 && info->si_code != SI_KERNEL &&
	       (number != SIGBUS || info->si_code != BUS_MCEERR_AO);
}

/* Either way the signal comes after the handler, and leaves the core dump that it would have. */
static void die_of(int number, const siginfo_t *info)
{
	const struct sigaction fatal = { .sa_handler = SIG_DFL };

	ndv_true_sigaction(number, &fatal, NULL);
	if (!is_of_instruction(number, info))
		raise(number);
}

static void catch_fault(int number, siginfo_t *info, void *context)
{
	const struct sigaction *programs = programs_for(number);

	if (info->si_code > 0 && ends_move(context))
		return;
	if (programs->sa_handler == SIG_DFL)
		die_of(number, info);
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
static void stand_before(int number, bool is_first)
{
	struct sigaction *programs = programs_for(number);
	struct sigaction own, found;

	ndv_true_sigaction(number, NULL, &own);
	if (own.sa_sigaction == catch_fault)
		return;
	if (is_first)
		*programs = own;
	if (!is_same(&own, programs) || own.sa_handler == SIG_IGN || own.sa_flags & SA_RESETHAND)
		return;
	own.sa_flags |= SA_SIGINFO;
	own.sa_sigaction = catch_fault;
	ndv_true_sigaction(number, &own, &found);
	if (!is_same(&found, programs))
		ndv_true_sigaction(number, &found, NULL);
}

void ndv_catch_copies(void)
{
	static bool is_first = true;

	stand_before(SIGSEGV, is_first);
	stand_before(SIGBUS, is_first);
	is_first = false;
}

void ndv_look_past_catcher(int number, struct sigaction *action)
{
	const struct sigaction *programs = programs_for(number);

	if (action->sa_sigaction != catch_fault)
		return;
	action->sa_handler = programs->sa_handler;
	action->sa_flags &= programs->sa_flags | ~SA_SIGINFO;
}

static bool is_caught(int number)
{
	struct sigaction found;

	return !ndv_true_sigaction(number, NULL, &found) && found.sa_sigaction == catch_fault;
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

void ndv_look_past_catcher(int number, struct sigaction *action)
{
	(void)number, (void)action;
}

enum ndv_caught_copy ndv_caught_copy(void *to, const void *from, size_t length, size_t tail)
{
	(void)to, (void)from, (void)length, (void)tail;
	return NDV_COPY_UNGUARDED;
}

#endif

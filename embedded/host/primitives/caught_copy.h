/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A copy at the speed of memcpy() that survives a hole, under handlers that stay in place. */
#ifndef NDV_HOST_CAUGHT_COPY_H
#define NDV_HOST_CAUGHT_COPY_H

#include <signal.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

enum ndv_caught_copy {
	NDV_COPY_DONE,
	NDV_COPY_HOLE,
	NDV_COPY_UNGUARDED, /* the handlers are not in place, and nothing has been copied */
};

/* libc's own, past the preloaded library and any sanitizer. It tells what the kernel has. */
int ndv_true_sigaction(int number, const struct sigaction *action,
		       struct sigaction *former) __asm__("__sigaction");

/*
 * Puts handlers for SIGSEGV and SIGBUS ahead of the program's, which still get every signal but the
 * copy's own. A later call does so only if the same ones are back, so that what a handler passes a
 * signal to never changes under it. One call at a time, and none during ndv_try_access().
 */
void ndv_catch_copies(void);
/* If @action is such a handler's, turns it into the program's. Safe in a signal handler. */
void ndv_look_past_catcher(int number, struct sigaction *action);
/* Copies forwards, and the last @tail bytes after all others. */
enum ndv_caught_copy ndv_caught_copy(void *to, const void *from, size_t length, size_t tail);

#ifdef __cplusplus
}
#endif

#endif

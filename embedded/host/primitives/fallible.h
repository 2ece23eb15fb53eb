/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What a program is told of the handlers under which ndv_try_copy() and ndv_try_access() run. */
#ifndef NDV_HOST_FALLIBLE_H
#define NDV_HOST_FALLIBLE_H

#include <signal.h>

#ifdef __cplusplus
extern "C" {
#endif

/* If @action is such a handler's, turns it into the program's. Safe in a signal handler. */
void ndv_show_programs_handler(int number, struct sigaction *action);

#ifdef __cplusplus
}
#endif

#endif

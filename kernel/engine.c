// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The engine, compiled as one unit. A small message would otherwise spend much of its time in calls
 * between these files.
 */
/* NOLINTBEGIN(bugprone-suspicious-include) */
#include "engine/ah.c"
#include "engine/answers.c"
#include "engine/bells.c"
#include "engine/completer.c"
#include "engine/context.c"
#include "engine/cq.c"
#include "engine/delivery.c"
#include "engine/device.c"
#include "engine/execute.c"
#include "engine/grh.c"
#include "engine/history.c"
#include "engine/icrc.c"
#include "engine/keys.c"
#include "engine/mappings.c"
#include "engine/mr.c"
#include "engine/multicast.c"
#include "engine/mw.c"
#include "engine/payload.c"
#include "engine/qp.c"
#include "engine/qp_modify.c"
#include "engine/qp_state.c"
#include "engine/recv_queue.c"
#include "engine/requester.c"
#include "engine/responder.c"
#include "engine/roce.c"
#include "engine/srq.c"
#include "engine/table.c"
#include "engine/tap.c"
#include "engine/work.c"
#include "engine/wqe.c"
/* NOLINTEND(bugprone-suspicious-include) */

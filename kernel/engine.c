// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The engine, compiled as one unit. A small message would otherwise spend much of its time in calls
 * between these files.
 */
/* NOLINTBEGIN(bugprone-suspicious-include) */
#include "engine/objects/ah.c"
#include "engine/transport/responses.c"
#include "engine/objects/doorbell_bitmap.c"
#include "engine/transport/completer.c"
#include "engine/objects/context.c"
#include "engine/objects/cq.c"
#include "engine/transport/delivery.c"
#include "engine/objects/device.c"
#include "engine/transport/execute.c"
#include "engine/roce/grh.c"
#include "engine/objects/history.c"
#include "engine/roce/icrc.c"
#include "engine/objects/keys.c"
#include "engine/objects/mappings.c"
#include "engine/objects/mr.c"
#include "engine/objects/multicast.c"
#include "engine/objects/mw.c"
#include "engine/objects/payload.c"
#include "engine/objects/qp.c"
#include "engine/objects/qp_modify.c"
#include "engine/objects/qp_state.c"
#include "engine/objects/recv_queue.c"
#include "engine/transport/requester.c"
#include "engine/transport/responder.c"
#include "engine/roce/roce.c"
#include "engine/objects/srq.c"
#include "engine/objects/table.c"
#include "engine/transport/tap.c"
#include "engine/transport/work.c"
#include "engine/transport/wqe.c"
/* NOLINTEND(bugprone-suspicious-include) */

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The short way: an RC send, write or read of one packet and one buffer, on a link that loses
 * nothing, in a few hundred instructions.
 *
 * It makes each check that the long way makes, but decides nothing. Wherever a check fails, or
 * anything is out of the ordinary, it gives up between two steps, and the long way takes over
 * there. What follows from the QP's state is not checked each time: the long way sets a
 * @short_link when all of that holds, and whatever changes it clears that link.
 */
#ifndef NDV_ENGINE_SHORT_WAY_H
#define NDV_ENGINE_SHORT_WAY_H

#include "engine/objects/qp.h"

/* Sets the responder's short link. Needs the QP's lock. */
void ndv_open_short_responder(struct ndv_qp *qp);

/* These need the QP's lock. On false, the long way has to do what is left. */

/* Sends what has been posted. Only with the requester's short link. */
bool ndv_send_short(struct ndv_qp *qp);
/* The same with fewer instructions, if just one entry has been posted since the last look. */
bool ndv_send_only_entry(struct ndv_qp *qp);
/* Completes the sends and writes that the link has acknowledged. */
bool ndv_take_receipt_short(struct ndv_qp *qp, u64 receipt);

#endif

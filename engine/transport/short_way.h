/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The short way: an RC send, write or read of one packet and one buffer, on a link that loses
 * nothing, in a few hundred instructions.
 *
 * It makes each check that the long way makes, but decides nothing. Wherever a check fails, or
 * anything is out of the ordinary, it gives up with nothing changed, and the long way begins
 * afresh. What follows from the QP's state is not checked each time: the long way sets a
 * @short_link when all of that holds, and whatever changes it clears that link.
 */
#ifndef NDV_ENGINE_SHORT_WAY_H
#define NDV_ENGINE_SHORT_WAY_H

#include "engine/objects/qp.h"

/* Needs the QP's lock and the requester's short link. False if it leaves work to the long way. */
bool ndv_send_short(struct ndv_qp *qp);

#endif

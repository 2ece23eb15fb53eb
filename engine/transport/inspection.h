/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The transport's way to an inspector, for the calls that take some preparing. They need the QP's
 * lock, and a device that has an inspector.
 */
#ifndef NDV_ENGINE_INSPECTION_H
#define NDV_ENGINE_INSPECTION_H

#include "engine/objects/qp.h"

/* For the loaded entry. */
void ndv_inspect_source(struct ndv_qp *qp);
/* Takes the completion of the request @count, which has just succeeded. */
void ndv_inspect_success(struct ndv_qp *qp, u32 count, const struct ndv_flight *flight);
/* Writes the send completions that the inspector lets go, or @all that it holds. */
void ndv_inspect_release(struct ndv_qp *qp, bool all);

/* Whether the responder takes the read or atomic at @psn. */
bool ndv_inspect_fetch(struct ndv_qp *qp, u32 psn);

/* As ndv_sg_scatter(). */
bool ndv_inspect_scatter(struct ndv_qp *qp, struct ndv_accessor by, struct ndv_sg_list list,
			 u32 offset, struct ndv_source from, u32 length);

/* Looks at a frame for signs that the two ends are set up differently. */
void ndv_inspect_arrival(struct ndv_qp *qp, const struct ndv_link *link,
			 const struct ndv_frame_header *header);
/* For the failure that the QP's history has just recorded. */
void ndv_inspect_failure(struct ndv_qp *qp, bool of_requester);

static inline struct ndv_accessor ndv_by_peer(const struct ndv_qp *qp, u32 key)
{
	return (struct ndv_accessor){ NDV_BY_PEER, key, qp->qpn };
}

static inline struct ndv_accessor ndv_by_receive(const struct ndv_qp *qp)
{
	return (struct ndv_accessor){ NDV_BY_RECEIVE, qp->responder.recv.index, qp->qpn };
}

static inline struct ndv_accessor ndv_by_oldest_request(const struct ndv_qp *qp)
{
	return (struct ndv_accessor){ NDV_BY_REQUEST, qp->requester.completed, qp->qpn };
}

#endif

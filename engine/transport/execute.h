/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Carrying out a frame, or a packet of it, that is in sequence. The QP's lock is held. */
#ifndef NDV_ENGINE_EXECUTE_H
#define NDV_ENGINE_EXECUTE_H

#include "engine/objects/keys.h"
#include "engine/objects/qp.h"

/* Unless it is done, the frame has changed no memory, except up to a page that is missing. */
enum ndv_outcome {
	NDV_DONE,
	NDV_NOT_READY, /* no receive is posted */
	NDV_NOT_YET,   /* the host is at work on pages */
	NDV_INVALID,
	NDV_FORBIDDEN, /* by the remote key */
	NDV_CANNOT_INVALIDATE,
	NDV_RECV_TOO_SHORT,
	NDV_RECV_FORBIDDEN, /* by a key of the receive */
	NDV_RECV_CORRUPT,
};

struct ndv_execution {
	struct ndv_qp *qp;
	const struct ndv_frame *request;
	const struct ndv_frame_header *header; /* the frame's, or that of one of its packets */
	struct ndv_source source;	       /* where that one's payload starts */
	enum ndv_outcome outcome;
	const char *reason;	     /* for any outcome but NDV_DONE */
	struct ndv_remote forbidden; /* for NDV_FORBIDDEN */
	u64 waited;		     /* for NDV_NOT_YET */
};

enum ndv_outcome ndv_execute(struct ndv_execution *execution);
/* Also for one that is repeated. */
enum ndv_outcome ndv_execute_read(struct ndv_execution *execution);
/* How much of a read that its key forbids lies in whole parts, before the first that it forbids. */
u32 ndv_readable_parts(const struct ndv_execution *execution);
/* For a single packet whose outcome is not NDV_DONE. */
void ndv_responder_refuse(const struct ndv_execution *execution);
void ndv_respond_to_atomic(struct ndv_qp *qp, u32 psn, u64 original);
/* To an atomic write or a flush. */
void ndv_respond_without_data(struct ndv_qp *qp, u32 psn);

/* flush.c */
enum ndv_outcome ndv_execute_flush(struct ndv_execution *execution);

static inline enum ndv_outcome ndv_refuse_with(struct ndv_execution *execution,
					       enum ndv_outcome outcome, const char *reason)
{
	execution->reason = reason;
	return outcome;
}

#endif

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Why a QP has failed. The QP's lock is held, unless a call says otherwise. */
#ifndef NDV_ENGINE_HISTORY_H
#define NDV_ENGINE_HISTORY_H

#include "engine/objects/payload.h"

enum ndv_key_problem {
	NDV_KEY_NO_PROBLEM,
	NDV_KEY_UNKNOWN,
	NDV_KEY_UNBOUND, /* a window, or one that is bound through another QP */
	NDV_KEY_INVALIDATED,
	NDV_KEY_OTHER_PD,
	NDV_KEY_LACKS_RIGHT,
	NDV_KEY_BEFORE_START,
	NDV_KEY_PAST_END,
	NDV_KEY_REVOKED,
};

/* Why a key did not allow an access. */
struct ndv_key_fault {
	enum ndv_key_problem problem;
	bool is_window;
	u32 key;
	u32 access; /* the one right that was needed; 0 for a local read */
	u32 length;
	u64 distance; /* from the start or the end */
};

struct ndv_qp_history {
	/* Why it is in the error or SQE state; NULL if its program chose that. */
	const char *failure;
	u16 peer_mtu;		/* not 0 if the failure comes of unequal path MTUs */
	bool peer_mtu_is_least; /* a packet shows only that it is no smaller */
	struct ndv_key_fault key_fault;
};

#define NDV_PHRASE_SIZE 128

/*
 * Keeps the first reason for the error state, with what an explain function has just found.
 * @subject, which is what has failed, only goes into the note.
 */
void ndv_qp_record_failure(struct ndv_qp *qp, enum ndv_counter counter, const char *subject,
			   const char *reason);
void ndv_qp_forget_failure(struct ndv_qp *qp);
void ndv_qp_explain_key(struct ndv_qp *qp, const struct ndv_pd *pd, u32 key, u32 access,
			u64 address, u32 length);
void ndv_qp_explain_list(struct ndv_qp *qp, const struct ndv_pd *pd, struct ndv_sg_list list,
			 u32 access);
/* For a frame whose packets have the wrong size for this QP. */
void ndv_qp_explain_mtu(struct ndv_qp *qp, const struct ndv_frame_header *header);

#endif

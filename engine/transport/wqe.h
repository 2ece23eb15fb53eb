/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A send entry, copied out of its ring and checked. */
#ifndef NDV_ENGINE_WQE_H
#define NDV_ENGINE_WQE_H

#include "engine/objects/payload.h"

/* A datagram with the most inline data is the longest. */
#define NDV_WQE_MAX_UNITS 37U

struct ndv_wqe {
	u8 opcode;     /* enum ndv_wqe_opcode */
	u8 frame_op;   /* enum ndv_frame_op; of no meaning for a local operation */
	u8 last_flags; /* for its last frame */
	bool is_local; /* a bind, a fast registration or a local invalidate */
	bool signalled;
	bool fenced;
	u32 length;
	const u8 *inline_data; /* or NULL, and then @list holds the payload */
	struct ndv_sg_list list;
	union {
		struct {
			struct ndv_wqe_ctrl_seg ctrl;
			union {
				struct {
					struct ndv_wqe_raddr_seg raddr;
					union {
						struct ndv_wqe_atomic_seg atomic;
						struct ndv_wqe_flush_seg flush;
					};
				};
				struct ndv_wqe_datagram_seg datagram;
				struct ndv_wqe_bind_seg bind;
				struct ndv_wqe_fast_reg_seg fast_reg;
				struct ndv_wqe_inval_seg inval;
			};
		};
		struct ndv_wqe_data_seg units[NDV_WQE_MAX_UNITS];
	};
};

struct ndv_opcode_rule {
	u8 transports;
	u8 units; /* between the control segment and the payload */
	u8 frame_op;
	u8 last_flags;
	bool is_local;
};

extern const struct ndv_opcode_rule ndv_opcode_rules[NDV_WQE_OPCODE_MASK + 1];

/* For the last frame of an entry whose control segment has @flags. Only a receive is solicited. */
static inline u8 ndv_last_flags(const struct ndv_opcode_rule *rule, u32 flags)
{
	const bool solicited = (flags & NDV_WQE_SOLICITED) &&
			       (rule->frame_op == NDV_FRAME_SEND || rule->last_flags);

	return rule->last_flags | NDV_FRAME_LAST | (solicited ? NDV_FRAME_SOLICITED : 0);
}

/* Why a request fails, in a completion's terms and in words. */
struct ndv_fault {
	enum ndv_syndrome syndrome;
	const char *reason;
};

/* Loads the entry with the running count @count. Returns NULL if it is well-formed. */
const struct ndv_fault *ndv_wqe_load(const struct ndv_qp *qp, u32 count, struct ndv_wqe *wqe);

static inline bool ndv_op_is_atomic(u8 frame_op)
{
	return frame_op == NDV_FRAME_COMPARE_SWAP || frame_op == NDV_FRAME_FETCH_ADD;
}

/* It has no memory of its own, and its response is that of an empty read. */
static inline bool ndv_op_gets_no_data(u8 frame_op)
{
	return frame_op == NDV_FRAME_ATOMIC_WRITE || frame_op == NDV_FRAME_FLUSH;
}

/* All of the request is in its header. */
static inline bool ndv_op_is_bare(u8 frame_op)
{
	return frame_op >= NDV_FRAME_COMPARE_SWAP && frame_op <= NDV_FRAME_FLUSH;
}

/* Has the request a response of its own, for which no acknowledgement can stand in? */
static inline bool ndv_op_fetches(u8 frame_op)
{
	return frame_op >= NDV_FRAME_READ && frame_op <= NDV_FRAME_FLUSH;
}

#endif

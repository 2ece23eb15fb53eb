// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/transport/wqe.h"

#include "engine/objects/qp.h"

#define RC (1 << NDV_QPT_RC)
#define CONNECTED (RC | 1 << NDV_QPT_UC)
#define ANY (CONNECTED | 1 << NDV_QPT_UD)
#define UNITS(type) ((u8)(sizeof(struct type) / NDV_WQE_UNIT))
#define RADDR UNITS(ndv_wqe_raddr_seg)
#define ATOMIC (RADDR + UNITS(ndv_wqe_atomic_seg))

const struct ndv_opcode_rule ndv_opcode_rules[NDV_WQE_OPCODE_MASK + 1] = {
	[NDV_WQE_SEND] = { ANY, 0, NDV_FRAME_SEND, 0, false },
	[NDV_WQE_SEND_IMM] = { ANY, 0, NDV_FRAME_SEND, NDV_FRAME_IMM, false },
	[NDV_WQE_SEND_INVAL] = { RC, 0, NDV_FRAME_SEND, NDV_FRAME_INVALIDATE, false },
	[NDV_WQE_WRITE] = { CONNECTED, RADDR, NDV_FRAME_WRITE, 0, false },
	[NDV_WQE_WRITE_IMM] = { CONNECTED, RADDR, NDV_FRAME_WRITE, NDV_FRAME_IMM, false },
	[NDV_WQE_READ] = { RC, RADDR, NDV_FRAME_READ, 0, false },
	[NDV_WQE_COMPARE_SWAP] = { RC, ATOMIC, NDV_FRAME_COMPARE_SWAP, 0, false },
	[NDV_WQE_FETCH_ADD] = { RC, ATOMIC, NDV_FRAME_FETCH_ADD, 0, false },
	[NDV_WQE_ATOMIC_WRITE] = { RC, ATOMIC, NDV_FRAME_ATOMIC_WRITE, 0, false },
	[NDV_WQE_FLUSH] = { RC, RADDR + UNITS(ndv_wqe_flush_seg), NDV_FRAME_FLUSH, 0, false },
	[NDV_WQE_BIND] = { CONNECTED, UNITS(ndv_wqe_bind_seg), 0, 0, true },
	[NDV_WQE_FAST_REG] = { CONNECTED, UNITS(ndv_wqe_fast_reg_seg), 0, 0, true },
	[NDV_WQE_LOCAL_INVAL] = { CONNECTED, UNITS(ndv_wqe_inval_seg), 0, 0, true },
};

static const struct ndv_fault bad_opcode = { NDV_LOCAL_QP_OP_ERR,
					     "the QP's transport lacks this opcode" };
static const struct ndv_fault bad_size = { NDV_LOCAL_QP_OP_ERR, "a send entry has a wrong size" };
static const struct ndv_fault bad_inline = { NDV_LOCAL_QP_OP_ERR,
					     "inline data does not fit its entry or its opcode" };
static const struct ndv_fault too_long = { NDV_LOCAL_LENGTH_ERR, "the message is too long" };
static const struct ndv_fault too_short = { NDV_LOCAL_LENGTH_ERR,
					    "an atomic needs eight bytes for its result" };

static const struct ndv_fault *parse_inline(struct ndv_wqe *wqe, const u8 *seg, u32 length,
					    u32 units)
{
	const u32 header = sizeof(struct ndv_wqe_inline_seg);

	if (ndv_op_fetches(wqe->frame_op) || length > units * NDV_WQE_UNIT - header)
		return &bad_inline;
	wqe->inline_data = seg + header;
	wqe->length = length;
	return NULL;
}

static const struct ndv_fault *parse_payload(struct ndv_wqe *wqe, u32 first, u32 units)
{
	const u32 lead = units ? ndv_from_be32(wqe->units[first].byte_count) : 0;
	u64 length;

	if (ndv_unlikely(ndv_op_gets_no_data(wqe->frame_op))) {
		wqe->length = wqe->frame_op == NDV_FRAME_FLUSH ? 0 : sizeof(u64);
		return units ? &bad_size : NULL;
	}
	if (lead & NDV_WQE_INLINE)
		return parse_inline(wqe, (const u8 *)wqe->units + (size_t)first * NDV_WQE_UNIT,
				    lead & ~NDV_WQE_INLINE, units);
	if (units > NDV_MAX_SGE)
		return &bad_size;
	wqe->list = (struct ndv_sg_list){ wqe->units + first, units };
	length = ndv_sg_length(wqe->list);
	if (length > NDV_MAX_MESSAGE)
		return &too_long;
	wqe->length = (u32)length;
	if (!ndv_op_is_atomic(wqe->frame_op))
		return NULL;
	wqe->length = sizeof(u64);
	return length < sizeof(u64) ? &too_short : NULL;
}

static void parse_control(const struct ndv_qp *qp, const struct ndv_opcode_rule *rule,
			  struct ndv_wqe *wqe)
{
	const u32 flags = ndv_from_be32(wqe->ctrl.flags);

	wqe->frame_op = rule->frame_op;
	wqe->last_flags = ndv_last_flags(rule, flags);
	wqe->is_local = rule->is_local;
	wqe->signalled = ndv_is_signalled(qp, flags);
	wqe->fenced = wqe->ctrl.fence_size & NDV_WQE_FENCE;
	wqe->length = 0;
	wqe->inline_data = NULL;
	wqe->list.count = 0;
}

const struct ndv_fault *ndv_wqe_load(const struct ndv_qp *qp, u32 count, struct ndv_wqe *wqe)
{
	const u8 *entry = ndv_send_entry(qp, count);
	const bool datagram = qp->transport == NDV_QPT_UD;
	const struct ndv_opcode_rule *rule;
	const struct ndv_fault *fault;
	u32 header;
	u32 units;

	ndv_copy_from_ring(&wqe->ctrl, entry, sizeof(wqe->ctrl));
	wqe->opcode = ndv_from_be32(wqe->ctrl.owner_opcode) & NDV_WQE_OPCODE_MASK;
	rule = &ndv_opcode_rules[wqe->opcode];
	if (!(rule->transports & 1 << qp->transport))
		return &bad_opcode;
	units = wqe->ctrl.fence_size & NDV_WQE_SIZE_MASK;
	header = 1 + (datagram ? UNITS(ndv_wqe_datagram_seg) : rule->units);
	if (units < header || !ndv_send_entry_holds(qp, units))
		return &bad_size;
	ndv_copy_from_ring(&wqe->units[1], entry + NDV_WQE_UNIT,
			   (size_t)(units - 1) * NDV_WQE_UNIT);

	parse_control(qp, rule, wqe);
	fault = rule->is_local ? NULL : parse_payload(wqe, header, units - header);
	if (!fault && datagram && wqe->length > ndv_load(&qp->device->mtu))
		return &too_long;
	return fault;
}

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The receive that a responder is filling, from its taking to its completion. */
#include "engine/roce/grh.h"
#include "engine/transport/inspection.h"

enum ndv_take_result ndv_responder_hold_recv(struct ndv_qp *qp)
{
	struct ndv_responder *resp = &qp->responder;
	enum ndv_take_result result;

	if (resp->holds_recv)
		return NDV_TAKEN;
	result = ndv_recv_take(qp, &resp->recv);
	if (result == NDV_TAKEN) {
		resp->holds_recv = true;
		resp->recv_length = ndv_sg_length(ndv_recv_list(&resp->recv));
	}
	return result;
}

void ndv_responder_abandon_recv(struct ndv_qp *qp, enum ndv_syndrome syndrome)
{
	if (!qp->responder.holds_recv)
		return;
	qp->responder.holds_recv = false;
	ndv_qp_complete_error(qp, false, qp->responder.recv.index, syndrome);
}

static u8 completion_opcode(const struct ndv_frame_header *header)
{
	if (ndv_likely(!(header->flags & (NDV_FRAME_IMM | NDV_FRAME_INVALIDATE))))
		return NDV_CQE_RECV_SEND;
	if (header->op == NDV_FRAME_WRITE)
		return NDV_CQE_RECV_WRITE_IMM;
	return header->flags & NDV_FRAME_IMM ? NDV_CQE_RECV_SEND_IMM : NDV_CQE_RECV_SEND_INVAL;
}

u8 ndv_describe_recv(const struct ndv_qp *qp, struct ndv_cqe *entry,
		     const struct ndv_frame_header *header, u16 index, u32 length)
{
	const u8 opcode = completion_opcode(header);

	entry->g_mlpath_rqpn = ndv_to_be32(qp->attr.dest_qpn);
	entry->byte_cnt = ndv_to_be32(length);
	entry->wqe_index = ndv_to_be16(index);
	if (opcode != NDV_CQE_RECV_SEND)
		entry->imm_inval = ndv_to_be32(header->imm);
	if (ndv_unlikely(qp->attr.path.slid)) {
		entry->rlid = ndv_to_be16(qp->attr.path.dlid);
		entry->sl_vid = ndv_to_be16(qp->attr.path.sl << NDV_CQE_SL_SHIFT);
	}
	return opcode;
}

static void describe_source(u32 qpn, const struct ndv_path *path, struct ndv_cqe *cqe)
{
	const u16 network = ndv_gid_is_ipv4(path->dgid) ? NDV_CQE_SL_IPV4 : NDV_CQE_SL_IPV6;

	cqe->g_mlpath_rqpn =
		ndv_to_be32((path->lacks_grh ? 0 : NDV_CQE_GRH) | (qpn & NDV_QPN_MASK));
	cqe->sl_vid = ndv_to_be16((path->slid ? path->sl : network) << NDV_CQE_SL_SHIFT);
	cqe->rlid = ndv_to_be16(path->slid);
}

static u8 describe_held(const struct ndv_qp *qp, struct ndv_cqe *entry, const void *subject)
{
	const struct ndv_responder *resp = &qp->responder;
	const struct ndv_frame *last = subject;
	const u8 opcode =
		ndv_describe_recv(qp, entry, &last->header, resp->recv.index, resp->offset);

	if (qp->transport == NDV_QPT_UD)
		describe_source(last->header.src_qpn, last->path, entry);
	return opcode;
}

void ndv_responder_complete_recv(struct ndv_qp *qp, const struct ndv_frame *last)
{
	qp->responder.holds_recv = false;
	if (ndv_is_inspected(qp))
		NDV_INSPECT(qp, received, qp->qpn, qp->responder.recv.index);
	ndv_qp_complete(qp, qp->recv_cq, describe_held, last,
			last->header.flags & NDV_FRAME_SOLICITED);
	/* They may have been waiting for this reply. */
	if (ndv_is_inspected(qp))
		ndv_inspect_release(qp, true);
}

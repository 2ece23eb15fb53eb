// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The receive that a responder is filling, from its taking to its completion. */
#include "engine/objects/qp.h"
#include "engine/roce/grh.h"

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
	ndv_recv_complete_error(qp, qp->responder.recv.index, syndrome);
}

static u8 completion_opcode(const struct ndv_frame_header *header)
{
	if (header->op == NDV_FRAME_WRITE)
		return NDV_CQE_RECV_WRITE_IMM;
	if (header->flags & NDV_FRAME_IMM)
		return NDV_CQE_RECV_SEND_IMM;
	return header->flags & NDV_FRAME_INVALIDATE ? NDV_CQE_RECV_SEND_INVAL : NDV_CQE_RECV_SEND;
}

struct ndv_cqe ndv_recv_completion(const struct ndv_qp *qp, const struct ndv_frame_header *header,
				   u16 index, u32 length)
{
	struct ndv_cqe cqe = {
		.imm_inval = ndv_to_be32(header->imm),
		.g_mlpath_rqpn = ndv_to_be32(qp->attr.dest_qpn),
		.byte_cnt = ndv_to_be32(length),
		.wqe_index = ndv_to_be16(index),
		.owner_sr_opcode = completion_opcode(header),
	};

	if (ndv_unlikely(qp->attr.path.slid)) {
		cqe.rlid = ndv_to_be16(qp->attr.path.dlid);
		cqe.sl_vid = ndv_to_be16(qp->attr.path.sl << NDV_CQE_SL_SHIFT);
	}
	return cqe;
}

static void describe_source(u32 qpn, const struct ndv_path *path, struct ndv_cqe *cqe)
{
	const u16 network = ndv_gid_is_ipv4(path->dgid) ? NDV_CQE_SL_IPV4 : NDV_CQE_SL_IPV6;

	cqe->g_mlpath_rqpn = ndv_to_be32((path->lacks_grh ? 0 : NDV_CQE_GRH) | (qpn & NDV_QPN_MASK));
	cqe->sl_vid = ndv_to_be16((path->slid ? path->sl : network) << NDV_CQE_SL_SHIFT);
	cqe->rlid = ndv_to_be16(path->slid);
}

void ndv_responder_complete_recv(struct ndv_qp *qp, const struct ndv_frame_header *header,
				 const struct ndv_path *path)
{
	struct ndv_responder *resp = &qp->responder;
	struct ndv_cqe cqe = ndv_recv_completion(qp, header, resp->recv.index, resp->offset);

	if (qp->transport == NDV_QPT_UD)
		describe_source(header->src_qpn, path, &cqe);
	resp->holds_recv = false;
	ndv_qp_complete(qp, qp->recv_cq, &cqe, header->flags & NDV_FRAME_SOLICITED);
}

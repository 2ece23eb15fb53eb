// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/transport/subjects.h"

static const char *name_of_opcode(u8 opcode)
{
	static const char *const names[NDV_WQE_OPCODE_MASK + 1] = {
		[NDV_WQE_SEND] = "IBV_WR_SEND",
		[NDV_WQE_SEND_IMM] = "IBV_WR_SEND_WITH_IMM",
		[NDV_WQE_SEND_INVAL] = "IBV_WR_SEND_WITH_INV",
		[NDV_WQE_WRITE] = "IBV_WR_RDMA_WRITE",
		[NDV_WQE_WRITE_IMM] = "IBV_WR_RDMA_WRITE_WITH_IMM",
		[NDV_WQE_READ] = "IBV_WR_RDMA_READ",
		[NDV_WQE_COMPARE_SWAP] = "IBV_WR_ATOMIC_CMP_AND_SWP",
		[NDV_WQE_FETCH_ADD] = "IBV_WR_ATOMIC_FETCH_AND_ADD",
		[NDV_WQE_ATOMIC_WRITE] = "IBV_WR_ATOMIC_WRITE",
		[NDV_WQE_FLUSH] = "IBV_WR_FLUSH",
		[NDV_WQE_BIND] = "IBV_WR_BIND_MW",
		[NDV_WQE_FAST_REG] = "IB_WR_REG_MR",
		[NDV_WQE_LOCAL_INVAL] = "IBV_WR_LOCAL_INV",
	};

	return names[opcode] ? names[opcode] : "an unknown opcode";
}

ndv_cold void ndv_name_oldest_request(const struct ndv_qp *qp, char *text)
{
	struct ndv_wqe wqe = { 0 };
	const struct ndv_fault *fault = ndv_wqe_load(qp, qp->requester.completed, &wqe);
	const char *name = name_of_opcode(wqe.opcode);
	u64 length = wqe.list.count ? ndv_sg_length(wqe.list) : wqe.length;

	if (wqe.opcode == NDV_WQE_FLUSH)
		length = ndv_from_be32(wqe.flush.length);
	if (fault && fault->syndrome != NDV_LOCAL_LENGTH_ERR)
		snprintf(text, NDV_PHRASE_SIZE, "%s", name);
	else if (wqe.opcode == NDV_WQE_BIND)
		snprintf(text, NDV_PHRASE_SIZE, "%s of rkey %#x to %llu B at %#llx", name,
			 ndv_from_be32(wqe.bind.new_rkey), (u64)ndv_from_be64(wqe.bind.length),
			 (u64)ndv_from_be64(wqe.bind.addr));
	else if (wqe.opcode == NDV_WQE_FAST_REG)
		snprintf(text, NDV_PHRASE_SIZE, "%s of key %#x", name,
			 ndv_from_be32(wqe.fast_reg.key));
	else if (wqe.opcode == NDV_WQE_LOCAL_INVAL)
		snprintf(text, NDV_PHRASE_SIZE, "%s of rkey %#x", name,
			 ndv_from_be32(wqe.inval.key));
	else if (wqe.frame_op != NDV_FRAME_SEND)
		snprintf(text, NDV_PHRASE_SIZE, "%s of %llu B at %#llx with rkey %#x", name, length,
			 (u64)ndv_from_be64(wqe.raddr.raddr), ndv_from_be32(wqe.raddr.rkey));
	else
		snprintf(text, NDV_PHRASE_SIZE, "%s of %llu B to QP %#x", name, length,
			 qp->transport == NDV_QPT_UD ? ndv_from_be32(wqe.datagram.dqpn) :
						       qp->attr.dest_qpn);
}

/* A datagram's receive starts with room for its GRH. */
ndv_cold void ndv_name_receive(const struct ndv_qp *qp, const struct ndv_frame_header *header,
			       char *text)
{
	const u64 length = qp->responder.recv_length;

	if (qp->transport == NDV_QPT_UD)
		snprintf(text, NDV_PHRASE_SIZE, "a receive of %llu B for a GRH and %u B", length,
			 header->length);
	else
		snprintf(text, NDV_PHRASE_SIZE, "a receive of %llu B for %s%llu B", length,
			 header->flags & NDV_FRAME_LAST ? "" : "more than ",
			 (u64)qp->responder.offset + header->length);
}

ndv_cold void ndv_name_peers_request(const struct ndv_qp *qp, char *text)
{
	snprintf(text, NDV_PHRASE_SIZE, "a request from QP %#x", qp->attr.dest_qpn);
}

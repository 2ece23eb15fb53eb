/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Reads completion entries, for the provider and for the kernel's consumers. */
#ifndef NDV_ABI_DECODE_H
#define NDV_ABI_DECODE_H

#include <asm/byteorder.h>

#include "abi/queue.h"

/* These three have the values of the verbs ABI, but for NDV_WC_FAST_REG, which has none there. */

enum ndv_wc_status {
	NDV_WC_SUCCESS = 0,
	NDV_WC_LOC_LEN_ERR = 1,
	NDV_WC_LOC_QP_OP_ERR = 2,
	NDV_WC_LOC_PROT_ERR = 4,
	NDV_WC_WR_FLUSH_ERR = 5,
	NDV_WC_MW_BIND_ERR = 6,
	NDV_WC_BAD_RESP_ERR = 7,
	NDV_WC_LOC_ACCESS_ERR = 8,
	NDV_WC_REM_INV_REQ_ERR = 9,
	NDV_WC_REM_ACCESS_ERR = 10,
	NDV_WC_REM_OP_ERR = 11,
	NDV_WC_RETRY_EXC_ERR = 12,
	NDV_WC_RNR_RETRY_EXC_ERR = 13,
	NDV_WC_GENERAL_ERR = 21,
};

enum ndv_wc_opcode {
	NDV_WC_SEND = 0,
	NDV_WC_WRITE = 1,
	NDV_WC_READ = 2,
	NDV_WC_COMPARE_SWAP = 3,
	NDV_WC_FETCH_ADD = 4,
	NDV_WC_BIND = 5,
	NDV_WC_LOCAL_INVAL = 6,
	NDV_WC_FLUSH = 8,
	NDV_WC_ATOMIC_WRITE = 9,
	NDV_WC_FAST_REG = 127,
	NDV_WC_RECV = 128,
	NDV_WC_RECV_WRITE_IMM = 129,
};

enum ndv_wc_flag {
	NDV_WC_GRH = 1 << 0,
	NDV_WC_WITH_IMM = 1 << 1,
	NDV_WC_WITH_INV = 1 << 3,
};

/* As the middle of struct ibv_wc, so that the provider can decode in place. */
struct __attribute__((may_alias)) ndv_completion {
	__u32 status;
	__u32 opcode;
	__u32 vendor_err;
	__u32 byte_len;
	union {
		__be32 imm_data;
		__u32 invalidated_key;
	};
	__u32 qpn;
	__u32 source_qpn;
	__u32 flags;
	__u16 pkey_index;
	__u16 slid;
	__u8 sl;
};

static inline __u32 ndv_cqe_qpn(const struct ndv_cqe *entry)
{
	return __be32_to_cpu(entry->my_qpn) & NDV_QPN_MASK;
}

static inline int ndv_cqe_is_send(const struct ndv_cqe *entry)
{
	return (entry->owner_sr_opcode & NDV_CQE_IS_SEND) != 0;
}

static inline __u16 ndv_cqe_index(const struct ndv_cqe *entry)
{
	return __be16_to_cpu(entry->wqe_index);
}

static inline __u32 ndv_status_of(__u8 syndrome)
{
	switch (syndrome) {
	case NDV_LOCAL_LENGTH_ERR:
		return NDV_WC_LOC_LEN_ERR;
	case NDV_LOCAL_QP_OP_ERR:
		return NDV_WC_LOC_QP_OP_ERR;
	case NDV_LOCAL_PROT_ERR:
		return NDV_WC_LOC_PROT_ERR;
	case NDV_WR_FLUSH_ERR:
		return NDV_WC_WR_FLUSH_ERR;
	case NDV_MW_BIND_ERR:
		return NDV_WC_MW_BIND_ERR;
	case NDV_BAD_RESP_ERR:
		return NDV_WC_BAD_RESP_ERR;
	case NDV_LOCAL_ACCESS_ERR:
		return NDV_WC_LOC_ACCESS_ERR;
	case NDV_REMOTE_INVAL_REQ_ERR:
		return NDV_WC_REM_INV_REQ_ERR;
	case NDV_REMOTE_ACCESS_ERR:
		return NDV_WC_REM_ACCESS_ERR;
	case NDV_REMOTE_OP_ERR:
		return NDV_WC_REM_OP_ERR;
	case NDV_RETRY_EXC_ERR:
		return NDV_WC_RETRY_EXC_ERR;
	case NDV_RNR_RETRY_EXC_ERR:
		return NDV_WC_RNR_RETRY_EXC_ERR;
	default:
		return NDV_WC_GENERAL_ERR;
	}
}

static inline __u32 ndv_wc_opcode_of(__u8 wqe_opcode)
{
	switch (wqe_opcode) {
	case NDV_WQE_WRITE:
	case NDV_WQE_WRITE_IMM:
		return NDV_WC_WRITE;
	case NDV_WQE_READ:
		return NDV_WC_READ;
	case NDV_WQE_COMPARE_SWAP:
		return NDV_WC_COMPARE_SWAP;
	case NDV_WQE_FETCH_ADD:
		return NDV_WC_FETCH_ADD;
	case NDV_WQE_BIND:
		return NDV_WC_BIND;
	case NDV_WQE_LOCAL_INVAL:
		return NDV_WC_LOCAL_INVAL;
	case NDV_WQE_FLUSH:
		return NDV_WC_FLUSH;
	case NDV_WQE_ATOMIC_WRITE:
		return NDV_WC_ATOMIC_WRITE;
	case NDV_WQE_FAST_REG:
		return NDV_WC_FAST_REG;
	default:
		return NDV_WC_SEND;
	}
}

static inline void ndv_decode_send(__u8 opcode, struct ndv_completion *wc)
{
	if (opcode == NDV_WQE_SEND)
		return;
	wc->opcode = ndv_wc_opcode_of(opcode);
	if (opcode == NDV_WQE_SEND_IMM || opcode == NDV_WQE_WRITE_IMM)
		wc->flags = NDV_WC_WITH_IMM;
	else if (opcode == NDV_WQE_COMPARE_SWAP || opcode == NDV_WQE_FETCH_ADD)
		wc->byte_len = sizeof(__u64);
}

static inline void ndv_decode_receive(const struct ndv_cqe *entry, __u8 opcode,
				      struct ndv_completion *wc)
{
	const __u32 source = __be32_to_cpu(entry->g_mlpath_rqpn);

	wc->opcode = NDV_WC_RECV;
	wc->source_qpn = source & NDV_QPN_MASK;
	/* A connected QP on Ethernet has none of these. */
	if (__builtin_expect(entry->sl_vid || entry->rlid || source & NDV_CQE_GRH, 0)) {
		wc->slid = __be16_to_cpu(entry->rlid);
		wc->sl = (__u8)(__be16_to_cpu(entry->sl_vid) >> NDV_CQE_SL_SHIFT);
		wc->flags = source & NDV_CQE_GRH ? NDV_WC_GRH : 0;
	}
	if (opcode == NDV_CQE_RECV_SEND)
		return;
	if (opcode == NDV_CQE_RECV_SEND_INVAL) {
		wc->flags |= NDV_WC_WITH_INV;
		wc->invalidated_key = __be32_to_cpu(entry->imm_inval);
		return;
	}
	wc->opcode = opcode == NDV_CQE_RECV_WRITE_IMM ? NDV_WC_RECV_WRITE_IMM : NDV_WC_RECV;
	wc->flags |= NDV_WC_WITH_IMM;
	wc->imm_data = entry->imm_inval;
}

/* @wc comes zeroed. */
static inline void ndv_decode_completion(const struct ndv_cqe *entry, struct ndv_completion *wc)
{
	const __u8 opcode = entry->owner_sr_opcode & NDV_CQE_OPCODE_MASK;
	const int is_send = ndv_cqe_is_send(entry);

	wc->qpn = ndv_cqe_qpn(entry);
	if (__builtin_expect(opcode == NDV_CQE_ERROR, 0)) {
		wc->status = ndv_status_of(entry->syndrome);
		wc->vendor_err = entry->vendor_err;
		wc->opcode = is_send ? NDV_WC_SEND : NDV_WC_RECV;
		return;
	}
	wc->byte_len = __be32_to_cpu(entry->byte_cnt);
	if (is_send)
		ndv_decode_send(opcode, wc);
	else
		ndv_decode_receive(entry, opcode, wc);
}

#endif

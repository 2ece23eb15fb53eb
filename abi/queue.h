/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Queue entries, in the layout of the ConnectX-3. docs/abi.md lists the extensions. */
#ifndef NDV_ABI_QUEUE_H
#define NDV_ABI_QUEUE_H

#include <linux/types.h>

/*
 * A send entry is a control segment, then the segments of its opcode:
 *
 *   send              [datagram, on UD] payload
 *   write, read       remote address, payload (a read's is never inline)
 *   atomic            remote address, atomic, data segments
 *   atomic write      remote address, atomic
 *   flush             remote address, flush
 *   bind              bind
 *   local invalidate  invalidate
 *   fast register     fast register
 *
 * A payload is any number of data segments, or one inline segment padded to a whole unit.
 */
#define NDV_WQE_UNIT 16U

enum ndv_wqe_opcode {
	NDV_WQE_SEND_INVAL = 0x01,
	NDV_WQE_WRITE = 0x08,
	NDV_WQE_WRITE_IMM = 0x09,
	NDV_WQE_SEND = 0x0a,
	NDV_WQE_SEND_IMM = 0x0b,
	NDV_WQE_READ = 0x10,
	NDV_WQE_COMPARE_SWAP = 0x11,
	NDV_WQE_FETCH_ADD = 0x12,
	NDV_WQE_BIND = 0x18,
	NDV_WQE_FAST_REG = 0x19,
	NDV_WQE_LOCAL_INVAL = 0x1b,
	NDV_WQE_FLUSH = 0x1c,
	NDV_WQE_ATOMIC_WRITE = 0x1d,
};

#define NDV_WQE_OPCODE_MASK 0x1fU   /* owner_opcode */
#define NDV_WQE_OWNER (1U << 31)    /* owner_opcode: set on odd passes through the ring */
#define NDV_WQE_SIZE_MASK 0x3fU	    /* fence_size: the entry's length in units */
#define NDV_WQE_FENCE (1U << 6)	    /* fence_size */
#define NDV_WQE_SOLICITED (1U << 1) /* flags */
#define NDV_WQE_SIGNALLED (3U << 2) /* flags */

struct ndv_wqe_ctrl_seg {
	__be32 owner_opcode;
	__u8 reserved[3];
	__u8 fence_size;
	__be32 flags;
	__be32 imm; /* immediate data, or the key that a send invalidates */
};

struct ndv_wqe_raddr_seg {
	__be64 raddr;
	__be32 rkey;
	__be32 reserved;
};

struct ndv_wqe_atomic_seg {
	__be64 swap_add;
	__be64 compare;
};

/* As in the flush header of a packet. */
#define NDV_FLUSH_GLOBAL (1U << 0)
#define NDV_FLUSH_PERSISTENT (1U << 1)
#define NDV_FLUSH_WHOLE_REGION (1U << 4)

struct ndv_wqe_flush_seg {
	__be32 flags;
	__be32 length;
	__u32 reserved[2];
};

struct ndv_wqe_datagram_seg {
	__be32 ah; /* ndv_ah_response.number */
	__u32 reserved1[7];
	__be32 dqpn;
	__be32 qkey;
	__u32 reserved2[2];
};

#define NDV_END_OF_LIST_KEY 0x100U     /* ends a receive entry's scatter list; never issued */
#define NDV_MAX_SEG_LENGTH 0x7fffffffU /* in a send entry, where the top bit means inline */

struct ndv_wqe_data_seg {
	__be32 byte_count; /* 0 is an empty segment, whose key is not checked */
	__be32 lkey;
	__be64 addr;
};

#define NDV_WQE_INLINE (1U << 31)

struct ndv_wqe_inline_seg {
	__be32 byte_count; /* with NDV_WQE_INLINE; the bytes follow */
};

#define NDV_WQE_BIND_REMOTE_READ (1U << 29) /* flags1 */
#define NDV_WQE_BIND_REMOTE_WRITE (1U << 30)
#define NDV_WQE_BIND_ATOMIC (1U << 31)
#define NDV_WQE_BIND_ZERO_BASED (1U << 30) /* flags2 */
#define NDV_WQE_BIND_TYPE_2 (1U << 31)

struct ndv_wqe_bind_seg {
	__be32 flags1;
	__be32 flags2;
	__be32 new_rkey; /* its upper 24 bits name the window */
	__be32 lkey;
	__be64 addr;
	__be64 length;
};

#define NDV_WQE_FAST_REG_LOCAL_WRITE (1U << 28) /* flags, beside those of a bind's flags1 */

/* The pages are those that the region's host has been given, so no entry holds a pointer. */
struct ndv_wqe_fast_reg_seg {
	__be32 flags;
	__be32 key; /* its upper 24 bits name the region */
	__aligned_u64 reserved1;
	__be64 addr;
	__be64 length;
	__u32 reserved2[4];
};

struct ndv_wqe_inval_seg {
	__aligned_u64 reserved1;
	__be32 key;
	__u32 reserved2[5];
};

/*
 * An SRQ entry is this link and then a scatter list. The device starts at entry 0 and follows the
 * links. One entry always stays free, so the link of a posted entry is final.
 */
struct ndv_wqe_srq_next_seg {
	__u16 reserved1;
	__be16 next_wqe_index;
	__u32 reserved2[3];
};

/* A send queue's completion has the opcode of its entry, or NDV_CQE_ERROR. */
enum ndv_cqe_opcode {
	NDV_CQE_RECV_WRITE_IMM = 0x00,
	NDV_CQE_RECV_SEND = 0x01,
	NDV_CQE_RECV_SEND_IMM = 0x02,
	NDV_CQE_RECV_SEND_INVAL = 0x03,
	NDV_CQE_ERROR = 0x1e,
};

enum ndv_syndrome {
	NDV_SUCCESS = 0x00,
	NDV_LOCAL_LENGTH_ERR = 0x01,
	NDV_LOCAL_QP_OP_ERR = 0x02,
	NDV_LOCAL_PROT_ERR = 0x04,
	NDV_WR_FLUSH_ERR = 0x05,
	NDV_MW_BIND_ERR = 0x06,
	NDV_BAD_RESP_ERR = 0x10,
	NDV_LOCAL_ACCESS_ERR = 0x11,
	NDV_REMOTE_INVAL_REQ_ERR = 0x12,
	NDV_REMOTE_ACCESS_ERR = 0x13,
	NDV_REMOTE_OP_ERR = 0x14,
	NDV_RETRY_EXC_ERR = 0x15,
	NDV_RNR_RETRY_EXC_ERR = 0x16,
	NDV_GENERAL_ERR = 0xff,
};

/*
 * The device stores owner_sr_opcode last, with release semantics. The completion numbered n is in
 * slot n % entries, and is there once its owner bit equals !!(n & entries). So the provider sets
 * that bit in every slot of a new ring.
 */
#define NDV_CQE_OWNER 0x80U
#define NDV_CQE_IS_SEND 0x40U
#define NDV_CQE_OPCODE_MASK 0x1fU

#define NDV_QPN_MASK 0xffffffU
#define NDV_CQE_GRH (1U << 31) /* g_mlpath_rqpn */
#define NDV_CQE_SL_SHIFT 12    /* sl_vid */

/* On an Ethernet port a datagram's service level says how it came. */
enum ndv_cqe_network {
	NDV_CQE_SL_IPV6 = 1,
	NDV_CQE_SL_IPV4 = 2,
};

struct ndv_cqe {
	__be32 my_qpn;
	__be32 imm_inval; /* immediate data, or the invalidated key */
	__be32 g_mlpath_rqpn;
	__be16 sl_vid;
	__be16 rlid;
	__be32 status;
	__be32 byte_cnt;
	__be16 wqe_index; /* the low bits of the entry's count; for an SRQ, its slot */
	__u8 vendor_err;
	__u8 syndrome;
	__u8 reserved[3];
	__u8 owner_sr_opcode;
};

struct ndv_timed_cqe {
	__be64 timestamp; /* CLOCK_MONOTONIC, in nanoseconds */
	__u8 reserved[24];
	struct ndv_cqe cqe;
};

#endif

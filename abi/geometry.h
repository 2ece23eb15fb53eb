/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The shape of each ring. Provider and device both derive it from the sizes in the uverbs
 * command, so these functions are part of the ABI. Each returns 0 for a size past its limit.
 */
#ifndef NDV_ABI_GEOMETRY_H
#define NDV_ABI_GEOMETRY_H

#include "abi/limits.h"
#include "abi/queue.h"

/* With the values of the verbs ABI. */
enum ndv_qp_type {
	NDV_QPT_GSI = 1,
	NDV_QPT_RC = 2,
	NDV_QPT_UC = 3,
	NDV_QPT_UD = 4,
};

/* Likewise. */
enum ndv_access {
	NDV_ACCESS_LOCAL_WRITE = 1 << 0,
	NDV_ACCESS_REMOTE_WRITE = 1 << 1,
	NDV_ACCESS_REMOTE_READ = 1 << 2,
	NDV_ACCESS_REMOTE_ATOMIC = 1 << 3,
	NDV_ACCESS_BIND = 1 << 4,
	NDV_ACCESS_ZERO_BASED = 1 << 5,
	NDV_ACCESS_ON_DEMAND = 1 << 6,
	NDV_ACCESS_HUGETLB = 1 << 7,
	NDV_ACCESS_FLUSH_GLOBAL = 1 << 8,
	NDV_ACCESS_FLUSH_PERSISTENT = 1 << 9,
	NDV_ACCESS_OPTIONAL = 0x3ff << 20, /* hints that a device may ignore */
};

/* An array of entries; both their number and their size are powers of two. */
struct ndv_ring_geometry {
	__u32 entries;
	__u32 shift;
};

struct ndv_qp_caps {
	__u32 max_send_wr;
	__u32 max_recv_wr;
	__u32 max_send_sge;
	__u32 max_recv_sge;
	__u32 max_inline_data;
};

struct ndv_qp_geometry {
	struct ndv_ring_geometry send;
	struct ndv_ring_geometry
		recv;		 /* no entries with an SRQ; starts where the send queue ends */
	struct ndv_qp_caps caps; /* what fits, which is at least what was asked for */
};

struct ndv_srq_geometry {
	struct ndv_ring_geometry ring;
	__u32 max_wr;
	__u32 max_sge;
};

#define NDV_MIN_SEND_ENTRY 64U

static inline __u32 ndv_min(__u32 a, __u32 b)
{
	return a < b ? a : b;
}

static inline __u32 ndv_max(__u32 a, __u32 b)
{
	return a > b ? a : b;
}

static inline __u32 ndv_log2_up(__u32 n)
{
	return n > 1 ? 32U - (__u32)__builtin_clz(n - 1) : 0;
}

static inline struct ndv_ring_geometry ndv_ring_for(__u32 entries, __u32 entry_size)
{
	struct ndv_ring_geometry ring = { 1U << ndv_log2_up(entries), ndv_log2_up(entry_size) };

	return ring;
}

static inline __u32 ndv_ring_bytes(struct ndv_ring_geometry ring)
{
	return ring.entries << ring.shift;
}

/* Where the entry with the running count @count starts. */
static inline __u32 ndv_ring_offset(struct ndv_ring_geometry ring, __u32 count)
{
	return (count & (ring.entries - 1)) << ring.shift;
}

/* A CQ holds as many completions as its ring has entries. Returns the ring's bytes. */
static inline __u32 ndv_cq_geometry_for(__u32 cqe, __u32 entry_size, struct ndv_ring_geometry *ring)
{
	if (!cqe || cqe > NDV_MAX_CQE)
		return 0;
	if (entry_size != sizeof(struct ndv_cqe) && entry_size != sizeof(struct ndv_timed_cqe))
		return 0;
	*ring = ndv_ring_for(cqe, entry_size);
	return ndv_ring_bytes(*ring);
}

/* Returns the ring's bytes. */
static inline __u32 ndv_srq_geometry_for(__u32 max_wr, __u32 max_sge, struct ndv_srq_geometry *g)
{
	if (!max_wr || max_wr > NDV_MAX_SRQ_WR || max_sge > NDV_MAX_SGE)
		return 0;
	g->ring = ndv_ring_for(max_wr + 1, (ndv_max(max_sge, 1) + 1) * NDV_WQE_UNIT);
	g->max_wr = g->ring.entries - 1;
	g->max_sge = ndv_min((1U << g->ring.shift) / NDV_WQE_UNIT - 1, NDV_MAX_SGE);
	return ndv_ring_bytes(g->ring);
}

static inline int ndv_qp_is_datagram(enum ndv_qp_type type)
{
	return type == NDV_QPT_UD || type == NDV_QPT_GSI;
}

/* The smallest send entry also holds an atomic with one data segment, or a bind. */
static inline void ndv_send_geometry_for(enum ndv_qp_type type, const struct ndv_qp_caps *want,
					 struct ndv_qp_geometry *g)
{
	const __u32 inline_header = sizeof(struct ndv_wqe_inline_seg);
	__u32 header = sizeof(struct ndv_wqe_ctrl_seg) + sizeof(struct ndv_wqe_raddr_seg);
	__u32 payload =
		ndv_max(want->max_send_sge * NDV_WQE_UNIT, want->max_inline_data + inline_header);

	if (ndv_qp_is_datagram(type))
		header = sizeof(struct ndv_wqe_ctrl_seg) + sizeof(struct ndv_wqe_datagram_seg);
	g->send = ndv_ring_for(want->max_send_wr, ndv_max(header + payload, NDV_MIN_SEND_ENTRY));
	payload = (1U << g->send.shift) - header;
	g->caps.max_send_wr = g->send.entries;
	g->caps.max_send_sge = ndv_min(payload / NDV_WQE_UNIT, NDV_MAX_SGE);
	g->caps.max_inline_data = ndv_min(payload - inline_header, NDV_MAX_INLINE);
}

/* With an SRQ the receive sizes are ignored. Returns the ring's bytes. */
static inline __u32 ndv_qp_geometry_for(enum ndv_qp_type type, const struct ndv_qp_caps *want,
					int has_srq, struct ndv_qp_geometry *g)
{
	const struct ndv_ring_geometry none = { 0, 0 };

	if (want->max_send_wr > NDV_MAX_QP_WR || want->max_send_sge > NDV_MAX_SGE ||
	    want->max_inline_data > NDV_MAX_INLINE)
		return 0;
	if (!has_srq && (want->max_recv_wr > NDV_MAX_QP_WR || want->max_recv_sge > NDV_MAX_SGE))
		return 0;
	ndv_send_geometry_for(type, want, g);
	g->recv = has_srq ? none :
			    ndv_ring_for(want->max_recv_wr,
					 ndv_max(want->max_recv_sge, 1) * NDV_WQE_UNIT);
	g->caps.max_recv_wr = g->recv.entries;
	g->caps.max_recv_sge = (1U << g->recv.shift) / NDV_WQE_UNIT;
	return ndv_ring_bytes(g->send) + ndv_ring_bytes(g->recv);
}

#endif

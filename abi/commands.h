/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The driver's part of each uverbs command and response.
 *
 * A request shorter than its structure is EINVAL. Bytes past its end must be zero.
 */
#ifndef NDV_ABI_COMMANDS_H
#define NDV_ABI_COMMANDS_H

#include "abi/mapping.h"

#define NDV_ABI_VERSION 5

/* A file in the device's sysfs folder that holds the ABI version. It outlives a rename. */
#define NDV_SYSFS_ATTRIBUTE "ndverbs_abi"

/*
 * In another network namespace the kernel shows a device without its driver's files. So the
 * version that uverbs reports is this mark plus NDV_ABI_VERSION.
 */
#define NDV_UVERBS_ABI_MARK 0x4e440000U

/* Names among a QP's driver attributes in RDMA netlink. Its traffic counts have their own. */
#define NDV_NETLINK_FAILURE "failure"
#define NDV_NETLINK_PEER_GID "peer_gid"

/* The driver's own ioctl object, in the driver namespace of uverbs. */
enum ndv_object {
	NDV_OBJECT_DOORBELL = 1 << 12,
};

enum ndv_doorbell_method {
	NDV_METHOD_DOORBELL_RING = 1 << 12,
};

enum ndv_doorbell_ring_attr {
	NDV_ATTR_DOORBELL_QPN = 1 << 12, /* __u32, passed inline */
};

enum ndv_context_mapping {
	NDV_CONTEXT_UAR,       /* I/O space, cached, one page */
	NDV_CONTEXT_BLUEFLAME, /* I/O space, write-combined, one page; or none */
	NDV_CONTEXT_MAPPINGS,
};

/* Another version is EPROTO. (uverbs keeps EPROTONOSUPPORT for itself, and warns.) */
struct ndv_context_request {
	__u32 abi_version;
	__u32 reserved;
	struct ndv_mapping mappings[NDV_CONTEXT_MAPPINGS];
};

struct ndv_context_response {
	__u32 abi_version;
	__u32 blueflame_size; /* 0: there is no such page, and its result is empty */
	/* From a device inside the caller's process, else zero. See abi/direct.h. */
	__aligned_u64 direct_calls;
	__aligned_u64 direct_context;
	struct ndv_mapping_result results[NDV_CONTEXT_MAPPINGS];
};

enum ndv_cq_mapping {
	NDV_CQ_RING,	     /* memory, write */
	NDV_CQ_RECORD,	     /* coalesced, read: struct ndv_cq_record */
	NDV_CQ_ARM_SEQUENCE, /* coalesced, write: struct ndv_arm_sequence */
	NDV_CQ_MAPPINGS,
};

struct ndv_cq_request {
	__u32 entry_size; /* of struct ndv_cqe, or of struct ndv_timed_cqe */
	__u32 reserved;
	struct ndv_mapping mappings[NDV_CQ_MAPPINGS];
};

struct ndv_cq_response {
	struct ndv_mapping_result results[NDV_CQ_MAPPINGS];
};

enum ndv_resize_mapping {
	NDV_RESIZE_NEW_RING, /* memory, with the access of the ring that it replaces */
	NDV_RESIZE_OLD_RING, /* unmap */
	NDV_RESIZE_MAPPINGS,
};

/* For resize CQ and modify SRQ. Both slots are empty where an SRQ keeps its ring. */
struct ndv_resize_request {
	struct ndv_mapping mappings[NDV_RESIZE_MAPPINGS];
};

struct ndv_resize_response {
	struct ndv_mapping_result results[NDV_RESIZE_MAPPINGS];
	__u32 producer; /* CQ: the count of the first entry that goes to the new ring */
	__u32 reserved;
};

enum ndv_qp_mapping {
	NDV_QP_RING,	    /* memory, read: the send queue, then the receive queue */
	NDV_QP_SEND_RECORD, /* coalesced, read: struct ndv_producer_record */
	NDV_QP_RECV_RECORD, /* coalesced, modify: struct ndv_recv_record; none with an SRQ */
	NDV_QP_MAPPINGS,
};

struct ndv_qp_request {
	struct ndv_mapping mappings[NDV_QP_MAPPINGS];
};

struct ndv_qp_response {
	struct ndv_mapping_result results[NDV_QP_MAPPINGS];
	__u32 doorbell_bit; /* this QP's bit in ndv_uar.busy */
	__u32 reserved;
};

enum ndv_srq_mapping {
	NDV_SRQ_RING,	/* memory, read */
	NDV_SRQ_RECORD, /* coalesced, read: struct ndv_producer_record */
	NDV_SRQ_MAPPINGS,
};

struct ndv_srq_request {
	struct ndv_mapping mappings[NDV_SRQ_MAPPINGS];
};

struct ndv_srq_response {
	struct ndv_mapping_result results[NDV_SRQ_MAPPINGS];
};

struct ndv_ah_response {
	__u32 number; /* what a datagram segment names */
	__u32 reserved;
};

#endif

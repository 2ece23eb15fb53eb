/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The UAR page and the doorbell records.
 *
 * Records are big-endian. Their counts start at zero, run freely through 32 bits, and return to
 * zero when a QP is reset. Each word has one writer, who stores it with release semantics.
 */
#ifndef NDV_ABI_DOORBELL_H
#define NDV_ABI_DOORBELL_H

#include <linux/types.h>

enum ndv_uar_state {
	NDV_UAR_REMOVED, /* a revoked page reads as zeros */
	NDV_UAR_ASLEEP,
	NDV_UAR_AWAKE,
};

#define NDV_UAR_BUSY_WORDS 32U
#define NDV_UAR_BUSY_BITS (NDV_UAR_BUSY_WORDS * 32U)

/*
 * In host byte order. To ring for a QP, store its send record. If the device is awake, set the
 * QP's bit atomically and, behind a full barrier, see that it is still awake. In every other case
 * make the doorbell call. The device reads the bits behind a full barrier after it falls asleep.
 */
struct ndv_uar {
	__u32 state;
	__u32 reserved[15];
	__u32 busy[NDV_UAR_BUSY_WORDS];
};

/* Of a send queue or an SRQ: how many entries have been posted. */
struct ndv_producer_record {
	__be32 posted;
};

/*
 * While wants_doorbell is set, posting a receive must ring the QP's doorbell. Each side stores
 * its own word, and reads the other behind a full barrier.
 */
struct ndv_recv_record {
	__be32 posted;
	__be32 wants_doorbell; /* written by the device */
};

#define NDV_CQ_COUNT_MASK 0xffffffU /* of ndv_cq_record.consumed */
#define NDV_CQ_ARM_SOLICITED (1U << 24)
#define NDV_CQ_ARM_NEXT (2U << 24)
#define NDV_CQ_ARM_COMMAND_MASK (3U << 24)
#define NDV_CQ_ARM_SEQUENCE_SHIFT 28
#define NDV_CQ_ARM_SEQUENCE_MASK 3U

/*
 * A CQ is armed while the sequence number in its arm word is the device's current one. The
 * provider stores that word, and the device a completion, each ahead of a full barrier.
 */
struct ndv_cq_record {
	__be32 consumed;
	__be32 arm;
};

/* The device counts the CQ's events here, before it delivers each. */
struct ndv_arm_sequence {
	__be32 events;
};

#endif

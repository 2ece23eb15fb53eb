/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Frames, and the links that carry them between a requester and a responder. */
#ifndef NDV_ENGINE_LINK_H
#define NDV_ENGINE_LINK_H

#include "abi/geometry.h"
#include "abi/limits.h"
#include "engine/host.h"

#ifdef __cplusplus
extern "C" {
#endif

struct ndv_device;

enum ndv_frame_op {
	NDV_FRAME_SEND,
	NDV_FRAME_WRITE,
	NDV_FRAME_READ,
	NDV_FRAME_COMPARE_SWAP,
	NDV_FRAME_FETCH_ADD,
	/* answers */
	NDV_FRAME_ACK,
	NDV_FRAME_READ_DATA,
	NDV_FRAME_ATOMIC_DATA,
};

enum ndv_frame_flag {
	NDV_FRAME_FIRST = 1 << 0,
	NDV_FRAME_LAST = 1 << 1,
	NDV_FRAME_IMM = 1 << 2,
	NDV_FRAME_INVALIDATE = 1 << 3,
	NDV_FRAME_SOLICITED = 1 << 4,
	NDV_FRAME_WANTS_ACK = 1 << 5,
	/* The link has placed this write already; only its immediate data travels. */
	NDV_FRAME_PLACED = 1 << 6,
	/* The payload of this send stays at the local key and address that the header names. */
	NDV_FRAME_BY_REFERENCE = 1 << 7,
};

/* The syndrome of an answer, as in the acknowledgement header. */
enum ndv_ack_syndrome {
	NDV_ACK = 0x1f,	    /* with no credit count */
	NDV_NAK_RNR = 0x20, /* plus the timer code */
	NDV_NAK_SEQUENCE = 0x60,
	NDV_NAK_INVALID_REQUEST = 0x61,
	NDV_NAK_ACCESS = 0x62,
	NDV_NAK_OPERATION = 0x63,
};

#define NDV_GSI_QPN 1U
#define NDV_MULTICAST_QPN 0xffffffU

/*
 * Plain data, and any value is safe to receive. A frame takes one PSN for each path MTU that it
 * carries or asks for, so sequence numbers are the same on every link. The fields after
 * @total matter only with the flags and operations named beside them, so a link may leave out
 * those that a frame does not use.
 */
struct ndv_frame_header {
	u8 op;
	u8 flags;
	u8 transport; /* enum ndv_qp_type */
	u8 syndrome;  /* answers */
	u32 dest_qpn;
	u32 src_qpn; /* a wire carries it in datagrams only */
	u32 psn;
	u32 length; /* of the payload; for a read, how much it asks for */
	u32 total;  /* first frame: from here to the message's end; 0 where the link cannot tell */
	u32 imm; /* IMM: immediate data. INVALIDATE: the key. Answers: the message sequence number
		  */
	u32 key; /* first frame of a write, read, atomic: the rkey. Datagram: the Q_Key */
	u64 address; /* first frame of a write, read, atomic */
	u64 operand; /* atomic: what to swap in or add. ATOMIC_DATA: the original value */
	u64 compare;
};

/* Bytes of a region, or with no @memory, bytes at the address @offset. */
struct ndv_span {
	const struct ndv_memory *memory;
	u64 offset;
	u32 length;
	u32 held_slot; /* the engine's */
};

/* A description of memory, valid only during the call that it is passed to. */
struct ndv_payload {
	struct ndv_span *spans;
	u32 count;
};

struct ndv_frame {
	struct ndv_frame_header header;
	/* Holds header.length bytes; empty for a read, except that place() gets its sink here. */
	struct ndv_payload payload;
	const struct ndv_path
		*path; /* as the sender sees it; on receipt, for datagrams and wires */
};

static inline bool ndv_frame_is_multicast(const struct ndv_frame_header *header)
{
	return header->dest_qpn == NDV_MULTICAST_QPN && header->transport == NDV_QPT_UD;
}

/* How many bytes travel with a frame. */
static inline u32 ndv_frame_payload_size(const struct ndv_frame_header *header)
{
	return header->op == NDV_FRAME_READ || (header->flags & NDV_FRAME_BY_REFERENCE) ?
		       0 :
		       header->length;
}

/* Nanoseconds for which a link may hold up a datagram, and so those behind it for other peers. */
#define NDV_DATAGRAM_PATIENCE 1000000000ULL

enum ndv_link_verdict {
	NDV_LINK_TAKEN, /* sent, or lost for good */
	NDV_LINK_FULL,	/* the link will have ndv_qp_work() called for src_qpn when there is room */
	NDV_LINK_BUSY,	/* the engine is to try again shortly */
};

struct ndv_link_ops {
	/*
	 * Called with the sending QP's lock held: must not wait or call the engine, except for
	 * ndv_payload_read(). May leave in @ticket what in_transit() needs.
	 */
	enum ndv_link_verdict (*send)(struct ndv_link *link, const struct ndv_frame *frame,
				      u64 *ticket);
	/*
	 * Optional, for a link that loses nothing; same context. An answer is overdue: is the peer
	 * alive, and the frame with @ticket or an answer to it merely not yet dealt with?
	 */
	bool (*in_transit)(struct ndv_link *link, u32 dest_qpn, u64 ticket);
	/* Optional, both or neither. Same context: is place() worth a try for this peer? */
	bool (*can_place)(struct ndv_link *link, u32 dest_qpn);
	/*
	 * Carries out part of a write or read without the responder, last byte last, if all of
	 * header.total bytes pass the checks of what the target exposes. No lock is held, and none
	 * of the QP's requests is in flight. On false the request is sent in the usual way.
	 */
	bool (*place)(struct ndv_link *link, const struct ndv_frame *frame);
	/* Optional, both or neither. As send(): can the peer fetch from this device's regions? */
	bool (*can_refer)(struct ndv_link *link, u32 dest_qpn);
	/*
	 * Copies the payload of a frame by reference into @sink, last byte last, if its sender
	 * still exposes its QP and the region. On false the frame counts as lost.
	 */
	bool (*fetch)(struct ndv_link *link, const struct ndv_frame *frame,
		      const struct ndv_payload *sink);
	/* Optional. It follows a connected QP's frames, under the same hold of that QP's lock. */
	void (*flush)(struct ndv_link *link);
};

struct ndv_link {
	const struct ndv_link_ops *ops;
	u32 max_payload; /* a multiple of 4096; 0 for the path MTU */
	u32 max_read;	 /* that one request asks for; a multiple of 4096 */
	u32 window; /* most unacknowledged PSNs of one QP; 0 where the link pushes back itself */
	bool lossy; /* a wire: anyone may send on it, so each frame needs a path, which is checked
		     */
};

struct ndv_link *ndv_loopback_link(struct ndv_device *device);

/* Hands over a frame that came by @link. Call it for one peer's frames in order, one at a time. */
void ndv_receive(struct ndv_device *device, struct ndv_link *link, const struct ndv_frame *frame);

/* Counts a frame that a link could not send or take. @qpn is 0 where none is known. */
void ndv_link_dropped(struct ndv_device *device, u32 qpn, const char *reason);

/* Sees each frame of each link, and can lose it. The QP's lock is held. */
struct ndv_tap {
	bool (*allows)(void *host, void *qp_owner, u8 port, bool arriving);
	/* The frame has a path. One that comes by loopback is seen only as it leaves. */
	void (*observe)(void *host, const struct ndv_frame *frame, u32 mtu, bool arriving);
	/* How many nanoseconds a request waits, once all those ahead of it are complete. */
	u64 (*delay)(void *host);
};

/* While there is a tap, this device places nothing directly. NULL for none. From any context. */
void ndv_device_set_tap(struct ndv_device *device, const struct ndv_tap *tap);

/* Copies all of a payload to @to. */
void ndv_payload_read(const struct ndv_payload *payload, void *to);

#ifdef __cplusplus
}
#endif

#endif

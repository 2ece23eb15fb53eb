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
	NDV_FRAME_ATOMIC_WRITE, /* these two get an empty READ_DATA */
	NDV_FRAME_FLUSH,
	/* responses */
	NDV_FRAME_ACK,
	NDV_FRAME_READ_DATA,
	NDV_FRAME_ATOMIC_DATA,
	NDV_FRAME_CNP, /* a congestion notification, which names no transport and counts as RC */
};

enum ndv_frame_flag {
	NDV_FRAME_FIRST = 1 << 0,
	NDV_FRAME_LAST = 1 << 1,
	NDV_FRAME_IMM = 1 << 2,
	NDV_FRAME_INVALIDATE = 1 << 3,
	NDV_FRAME_SOLICITED = 1 << 4,
	NDV_FRAME_WANTS_ACK = 1 << 5,
	/* All earlier requests of its QP are complete. If it is a read, the payload is its sink. */
	NDV_FRAME_OLDEST = 1 << 6,
	/* Its link has held it back, and cannot convey its acknowledgement: that is a frame. */
	NDV_FRAME_HELD = 1 << 7,
};

/* The syndrome of a response, as in the acknowledgement header. */
enum ndv_ack_syndrome {
	NDV_ACK = 0x1f,	       /* with no credit count */
	NDV_NAK_RNR = 0x20,    /* plus the timer code */
	NDV_NAK_PAGING = 0x40, /* likewise; never on a wire; uses up no retry */
	NDV_NAK_SEQUENCE = 0x60,
	NDV_NAK_INVALID_REQUEST = 0x61,
	NDV_NAK_ACCESS = 0x62,
	NDV_NAK_OPERATION = 0x63,
};

#define NDV_GSI_QPN 1U
#define NDV_MULTICAST_QPN 0xffffffU

#define NDV_FRAME_WHOLE (NDV_FRAME_FIRST | NDV_FRAME_LAST)

/*
 * A frame stands for the packets that its sender's path MTU would cut it into, and takes one PSN
 * for each. So sequence numbers are the same on every link, and so is what goes wrong.
 *
 * It is plain data, and any value is safe to receive. The fields after @total matter only with the
 * flags and operations named beside them, so a link may leave out those that a frame does not use.
 */
struct ndv_frame_header {
	u8 op;
	u8 flags;
	u8 transport; /* enum ndv_qp_type */
	u8 mtu_shift; /* of its sender; 0 if it is one packet from a wire, which does not tell */
	u32 dest_qpn;
	u32 src_qpn; /* a wire carries it in datagrams only */
	u32 psn;
	u32 length; /* of the payload; for a read, how much it asks for */
	u32 total;  /* first frame of a write: from here to the message's end. Flush: its range */
	/* IMM: immediate data. INVALIDATE: the key. Flush: its flags. Responses: the message
	 * sequence number. */
	u32 imm;
	union {
		u32 key; /* first frame of a write, read, atomic: the rkey. Datagram: the Q_Key */
		u8 syndrome; /* responses */
	};
	u64 address; /* first frame of a write, read, atomic */
	/* Atomic: what to swap in, add or write. ATOMIC_DATA: the original value. Flush: whether a
	 * wire is to give it rxe's CRC. */
	u64 operand;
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

static inline bool ndv_span_is_on_demand(const struct ndv_span *span)
{
	return span->memory && ndv_unlikely(ndv_memory_is_on_demand(span->memory));
}

static inline bool ndv_payload_is_on_demand(const struct ndv_payload *payload)
{
	for (u32 i = 0; i < payload->count; i++)
		if (ndv_span_is_on_demand(&payload->spans[i]))
			return true;
	return false;
}

/* What is left of a payload from @offset on. */
struct ndv_source {
	const struct ndv_payload *payload;
	u32 offset;
};

struct ndv_frame {
	struct ndv_frame_header header;
	struct ndv_payload payload; /* header.length bytes; for a read, nothing or its sink */
	/* As the sender sees it. On receipt, only datagrams and wires need one. */
	const struct ndv_path *path;
};

static inline bool ndv_frame_is_multicast(const struct ndv_frame_header *header)
{
	return header->dest_qpn == NDV_MULTICAST_QPN && header->transport == NDV_QPT_UD;
}

/* How many bytes travel with a frame. */
static inline u32 ndv_frame_payload_size(const struct ndv_frame_header *header)
{
	return header->op == NDV_FRAME_READ ? 0 : header->length;
}

/* Nanoseconds for which a link may hold up a datagram, and so those behind it for other peers. */
#define NDV_DATAGRAM_PATIENCE 1000000000ULL

enum ndv_link_verdict {
	NDV_LINK_TAKEN, /* sent, or lost for good */
	NDV_LINK_FULL,	/* the link will have ndv_qp_work() called for src_qpn when there is room */
	NDV_LINK_BUSY,	/* the engine is to try again shortly */
	NDV_LINK_DONE,	/* only for NDV_FRAME_OLDEST: it has been carried out, and has succeeded */
};

/*
 * A receipt stands for the acknowledgement of one request frame, on a link that conveys those
 * itself. It is never 0, and it covers the earlier ones that differ from it only in these bits.
 */
#define NDV_RECEIPT_PSN_MASK 0xffffffULL

/* All are called with the QP's lock held. They neither wait nor take a lock of the engine. */
struct ndv_link_ops {
	/* If @receipt is not 0, it goes to ndv_link_acknowledged() once the responder says so. */
	enum ndv_link_verdict (*send)(struct ndv_link *link, const struct ndv_frame *frame,
				      u64 receipt);
	/* Optional. It follows a connected QP's frames, under the same hold of that QP's lock. */
	void (*flush)(struct ndv_link *link);

	/* A link that loses nothing has the rest, and any other has none of them. */

	/* As send(), for an RC frame of one packet whose payload, or sink, lies at @bytes. */
	enum ndv_link_verdict (*send_short)(struct ndv_link *link,
					    const struct ndv_frame_header *header, void *bytes,
					    u64 receipt);
	/* Acknowledges the frame that is being received, whose payload is not read again. */
	void (*acknowledge)(struct ndv_link *link);
	/* A response is overdue: does a request of the QP, or a response to it, still wait? */
	bool (*in_transit)(struct ndv_link *link, u32 qpn, u32 dest_qpn);
};

/* A wire asks for a long read in parts of this size, and one that fails does so between two. */
#define NDV_READ_PART (64U * 1024)

struct ndv_link {
	const struct ndv_link_ops *ops;
	u32 max_payload; /* a multiple of 4096; 0 for the path MTU */
	u32 max_read;	 /* that one request asks for; a multiple of 4096 */
	/* Most unacknowledged PSNs of one QP. 0 if the link pushes back, and needs no congestion
	 * control. */
	u32 window;
	bool lossy; /* a wire: anyone may send on it, so each frame's path is checked */
	/* A QP asks for its route again at each use. The host may change this at any time. */
	bool provisional;
	u16 burst; /* most frames that one budget pays for; 0 if only their bytes count */
	/* 0, unless the host uses the object for one peer after another, and counts them here. */
	u32 generation;
};

struct ndv_link *ndv_loopback_link(struct ndv_device *device);

/* Hands over a frame that came by @link. Call it for one peer's frames in order, one at a time. */
void ndv_receive(struct ndv_device *device, struct ndv_link *link, const struct ndv_frame *frame);
/*
 * The same for a frame whose payload lies at @bytes, if it is small and nothing is amiss. On false,
 * the frame goes to ndv_receive().
 */
bool ndv_receive_short(struct ndv_device *device, struct ndv_link *link,
		       const struct ndv_frame_header *header, const void *bytes);
/* The peer has acknowledged the frame that was sent with @receipt. No lock may be held. */
void ndv_link_acknowledged(struct ndv_device *device, u64 receipt);

/* Counts a frame that a link could not send or take. @qpn is 0 where none is known. */
void ndv_link_dropped(struct ndv_device *device, u32 qpn, const char *reason);

/* Sees each frame of each link, and can lose it. The QP's lock is held. */
struct ndv_tap {
	/* @leaving is NULL if the frame arrives. One that the link has no room for comes again. */
	bool (*allows)(void *host, void *qp_owner, u8 port, const struct ndv_frame_header *leaving);
	/* The frame has a path. One that comes by loopback is seen only as it leaves. */
	void (*observe)(void *host, const struct ndv_frame *frame, u32 mtu, bool arriving);
	/* How many nanoseconds a request waits, once all those ahead of it are complete. */
	u64 (*delay)(void *host);
	/* Once for each request that is next to start: the ndv_syndrome that it is to end with. */
	u8 (*fate)(void *host);
};

/* While there is a tap, no frame is NDV_FRAME_OLDEST. NULL for none. From any context. */
void ndv_device_set_tap(struct ndv_device *device, const struct ndv_tap *tap);

/*
 * These fail, perhaps half-way, where a page of an on-demand region is missing. A link then
 * delivers nothing of the frame, and answers NDV_LINK_BUSY.
 */

/* Copies all of a payload to @to. */
bool ndv_payload_read(const struct ndv_payload *payload, void *to);
/* Both hold at least @length bytes. The last byte becomes visible last. */
bool ndv_payload_copy(const struct ndv_payload *to, struct ndv_source from, u32 length);

#ifdef __cplusplus
}
#endif

#endif

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/roce/grh.h"
#include "engine/roce/icrc.h"
#include "engine/objects/qp.h"

#define BTH_SOLICITED 0x80U
#define BTH_MIGRATED 0x40U
#define BTH_PAD_SHIFT 4
#define BTH_PAD_MASK 3U
#define BTH_VERSION_MASK 0x0fU
#define BTH_WANTS_ACK 0x80U
#define BTH_BACKWARD_ECN 0x40U
#define CNP_OPCODE 0x81U
#define CNP_RESERVED_SIZE 16U
#define FETH_MASK 0x3fU /* the rest is reserved */
#define PKEY_FULL_MEMBER 0x8000U
#define OPCODE_TRANSPORT_SHIFT 5
#define OPCODE_OPERATION_MASK 0x1fU
#define FIRST_DYNAMIC_PORT 0xc000U
#define DYNAMIC_PORT_BITS 14
#define FLOW_LABEL_BITS 20
#define MIN_PATH_MTU 256U
#define MAX_PATH_MTU 4096U

/* The headers that can follow the base header, in the order in which they do. */
enum {
	DETH = 1 << 0,
	FETH = 1 << 1,
	RETH = 1 << 2,
	ATOMIC_ETH = 1 << 3,
	AETH = 1 << 4,
	ATOMIC_ACK_ETH = 1 << 5,
	IMMDT_OR_IETH = 1 << 6,
	PAYLOAD = 1 << 7,
	WORD = 1 << 8, /* the payload of an atomic write, which a frame has in its header */
	CNP_RESERVED = 1 << 9,
};

#define FIRST NDV_FRAME_FIRST
#define LAST NDV_FRAME_LAST
#define ONLY (FIRST | LAST)
#define IMM NDV_FRAME_IMM
#define INVALIDATE NDV_FRAME_INVALIDATE
#define OPCODE_FLAGS (ONLY | IMM | INVALIDATE)

/* By the low five bits of the opcode. An entry without extensions is reserved. */
static const struct operation {
	u8 op;
	u8 flags;
	u16 extensions;
} operations[] = {
	[0x00] = { NDV_FRAME_SEND, FIRST, PAYLOAD },
	[0x01] = { NDV_FRAME_SEND, 0, PAYLOAD },
	[0x02] = { NDV_FRAME_SEND, LAST, PAYLOAD },
	[0x03] = { NDV_FRAME_SEND, LAST | IMM, IMMDT_OR_IETH | PAYLOAD },
	[0x04] = { NDV_FRAME_SEND, ONLY, PAYLOAD },
	[0x05] = { NDV_FRAME_SEND, ONLY | IMM, IMMDT_OR_IETH | PAYLOAD },
	[0x06] = { NDV_FRAME_WRITE, FIRST, RETH | PAYLOAD },
	[0x07] = { NDV_FRAME_WRITE, 0, PAYLOAD },
	[0x08] = { NDV_FRAME_WRITE, LAST, PAYLOAD },
	[0x09] = { NDV_FRAME_WRITE, LAST | IMM, IMMDT_OR_IETH | PAYLOAD },
	[0x0a] = { NDV_FRAME_WRITE, ONLY, RETH | PAYLOAD },
	[0x0b] = { NDV_FRAME_WRITE, ONLY | IMM, RETH | IMMDT_OR_IETH | PAYLOAD },
	[0x0c] = { NDV_FRAME_READ, ONLY, RETH },
	[0x0d] = { NDV_FRAME_READ_DATA, FIRST, AETH | PAYLOAD },
	[0x0e] = { NDV_FRAME_READ_DATA, 0, PAYLOAD },
	[0x0f] = { NDV_FRAME_READ_DATA, LAST, AETH | PAYLOAD },
	[0x10] = { NDV_FRAME_READ_DATA, ONLY, AETH | PAYLOAD },
	[0x11] = { NDV_FRAME_ACK, 0, AETH },
	[0x12] = { NDV_FRAME_ATOMIC_DATA, ONLY, AETH | ATOMIC_ACK_ETH },
	[0x13] = { NDV_FRAME_COMPARE_SWAP, ONLY, ATOMIC_ETH },
	[0x14] = { NDV_FRAME_FETCH_ADD, ONLY, ATOMIC_ETH },
	[0x16] = { NDV_FRAME_SEND, LAST | INVALIDATE, IMMDT_OR_IETH | PAYLOAD },
	[0x17] = { NDV_FRAME_SEND, ONLY | INVALIDATE, IMMDT_OR_IETH | PAYLOAD },
	[NDV_FLUSH_OPCODE] = { NDV_FRAME_FLUSH, ONLY, FETH | RETH },
	[0x1d] = { NDV_FRAME_ATOMIC_WRITE, ONLY, RETH | WORD },
};

#define OPERATIONS ((u32)(sizeof(operations) / sizeof(operations[0])))

/* By the high three bits of the opcode. */
static const u8 transports[8] = { [0] = NDV_QPT_RC, [1] = NDV_QPT_UC, [3] = NDV_QPT_UD };

static const struct operation notification_operation = { NDV_FRAME_CNP, 0, CNP_RESERVED };

static const struct operation *operation_of(u8 opcode)
{
	return opcode == CNP_OPCODE ? &notification_operation :
				      &operations[opcode & OPCODE_OPERATION_MASK];
}

static u8 transport_of(u8 opcode)
{
	return opcode == CNP_OPCODE ? NDV_QPT_RC : transports[opcode >> OPCODE_TRANSPORT_SHIFT];
}

/* The engine makes no frame that has no opcode. */
static u8 opcode_of(const struct ndv_frame_header *header)
{
	u8 transport = 0;
	u8 operation = 0;

	if (header->op == NDV_FRAME_CNP)
		return CNP_OPCODE;
	while (transport < sizeof(transports) - 1 && transports[transport] != header->transport)
		transport++;
	while (operation < OPERATIONS - 1 &&
	       (operations[operation].op != header->op ||
		operations[operation].flags != (header->flags & OPCODE_FLAGS)))
		operation++;
	return (u8)(transport << OPCODE_TRANSPORT_SHIFT | operation);
}

static u16 extensions_of(u8 opcode)
{
	return operation_of(opcode)->extensions | (transport_of(opcode) == NDV_QPT_UD ? DETH : 0);
}

static u32 headers_size(u16 extensions)
{
	return NDV_BTH_SIZE + (extensions & DETH ? 8 : 0) + (extensions & RETH ? 16 : 0) +
	       (extensions & ATOMIC_ETH ? 28 : 0) + (extensions & AETH ? 4 : 0) +
	       (extensions & ATOMIC_ACK_ETH ? 8 : 0) + (extensions & IMMDT_OR_IETH ? 4 : 0) +
	       (extensions & FETH ? 4 : 0) + (extensions & WORD ? 8 : 0) +
	       (extensions & CNP_RESERVED ? CNP_RESERVED_SIZE : 0);
}

static u32 payload_size(const struct ndv_frame_header *header, u16 extensions)
{
	return extensions & PAYLOAD ? header->length : 0;
}

static u32 padding(u32 payload)
{
	return -payload & BTH_PAD_MASK;
}

u32 ndv_roce_path_mtu(u32 netdev_mtu)
{
	u32 mtu = MAX_PATH_MTU;

	while (mtu >= MIN_PATH_MTU &&
	       sizeof(struct ndv_ipv6_header) + NDV_UDP_HEADER_SIZE + NDV_ROCE_OVERHEAD + mtu >
		       netdev_mtu)
		mtu /= 2;
	return mtu >= MIN_PATH_MTU ? mtu : 0;
}

/* For a path that has no label. Both ends of a connection arrive at the same one. */
static u32 flow_label_of_qps(const struct ndv_frame_header *header)
{
	const u64 product = (u64)header->src_qpn * header->dest_qpn;
	const u64 folded = product ^ product >> FLOW_LABEL_BITS;

	return (u32)(folded ^ folded >> 2 * FLOW_LABEL_BITS);
}

u16 ndv_roce_source_port(const struct ndv_frame *frame)
{
	const u32 given = frame->path->flow_label;
	const u32 label =
		(given ? given : flow_label_of_qps(&frame->header)) % (1U << FLOW_LABEL_BITS);

	return (u16)(FIRST_DYNAMIC_PORT | (label ^ label >> DYNAMIC_PORT_BITS));
}

struct ndv_path ndv_roce_path(const struct ndv_frame *frame)
{
	struct ndv_path path = *frame->path;

	if (frame->header.transport == NDV_QPT_RC)
		path.traffic_class = (u8)((path.traffic_class & ~NDV_ECN_MASK) | NDV_ECN_CAPABLE);
	return path;
}

u32 ndv_roce_size(const struct ndv_frame *frame)
{
	const u16 extensions = extensions_of(opcode_of(&frame->header));
	const u32 payload = payload_size(&frame->header, extensions);

	return headers_size(extensions) + payload + padding(payload) + NDV_ICRC_SIZE;
}

/* Big-endian fields of any width and alignment. */
static void put(u8 **at, u64 value, u32 bytes)
{
	while (bytes--)
		*(*at)++ = (u8)(value >> 8 * bytes);
}

static u64 get(const u8 **at, u32 bytes)
{
	u64 value = 0;

	while (bytes--)
		value = value << 8 | *(*at)++;
	return value;
}

static void put_extensions(u8 **at, const struct ndv_frame_header *header, u16 extensions)
{
	if (extensions & DETH) {
		put(at, header->key, 4);
		put(at, header->src_qpn, 4);
	}
	if (extensions & FETH)
		put(at, header->imm, 4);
	if (extensions & (RETH | ATOMIC_ETH)) {
		put(at, header->address, 8);
		put(at, header->key, 4);
	}
	if (extensions & RETH)
		put(at, header->op == NDV_FRAME_READ ? header->length : header->total, 4);
	if (extensions & AETH) {
		put(at, header->syndrome, 1);
		put(at, header->imm, 3);
	}
	if (extensions & (ATOMIC_ETH | ATOMIC_ACK_ETH))
		put(at, header->operand, 8);
	if (extensions & ATOMIC_ETH)
		put(at, header->compare, 8);
	if (extensions & IMMDT_OR_IETH)
		put(at, header->imm, 4);
	if (extensions & WORD) {
		memcpy(*at, &header->operand, sizeof(u64));
		*at += sizeof(u64);
	}
	if (extensions & CNP_RESERVED) {
		memset(*at, 0, CNP_RESERVED_SIZE);
		*at += CNP_RESERVED_SIZE;
	}
}

static void get_extensions(const u8 **at, struct ndv_frame_header *header, u16 extensions)
{
	if (extensions & DETH) {
		header->key = (u32)get(at, 4);
		header->src_qpn = get(at, 4) & NDV_QPN_MASK;
	}
	if (extensions & FETH)
		header->imm = (u32)get(at, 4) & FETH_MASK;
	if (extensions & (RETH | ATOMIC_ETH)) {
		header->address = get(at, 8);
		header->key = (u32)get(at, 4);
	}
	if (extensions & RETH)
		header->total = (u32)get(at, 4);
	if (extensions & AETH) {
		header->syndrome = (u8)get(at, 1);
		header->imm = (u32)get(at, 3);
	}
	if (extensions & (ATOMIC_ETH | ATOMIC_ACK_ETH))
		header->operand = get(at, 8);
	if (extensions & ATOMIC_ETH)
		header->compare = get(at, 8);
	if (extensions & IMMDT_OR_IETH)
		header->imm = (u32)get(at, 4);
	if (extensions & WORD)
		memcpy(&header->operand, *at, sizeof(u64));
}

bool ndv_roce_write(const struct ndv_frame *frame, const struct ndv_envelope *envelope, u8 *packet)
{
	const struct ndv_frame_header *header = &frame->header;
	const u8 opcode = opcode_of(header);
	const u16 extensions = extensions_of(opcode);
	const u32 payload = payload_size(header, extensions);
	const u8 solicited = header->flags & NDV_FRAME_SOLICITED ? BTH_SOLICITED : 0;
	const bool notifies = opcode == CNP_OPCODE;
	u8 *at = packet;

	put(&at, opcode, 1);
	put(&at, notifies ? 0 : solicited | BTH_MIGRATED | padding(payload) << BTH_PAD_SHIFT, 1);
	put(&at, NDV_DEFAULT_PKEY, 2);
	put(&at, notifies ? BTH_BACKWARD_ECN : 0, 1);
	put(&at, header->dest_qpn, 3);
	put(&at, header->flags & NDV_FRAME_WANTS_ACK ? BTH_WANTS_ACK : 0, 1);
	put(&at, header->psn, 3);
	put_extensions(&at, header, extensions);
	if (!ndv_payload_read(&frame->payload, at))
		return false;
	at += payload;
	put(&at, 0, padding(payload));
	ndv_icrc_append(frame->path, envelope, packet, (u32)(at - packet) + NDV_ICRC_SIZE);
	return true;
}

bool ndv_roce_encode(struct ndv_device *device, const struct ndv_frame *frame,
		     const struct ndv_envelope *envelope, u8 *packet)
{
	if (!ndv_roce_write(frame, envelope, packet))
		return false;
	if (frame->header.op == NDV_FRAME_FLUSH && frame->header.operand)
		ndv_icrc_convert_for_rxe(packet, ndv_roce_size(frame));
	ndv_count(device, NDV_COUNT_SENT_PACKETS);
	return true;
}

static bool is_known(u8 opcode)
{
	const u8 operation = opcode & OPCODE_OPERATION_MASK;

	return transport_of(opcode) && operation < OPERATIONS && operation_of(opcode)->extensions;
}

static bool reject(struct ndv_device *device, enum ndv_counter counter, const char *reason)
{
	ndv_note(device, counter, 0, reason);
	return false;
}

/* Which operations a transport has is the responder's business. */
static bool parse(struct ndv_device *device, const u8 *packet, u32 size,
		  struct ndv_frame_header *header, struct ndv_span *payload)
{
	const u8 *at = packet;
	const u8 opcode = (u8)get(&at, 1);
	const u8 bits = (u8)get(&at, 1);
	const u32 pkey = (u32)get(&at, 2);
	u32 overhead;
	u16 extensions;

	if (!is_known(opcode) || (bits & BTH_VERSION_MASK))
		return reject(device, NDV_COUNT_MALFORMED_PACKETS, "unknown opcode or version");
	if ((pkey | PKEY_FULL_MEMBER) != NDV_DEFAULT_PKEY)
		return reject(device, NDV_COUNT_PKEY_VIOLATIONS, "a packet has another P_Key");
	extensions = extensions_of(opcode);
	overhead =
		headers_size(extensions) + (bits >> BTH_PAD_SHIFT & BTH_PAD_MASK) + NDV_ICRC_SIZE;
	if (size < overhead || size - overhead > (extensions & PAYLOAD ? MAX_PATH_MTU : 0))
		return reject(device, NDV_COUNT_MALFORMED_PACKETS,
			      "a size does not fit its opcode");

	*header = (struct ndv_frame_header){
		.op = operation_of(opcode)->op,
		.flags = operation_of(opcode)->flags,
		.transport = transport_of(opcode),
	};
	header->flags |= bits & BTH_SOLICITED ? NDV_FRAME_SOLICITED : 0;
	header->dest_qpn = get(&at, 4) & NDV_QPN_MASK;
	header->flags |= get(&at, 1) & BTH_WANTS_ACK ? NDV_FRAME_WANTS_ACK : 0;
	header->psn = (u32)get(&at, 3);
	get_extensions(&at, header, extensions);
	*payload = ndv_span_of(at, size - overhead);
	header->length = header->op == NDV_FRAME_READ ? header->total : payload->length;
	return true;
}

bool ndv_roce_decode(struct ndv_device *device, const struct ndv_path *path,
		     const struct ndv_envelope *envelope, const u8 *packet, u32 size,
		     struct ndv_frame *frame, struct ndv_span *span)
{
	ndv_count(device, NDV_COUNT_RECEIVED_PACKETS);
	if (size < NDV_BTH_SIZE + NDV_ICRC_SIZE || size > NDV_ROCE_MAX_PACKET || size % 4)
		return reject(device, NDV_COUNT_MALFORMED_PACKETS, "no packet has this size");
	if (!ndv_icrc_matches(path, envelope, packet, size))
		return reject(device, NDV_COUNT_CRC_ERRORS, "a packet has a wrong CRC");
	frame->payload = (struct ndv_payload){ span, 1 };
	frame->path = path;
	if (!parse(device, packet, size, &frame->header, span))
		return false;
	if (ndv_gid_is_multicast(path->dgid) && !ndv_frame_is_multicast(&frame->header))
		return reject(device, NDV_COUNT_MALFORMED_PACKETS,
			      "a packet for a group names a single QP");
	return true;
}

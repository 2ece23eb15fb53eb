// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/roce/icrc.h"

#include "engine/roce/crc_fold.h"
#include "engine/roce/grh.h"

#define LINK_HEADER_SIZE 8U /* stands for InfiniBand's local route header */
#define BTH_CONGESTION_BYTE 4

/* CRC-32 keeps its polynomials reflected: the top bit is x^0. */
#define POLYNOMIAL 0xedb88320U
#define POLYNOMIAL_ONE 0x80000000U

struct udp_header {
	__be16 source_port;
	__be16 destination_port;
	__be16 length;
	__be16 checksum;
};

/* The headers as the CRC sees them: all that a router may change is ones. */
struct masked_headers {
	u8 link[LINK_HEADER_SIZE];
	union ndv_grh ip;
	struct udp_header udp;
	u8 bth[NDV_BTH_SIZE];
};

static u32 compute(const struct ndv_path *path, const struct ndv_envelope *envelope,
		   const u8 *packet, u32 size)
{
	const u16 udp_length = (u16)(sizeof(struct udp_header) + size);
	struct ndv_path masked = *path;
	struct masked_headers headers;
	u32 start = 0;
	u32 crc;

	masked.traffic_class = 0xff;
	masked.hop_limit = 0xff;
	masked.flow_label = ~0U;
	ndv_ip_header_build(&masked, udp_length, &headers.ip);
	if (ndv_gid_is_ipv4(path->dgid)) {
		headers.ip.v4.id = ndv_to_be16(envelope->ip_id);
		if (envelope->may_fragment)
			headers.ip.v4.fragment = 0;
		headers.ip.v4.checksum = ndv_to_be16(0xffff);
		start = sizeof(headers.ip.before_v4);
	}
	memset((u8 *)&headers + start, 0xff, LINK_HEADER_SIZE);
	headers.udp =
		(struct udp_header){ ndv_to_be16(envelope->source_port), ndv_to_be16(NDV_ROCE_PORT),
				     ndv_to_be16(udp_length), ndv_to_be16(0xffff) };
	memcpy(headers.bth, packet, NDV_BTH_SIZE);
	headers.bth[BTH_CONGESTION_BYTE] = 0xff;
	crc = ndv_crc32(0, (u8 *)&headers + start, sizeof(headers) - start);
	packet += NDV_BTH_SIZE;
	size -= NDV_BTH_SIZE + NDV_ICRC_SIZE;
	return ndv_crc32_is_slow() ? ndv_crc32_folded(crc, packet, size) :
				     ndv_crc32(crc, packet, size);
}

/* The CRC travels with its least significant byte first. */
static void put_crc(u8 *packet, u32 size, u32 crc)
{
	for (u32 i = 0; i < NDV_ICRC_SIZE; i++)
		packet[size - NDV_ICRC_SIZE + i] = (u8)(crc >> 8 * i);
}

static u32 get_crc(const u8 *packet, u32 size)
{
	u32 crc = 0;

	for (u32 i = 0; i < NDV_ICRC_SIZE; i++)
		crc |= (u32)packet[size - NDV_ICRC_SIZE + i] << 8 * i;
	return crc;
}

static u32 as_rxe(u32 crc, const u8 *packet, u32 size)
{
	return ndv_crc32(crc, packet, size - NDV_ICRC_SIZE);
}

void ndv_icrc_append(const struct ndv_path *path, const struct ndv_envelope *envelope, u8 *packet,
		     u32 size)
{
	put_crc(packet, size, compute(path, envelope, packet, size));
}

void ndv_icrc_convert_for_rxe(u8 *packet, u32 size)
{
	put_crc(packet, size, as_rxe(get_crc(packet, size), packet, size));
}

static u32 multiply(u32 a, u32 b)
{
	u32 product = 0;

	for (; a; a <<= 1) {
		product ^= a & POLYNOMIAL_ONE ? b : 0;
		b = b >> 1 ^ (b & 1 ? POLYNOMIAL : 0);
	}
	return product;
}

/* Undoes what @bytes further bytes do to a difference between two CRCs. */
static u32 unwind(u32 difference, u32 bytes)
{
	const u32 inverse_of_x = POLYNOMIAL << 1 | 1;
	u32 factor = inverse_of_x;

	for (u32 bits = bytes * 8; bits; bits >>= 1) {
		if (bits & 1)
			difference = multiply(difference, factor);
		factor = multiply(factor, factor);
	}
	return difference;
}

/*
 * A CRC is linear, so a mismatch can be traced back to the word of the IPv4 header that holds the
 * id and the flags. The packet passes if no more than the id and don't-fragment differ there.
 */
static bool other_id_explains(u32 difference, u32 covered)
{
	const u32 from_id_on = sizeof(struct ndv_ipv4_header) -
			       offsetof(struct ndv_ipv4_header, id) + sizeof(struct udp_header) +
			       covered;
	const u32 id_and_flag = 0xffffU | (NDV_IPV4_DONT_FRAGMENT >> 8) << 16;

	return !(unwind(difference, from_id_on) & ~id_and_flag);
}

/* @covered counts the bytes that the CRC has run over since the UDP header. */
static bool passes(const struct ndv_path *path, const struct ndv_envelope *envelope, u32 difference,
		   u32 covered)
{
	return !difference || (envelope->id_unknown && ndv_gid_is_ipv4(path->dgid) &&
			       other_id_explains(difference, covered));
}

bool ndv_icrc_matches(const struct ndv_path *path, const struct ndv_envelope *envelope,
		      const u8 *packet, u32 size)
{
	const u32 crc = compute(path, envelope, packet, size);
	const u32 given = get_crc(packet, size);
	const u32 covered = size - NDV_ICRC_SIZE;

	return passes(path, envelope, crc ^ given, covered) ||
	       (packet[0] == NDV_FLUSH_OPCODE &&
		passes(path, envelope, as_rxe(crc, packet, size) ^ given, 2 * covered));
}

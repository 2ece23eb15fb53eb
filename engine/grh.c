// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/grh.h"

#define PROTOCOL_UDP 17
#define DONT_FRAGMENT 0x4000
#define FLOW_LABEL_MASK 0xfffffU
/* The UDP, base and datagram transport headers, and the invariant CRC. */
#define DATAGRAM_OVERHEAD (8 + 12 + 8 + 4)

struct ipv4_header {
	u8 version_length;
	u8 tos;
	__be16 total_length;
	__be16 id;
	__be16 fragment;
	u8 ttl;
	u8 protocol;
	__be16 checksum;
	u8 source[4];
	u8 destination[4];
};

struct ipv6_header {
	__be32 version_class_flow;
	__be16 payload_length;
	u8 next_header;
	u8 hop_limit;
	u8 source[NDV_GID_SIZE];
	u8 destination[NDV_GID_SIZE];
};

static u16 checksum(const u8 *bytes, u32 length)
{
	u32 sum = 0;

	for (u32 i = 0; i < length; i += 2)
		sum += (u32)bytes[i] << 8 | bytes[i + 1];
	sum = (sum & 0xffff) + (sum >> 16);
	return (u16) ~(sum + (sum >> 16));
}

static void build_ipv4(const struct ndv_path *path, u16 udp_length, u8 *grh)
{
	struct ipv4_header ip = {
		.version_length = 4 << 4 | sizeof(ip) / 4,
		.tos = path->traffic_class,
		.total_length = ndv_to_be16(sizeof(ip) + udp_length),
		.fragment = ndv_to_be16(DONT_FRAGMENT),
		.ttl = path->hop_limit,
		.protocol = PROTOCOL_UDP,
	};

	memcpy(ip.source, path->sgid + NDV_GID_IPV4_OFFSET, sizeof(ip.source));
	memcpy(ip.destination, path->dgid + NDV_GID_IPV4_OFFSET, sizeof(ip.destination));
	ip.checksum = ndv_to_be16(checksum((const u8 *)&ip, sizeof(ip)));
	memset(grh, 0, NDV_GRH_SIZE - sizeof(ip));
	memcpy(grh + NDV_GRH_SIZE - sizeof(ip), &ip, sizeof(ip));
}

static void build_ipv6(const struct ndv_path *path, u16 udp_length, u8 *grh)
{
	struct ipv6_header ip = {
		.version_class_flow = ndv_to_be32(6U << 28 | (u32)path->traffic_class << 20 |
						  (path->flow_label & FLOW_LABEL_MASK)),
		.payload_length = ndv_to_be16(udp_length),
		.next_header = PROTOCOL_UDP,
		.hop_limit = path->hop_limit,
	};

	memcpy(ip.source, path->sgid, sizeof(ip.source));
	memcpy(ip.destination, path->dgid, sizeof(ip.destination));
	memcpy(grh, &ip, sizeof(ip));
}

void ndv_grh_build(const struct ndv_frame *datagram, u8 *grh)
{
	const struct ndv_frame_header *header = &datagram->header;
	const u32 immediate = header->flags & NDV_FRAME_IMM ? sizeof(header->imm) : 0;
	const u16 udp_length = (u16)(DATAGRAM_OVERHEAD + immediate + ((header->length + 3) & ~3U));

	if (ndv_gid_is_ipv4(datagram->path->dgid))
		build_ipv4(datagram->path, udp_length, grh);
	else
		build_ipv6(datagram->path, udp_length, grh);
}

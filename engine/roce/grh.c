// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/roce/grh.h"

#include "engine/roce/roce.h"

#define PROTOCOL_UDP 17
#define PROTOCOL_INFINIBAND 0x1b
#define FLOW_LABEL_MASK 0xfffffU

static u16 checksum(const u8 *bytes, u32 length)
{
	u32 sum = 0;

	for (u32 i = 0; i < length; i += 2)
		sum += (u32)bytes[i] << 8 | bytes[i + 1];
	sum = (sum & 0xffff) + (sum >> 16);
	return (u16) ~(sum + (sum >> 16));
}

void ndv_ip_header_build(const struct ndv_path *path, u16 udp_length, union ndv_grh *grh)
{
	memset(grh, 0, sizeof(*grh));
	if (ndv_gid_is_ipv4(path->dgid)) {
		grh->v4.version_length = 4 << 4 | sizeof(grh->v4) / 4;
		grh->v4.tos = path->traffic_class;
		grh->v4.total_length = ndv_to_be16(sizeof(grh->v4) + udp_length);
		grh->v4.fragment = ndv_to_be16(NDV_IPV4_DONT_FRAGMENT);
		grh->v4.ttl = path->hop_limit;
		grh->v4.protocol = PROTOCOL_UDP;
		memcpy(grh->v4.source, path->sgid + NDV_GID_IPV4_OFFSET, sizeof(grh->v4.source));
		memcpy(grh->v4.destination, path->dgid + NDV_GID_IPV4_OFFSET,
		       sizeof(grh->v4.destination));
		return;
	}
	grh->v6.version_class_flow = ndv_to_be32(6U << 28 | (u32)path->traffic_class << 20 |
						 (path->flow_label & FLOW_LABEL_MASK));
	grh->v6.payload_length = ndv_to_be16(udp_length);
	grh->v6.next_header = PROTOCOL_UDP;
	grh->v6.hop_limit = path->hop_limit;
	memcpy(grh->v6.source, path->sgid, sizeof(grh->v6.source));
	memcpy(grh->v6.destination, path->dgid, sizeof(grh->v6.destination));
}

void ndv_grh_build(const struct ndv_frame *datagram, union ndv_grh *grh)
{
	ndv_ip_header_build(datagram->path, (u16)(NDV_UDP_HEADER_SIZE + ndv_roce_size(datagram)),
			    grh);
	if (ndv_gid_is_ipv4(datagram->path->dgid)) {
		grh->v4.checksum = ndv_to_be16(checksum((const u8 *)&grh->v4, sizeof(grh->v4)));
	} else if (datagram->path->slid) {
		grh->v6.payload_length = ndv_to_be16((u16)ndv_roce_size(datagram));
		grh->v6.next_header = PROTOCOL_INFINIBAND;
	}
}

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* GIDs as IP addresses, and the 40 bytes that precede a datagram in its receive buffer. */
#ifndef NDV_ENGINE_GRH_H
#define NDV_ENGINE_GRH_H

#include "engine/link.h"

#ifdef __cplusplus
extern "C" {
#endif

#define NDV_GID_IPV4_OFFSET 12
#define NDV_IPV4_DONT_FRAGMENT 0x4000U
#define NDV_UDP_HEADER_SIZE 8U

struct ndv_ipv4_header {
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

struct ndv_ipv6_header {
	__be32 version_class_flow;
	__be16 payload_length;
	u8 next_header;
	u8 hop_limit;
	u8 source[NDV_GID_SIZE];
	u8 destination[NDV_GID_SIZE];
};

union ndv_grh {
	struct {
		u8 before_v4[sizeof(struct ndv_ipv6_header) - sizeof(struct ndv_ipv4_header)];
		struct ndv_ipv4_header v4;
	};
	struct ndv_ipv6_header v6;
};

static inline bool ndv_gid_is_ipv4(const u8 *gid)
{
	static const u8 prefix[NDV_GID_IPV4_OFFSET] = { 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff };

	return memcmp(gid, prefix, sizeof(prefix)) == 0;
}

static inline bool ndv_gid_is_multicast(const u8 *gid)
{
	return ndv_gid_is_ipv4(gid) ? gid[NDV_GID_IPV4_OFFSET] >> 4 == 0xe : gid[0] == 0xff;
}

/* Leaves the id and the checksum of IPv4 at zero. */
void ndv_ip_header_build(const struct ndv_path *path, u16 udp_length, union ndv_grh *grh);
/* The IP header that the datagram has, or would have, as RoCEv2. */
void ndv_grh_build(const struct ndv_frame *datagram, union ndv_grh *grh);

#ifdef __cplusplus
}
#endif

#endif

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* GIDs as IP addresses, and the 40 bytes that precede a datagram in its receive buffer. */
#ifndef NDV_ENGINE_GRH_H
#define NDV_ENGINE_GRH_H

#include "engine/link.h"

#define NDV_GRH_SIZE 40U
#define NDV_GID_IPV4_OFFSET 12

static inline bool ndv_gid_is_ipv4(const u8 *gid)
{
	static const u8 prefix[NDV_GID_IPV4_OFFSET] = { [10] = 0xff, [11] = 0xff };

	return memcmp(gid, prefix, sizeof(prefix)) == 0;
}

static inline bool ndv_gid_is_multicast(const u8 *gid)
{
	return ndv_gid_is_ipv4(gid) ? gid[NDV_GID_IPV4_OFFSET] >> 4 == 0xe : gid[0] == 0xff;
}

/* The IP header that the datagram has, or would have, as RoCEv2; IPv4 in the last 20 bytes. */
void ndv_grh_build(const struct ndv_frame *datagram, u8 *grh);

#endif

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Frames as RoCEv2 packets. A host's wire link owns the socket and the IP and UDP headers; a
 * "packet" here is the UDP payload, from the base transport header to the invariant CRC.
 */
#ifndef NDV_ENGINE_ROCE_H
#define NDV_ENGINE_ROCE_H

#include "engine/link.h"

#ifdef __cplusplus
extern "C" {
#endif

#define NDV_ROCE_PORT 4791
/* The most that a packet with a payload adds to it: base, RDMA and immediate headers, and CRC. */
#define NDV_ROCE_OVERHEAD (12U + 16 + 4 + 4)
#define NDV_ROCE_MAX_PACKET (4096 + NDV_ROCE_OVERHEAD)

/* The low bits of a traffic class. */
#define NDV_ECN_MASK 3U
#define NDV_ECN_CAPABLE 2U
#define NDV_ECN_CONGESTED 3U

/* What the CRC covers of the IP and UDP headers, besides addresses and lengths. */
struct ndv_envelope {
	u16 source_port;
	u16 ip_id; /* these three for IPv4 only, which must have no options */
	bool may_fragment;
	/* On receipt: the socket shows neither of the two. 15 of the CRC's 32 bits still check. */
	bool id_unknown;
};

/* The largest path MTU whose packets fit a netdev's MTU over IPv4 and IPv6, in bytes; or 0. */
u32 ndv_roce_path_mtu(u32 netdev_mtu);

/* Follows from the flow label, or else from the QP numbers, as in Linux's rdma_get_udp_sport(). */
u16 ndv_roce_source_port(const struct ndv_frame *frame);

/* The frame's path as its IP header shows it: RC reacts to congestion marks, and says so. */
struct ndv_path ndv_roce_path(const struct ndv_frame *frame);

u32 ndv_roce_size(const struct ndv_frame *frame);

/* Writes ndv_roce_size() bytes. Returns as ndv_payload_read() does. */
bool ndv_roce_write(const struct ndv_frame *frame, const struct ndv_envelope *envelope, u8 *packet);
/* The same for a link's send(), which counts the packet as sent. */
bool ndv_roce_encode(struct ndv_device *device, const struct ndv_frame *frame,
		     const struct ndv_envelope *envelope, u8 *packet);

/*
 * Checks a packet of any content, and returns it as a frame whose payload, through @span, lies in
 * the packet. @path is as the sender saw it. What is refused has been counted.
 */
bool ndv_roce_decode(struct ndv_device *device, const struct ndv_path *path,
		     const struct ndv_envelope *envelope, const u8 *packet, u32 size,
		     struct ndv_frame *frame, struct ndv_span *span);

#ifdef __cplusplus
}
#endif

#endif

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Sends frames as RoCEv2 packets. It runs under a QP's lock, with softirqs off.
 *
 * The packets of a long message pass through the stack as one batch, which the netdev or the stack
 * cuts up again. That gives them consecutive IPv4 ids, and a UDP checksum.
 */
#include <linux/sizes.h>
#include <net/ip.h>
#include <net/ip6_checksum.h>
#include <net/ipv6.h>
#include <net/route.h>
#include <net/udp.h>

#include "engine/roce/grh.h"
#include "engine/roce/roce.h"
#include "kernel/driver.h"

/* What one connection may have under way: well within the queues of a netdev. */
#define WINDOW_PACKETS 128
/* What is built in one go with softirqs off. The QP's worker goes on from there. */
#define BURST_PACKETS 64
/*
 * Of the packets that no window bounds, this much of the users' may wait for the netdevs of a
 * namespace, and as much of the kernel's.
 */
#define MAX_QUEUED SZ_1M

/* The most that one datagram carries. */
#define BATCH_BYTES (U16_MAX - sizeof(struct ipv6hdr) - sizeof(struct udphdr))

static_assert(BURST_PACKETS <= UDP_MAX_SEGMENTS);

/*
 * The frames that a QP is sending in one go. The engine holds that QP's lock from the first of them
 * to the flush, so they stay on one CPU and no other's come between.
 */
struct burst {
	struct sock *sk;
	struct sock *payer;
	struct dst_entry *route;
	struct ndv_path path;
	u16 source_port;
	gfp_t gfp;
	struct sk_buff *batch; /* without its headers; NULL for none */
	bool charged;	       /* the batch counts towards MAX_QUEUED */
	struct page_frag memory;
};

static DEFINE_PER_CPU(struct burst, bursts);

static struct dst_entry *route_ipv4(struct sock *sk, int ifindex, const struct ndv_path *path,
				    __be16 source_port)
{
	struct flowi4 flow = {
		.flowi4_oif = ifindex,
		.flowi4_proto = IPPROTO_UDP,
		.fl4_sport = source_port,
		.fl4_dport = htons(NDV_ROCE_PORT),
	};
	struct rtable *route;

	memcpy(&flow.saddr, path->sgid + NDV_GID_IPV4_OFFSET, sizeof(flow.saddr));
	memcpy(&flow.daddr, path->dgid + NDV_GID_IPV4_OFFSET, sizeof(flow.daddr));
	route = ip_route_output_key(sock_net(sk), &flow);
	return IS_ERR(route) ? ERR_CAST(route) : &route->dst;
}

static struct dst_entry *route_ipv6(struct sock *sk, int ifindex, const struct ndv_path *path,
				    __be16 source_port)
{
	struct flowi6 flow = {
		.flowi6_oif = ifindex,
		.flowi6_proto = IPPROTO_UDP,
		.fl6_sport = source_port,
		.fl6_dport = htons(NDV_ROCE_PORT),
	};

	if (!IS_ENABLED(CONFIG_IPV6))
		return ERR_PTR(-EAFNOSUPPORT);
	memcpy(&flow.saddr, path->sgid, sizeof(flow.saddr));
	memcpy(&flow.daddr, path->dgid, sizeof(flow.daddr));
	return ip6_dst_lookup_flow(sock_net(sk), sk, &flow, NULL);
}

static u32 ip_header_size(const struct ndv_path *path)
{
	return ndv_gid_is_ipv4(path->dgid) ? sizeof(struct iphdr) : sizeof(struct ipv6hdr);
}

/* The IPv4 id is zero, which the don't-fragment flag allows, and so is the UDP checksum. */
static void push_headers(struct sk_buff *skb, const struct ndv_path *path, __be16 source_port)
{
	struct udphdr *udp = skb_push(skb, sizeof(*udp));
	const u32 size = ip_header_size(path);
	union ndv_grh ip;

	*udp = (struct udphdr){ source_port, htons(NDV_ROCE_PORT), htons(skb->len), 0 };
	skb_reset_transport_header(skb);
	ndv_ip_header_build(path, skb->len, &ip);
	memcpy(skb_push(skb, size), (u8 *)&ip + sizeof(ip) - size, size);
	skb_reset_network_header(skb);
}

/* QP1 is left out, so that no process's flood holds up the connection manager. */
static bool is_unbounded(const struct ndv_frame_header *header)
{
	if (header->src_qpn == NDV_GSI_QPN)
		return false;
	return header->transport != NDV_QPT_RC || header->op == NDV_FRAME_READ_DATA;
}

/* What waits for a host that does not answer has a bound of its own, and must hold up nobody. */
static bool can_leave(struct sk_buff *skb)
{
	struct neighbour *neighbour = dst_neigh_lookup_skb(skb_dst(skb), skb);
	bool known;

	if (!neighbour)
		return false;
	known = READ_ONCE(neighbour->nud_state) & NUD_VALID;
	neigh_release(neighbour);
	return known;
}

static void transmit(const struct burst *burst, struct sk_buff *skb, bool charged)
{
	rcu_read_lock();
	skb_dst_set(skb, dst_clone(burst->route));
	if (charged && can_leave(skb))
		skb_set_owner_w(skb, burst->payer);
	if (burst->sk->sk_family == AF_INET)
		ip_local_out(sock_net(burst->sk), burst->sk, skb);
	else
		ip6_local_out(sock_net(burst->sk), burst->sk, skb);
	rcu_read_unlock();
}

static void ask_for_segmentation(struct sk_buff *skb, bool ipv4)
{
	struct udphdr *udp = udp_hdr(skb);
	const int length = ntohs(udp->len);

	skb_shinfo(skb)->gso_type = SKB_GSO_UDP_L4;
	skb->ip_summed = CHECKSUM_PARTIAL;
	skb->csum_start = skb_transport_header(skb) - skb->head;
	skb->csum_offset = offsetof(struct udphdr, check);
	udp->check = ipv4 ? ~udp_v4_check(length, ip_hdr(skb)->saddr, ip_hdr(skb)->daddr, 0) :
			    ~udp_v6_check(length, &ipv6_hdr(skb)->saddr, &ipv6_hdr(skb)->daddr, 0);
}

static void send_batch(struct burst *burst)
{
	struct sk_buff *skb = burst->batch;

	if (!skb)
		return;
	burst->batch = NULL;
	if (!skb->len) {
		consume_skb(skb);
		return;
	}
	push_headers(skb, &burst->path, htons(burst->source_port));
	if (skb_shinfo(skb)->gso_segs > 1)
		ask_for_segmentation(skb, burst->sk->sk_family == AF_INET);
	else
		skb_gso_reset(skb);
	transmit(burst, skb, burst->charged);
}

static void end_burst(struct ndv_link *link)
{
	struct burst *burst = this_cpu_ptr(&bursts);

	send_batch(burst);
	dst_release(burst->route);
	burst->route = NULL;
}

static bool begin_burst(struct burst *burst, struct ndv_ib_device *dev, struct sock *sk,
			const struct ndv_frame *frame)
{
	const int ifindex = READ_ONCE(dev->port.ifindexes[frame->path->sgid_index]);
	const bool is_kernels = xa_load(&dev->kernel_qps, frame->header.src_qpn);
	struct dst_entry *route;

	/* Reclaim may be waiting for the kernel's own I/O, and so that may use its reserves. */
	burst->gfp = GFP_ATOMIC | __GFP_NOWARN | (is_kernels ? __GFP_MEMALLOC : 0);
	burst->sk = sk;
	burst->payer = is_kernels ? dev->wire.sockets->account->sk : sk;
	burst->path = ndv_roce_path(frame);
	burst->source_port = ndv_roce_source_port(frame);
	route = (sk->sk_family == AF_INET ? route_ipv4 : route_ipv6)(sk, ifindex, frame->path,
								     htons(burst->source_port));
	burst->route = IS_ERR(route) ? NULL : route;
	return burst->route;
}

/* With room for the headers, and for @size bytes behind them. */
static struct sk_buff *alloc_packet(const struct burst *burst, u32 size)
{
	const struct net_device *netdev = burst->route->dev;
	const u32 headroom =
		LL_RESERVED_SPACE(netdev) + ip_header_size(&burst->path) + sizeof(struct udphdr);
	struct sk_buff *skb = alloc_skb(headroom + size + netdev->needed_tailroom, burst->gfp);

	if (skb)
		skb_reserve(skb, (int)headroom);
	return skb;
}

static bool send_alone(struct burst *burst, struct ndv_device *engine,
		       const struct ndv_frame *frame, u32 size)
{
	const struct ndv_envelope envelope = { .source_port = burst->source_port };
	struct sk_buff *skb;

	send_batch(burst);
	skb = alloc_packet(burst, size);
	if (!skb)
		return false;
	if (!ndv_roce_encode(engine, frame, &envelope, skb_put(skb, size))) {
		consume_skb(skb);
		return false;
	}
	push_headers(skb, &burst->path, htons(burst->source_port));
	transmit(burst, skb, is_unbounded(&frame->header));
	return true;
}

/* All packets of a batch have one size, but for a last that is shorter. */
static bool batch_takes(const struct sk_buff *skb, u32 size)
{
	const struct skb_shared_info *info = skb_shinfo(skb);

	return size <= info->gso_size && skb->len == info->gso_segs * info->gso_size &&
	       skb->len + size <= BATCH_BYTES && info->gso_segs < BURST_PACKETS &&
	       info->nr_frags < MAX_SKB_FRAGS;
}

static void append_bytes(struct sk_buff *skb, struct page_frag *memory, u32 size)
{
	const int frags = skb_shinfo(skb)->nr_frags;

	if (skb_can_coalesce(skb, frags, memory->page, (int)memory->offset)) {
		skb_coalesce_rx_frag(skb, frags - 1, (int)size, size);
	} else {
		get_page(memory->page);
		skb_add_rx_frag(skb, frags, memory->page, (int)memory->offset, (int)size, size);
	}
	memory->offset += size;
	skb_shinfo(skb)->gso_segs++;
}

static bool begin_batch(struct burst *burst, const struct ndv_frame *frame, u32 size)
{
	burst->batch = alloc_packet(burst, 0);
	if (burst->batch)
		skb_shinfo(burst->batch)->gso_size = size;
	burst->charged = is_unbounded(&frame->header);
	return burst->batch;
}

/* A single page is too small for the largest packets, and would be offered again and again. */
static bool find_memory_for(struct page_frag *memory, u32 size)
{
	if (!skb_page_frag_refill(size, memory, GFP_ATOMIC | __GFP_NOWARN))
		return false;
	if (size > memory->size) {
		put_page(memory->page);
		memory->page = NULL;
	}
	return memory->page;
}

/* A packet lies in one fragment, so that a receiver on this machine can read it in place. */
static bool add_to_batch(struct burst *burst, struct ndv_device *engine,
			 const struct ndv_frame *frame, u32 size)
{
	struct ndv_envelope envelope = { .source_port = burst->source_port };
	struct page_frag *memory = &burst->memory;

	if (burst->batch && !batch_takes(burst->batch, size))
		send_batch(burst);
	if (!burst->batch && (frame->header.flags & NDV_FRAME_LAST || !frame->header.length))
		return false;
	if (!find_memory_for(memory, size))
		return false;
	envelope.ip_id = burst->batch ? skb_shinfo(burst->batch)->gso_segs : 0;
	if (!burst->batch && !begin_batch(burst, frame, size))
		return false;
	if (!ndv_roce_encode(engine, frame, &envelope, page_address(memory->page) + memory->offset))
		return false;
	append_bytes(burst->batch, memory, size);
	return true;
}

/* A shortage of memory, or a missing page, is waited out, so that it uses up no retry. */
static enum ndv_link_verdict send_in_burst(struct burst *burst, struct ndv_device *engine,
					   const struct ndv_frame *frame)
{
	const u32 size = ndv_roce_size(frame);

	if (is_unbounded(&frame->header) && sk_wmem_alloc_get(burst->payer) > MAX_QUEUED)
		return NDV_LINK_BUSY;
	if (ip_header_size(frame->path) + sizeof(struct udphdr) + size > dst_mtu(burst->route))
		ndv_link_dropped(engine, frame->header.src_qpn, "a packet exceeds the route's MTU");
	else if (!add_to_batch(burst, engine, frame, size) &&
		 !send_alone(burst, engine, frame, size))
		return NDV_LINK_BUSY;
	return NDV_LINK_TAKEN;
}

static enum ndv_link_verdict send_frame(struct ndv_link *link, const struct ndv_frame *frame,
					u64 receipt)
{
	struct ndv_ib_device *dev = container_of(link, struct ndv_ib_device, wire.link);
	const bool ipv4 = ndv_gid_is_ipv4(frame->path->dgid);
	struct socket *socket = ipv4 ? dev->wire.sockets->v4 : dev->wire.sockets->v6;
	enum ndv_link_verdict verdict = NDV_LINK_TAKEN;
	struct burst *burst = this_cpu_ptr(&bursts);

	if (!socket || ipv4 != ndv_gid_is_ipv4(frame->path->sgid)) {
		ndv_link_dropped(dev->engine, frame->header.src_qpn,
				 "the source GID cannot reach the destination's IP version");
		return NDV_LINK_TAKEN;
	}
	rcu_read_lock();
	if (burst->route || begin_burst(burst, dev, socket->sk, frame))
		verdict = send_in_burst(burst, dev->engine, frame);
	else
		ndv_link_dropped(dev->engine, frame->header.src_qpn, "no route to the peer");
	rcu_read_unlock();
	/* No flush follows a datagram, nor a first frame that was not taken. */
	if (frame->header.transport == NDV_QPT_UD || verdict != NDV_LINK_TAKEN)
		end_burst(link);
	return verdict;
}

/* Once no device is left. */
void ndv_ib_wire_exit(void)
{
	int cpu;

	for_each_possible_cpu(cpu)
		if (per_cpu(bursts, cpu).memory.page)
			put_page(per_cpu(bursts, cpu).memory.page);
}

static const struct ndv_link_ops wire_ops = { .send = send_frame, .flush = end_burst };

const struct ndv_link ndv_ib_wire_link = {
	.ops = &wire_ops,
	.max_read = NDV_READ_PART,
	.window = WINDOW_PACKETS,
	.lossy = true,
	.burst = BURST_PACKETS,
};

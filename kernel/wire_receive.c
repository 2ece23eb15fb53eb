// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Port 4791 in each network namespace that has a device, and the packets that arrive there. */
#include <linux/delay.h>
#include <linux/igmp.h>
#include <linux/inetdevice.h>
#include <linux/rtnetlink.h>
#include <net/addrconf.h>
#include <net/ip.h>
#include <net/netns/generic.h>
#include <net/udp_tunnel.h>
#include <rdma/ib_addr.h>

#include "engine/roce/grh.h"
#include "engine/roce/roce.h"
#include "kernel/driver.h"

static unsigned int pernet_id;
static DEFINE_MUTEX(sockets_lock);

static void read_ipv4_header(const struct iphdr *ip, struct ndv_path *path,
			     struct ndv_envelope *envelope)
{
	struct in6_addr address;

	ipv6_addr_set_v4mapped(ip->saddr, &address);
	memcpy(path->sgid, &address, NDV_GID_SIZE);
	ipv6_addr_set_v4mapped(ip->daddr, &address);
	memcpy(path->dgid, &address, NDV_GID_SIZE);
	path->traffic_class = ip->tos;
	path->hop_limit = ip->ttl;
	envelope->ip_id = ntohs(ip->id);
	envelope->may_fragment = !(ip->frag_off & htons(IP_DF));
}

static void read_ipv6_header(const struct ipv6hdr *ip, struct ndv_path *path)
{
	memcpy(path->sgid, &ip->saddr, NDV_GID_SIZE);
	memcpy(path->dgid, &ip->daddr, NDV_GID_SIZE);
	path->traffic_class = ipv6_get_dsfield(ip);
	path->hop_limit = ip->hop_limit;
	path->flow_label = ntohl(ip6_flowlabel(ip));
}

/* In a VRF, it is the netdev below the VRF's own. */
static int ingress_of(const struct sk_buff *skb)
{
	if (skb->protocol == htons(ETH_P_IP))
		return IPCB(skb)->iif;
	return IP6CB(skb)->iif;
}

/*
 * IP takes a packet for any of its addresses from any netdev, but a port has only its own. The
 * engine has given its own multicast to its own members already.
 */
static bool is_for(struct ndv_ib_device *dev, const struct sk_buff *skb, const u8 *dgid)
{
	if (!ndv_gid_is_multicast(dgid))
		return ndv_ib_port_has_gid(&dev->port, dgid, ingress_of(skb));
	return skb->pkt_type != PACKET_LOOPBACK &&
	       dev->port.netdev == (rdma_vlan_dev_real_dev(skb->dev) ?: skb->dev);
}

/* A batch comes whole on some kernels. The others cut it up, and leave the payload in its page. */
static void receive_packets(struct ndv_ib_device *dev, const struct sk_buff *skb, const u8 *packet,
			    const struct ndv_path *path, struct ndv_envelope *envelope)
{
	u32 left = skb->len - sizeof(struct udphdr);
	struct ndv_frame frame;
	struct ndv_span span;

	do {
		const u32 size =
			skb_is_gso(skb) ? min_t(u32, left, skb_shinfo(skb)->gso_size) : left;

		if (ndv_roce_decode(dev->engine, path, envelope, packet, size, &frame, &span))
			ndv_receive(dev->engine, &dev->wire.link, &frame);
		envelope->ip_id++;
		packet += size;
		left -= size;
	} while (left);
}

static void receive_datagram(struct ndv_ib_sockets *sockets, const struct sk_buff *skb,
			     const u8 *payload)
{
	/* Receive offload merges only packets that have a checksum, and then forgets their ids. */
	struct ndv_envelope envelope = { .source_port = ntohs(udp_hdr(skb)->source),
					 .id_unknown = udp_hdr(skb)->check };
	struct ndv_path path = {};
	struct ndv_ib_device *dev;

	if (skb->protocol == htons(ETH_P_IP))
		read_ipv4_header(ip_hdr(skb), &path, &envelope);
	else
		read_ipv6_header(ipv6_hdr(skb), &path);
	list_for_each_entry_rcu(dev, &sockets->devices, wire.node) {
		if (is_for(dev, skb, path.dgid)) {
			receive_packets(dev, skb, payload, &path, &envelope);
			return;
		}
	}
}

/* In one piece, or NULL. A page that somebody else may still change is not read in place. */
static const u8 *payload_of(struct sk_buff *skb)
{
	const skb_frag_t *frag = &skb_shinfo(skb)->frags[0];

	if (skb_headlen(skb) == sizeof(struct udphdr) && skb_shinfo(skb)->nr_frags == 1 &&
	    skb_frag_size(frag) == skb->data_len && !skb_has_shared_frag(skb) && !skb_zcopy(skb))
		return skb_frag_address_safe(frag);
	return skb_linearize(skb) ? NULL : skb->data + sizeof(struct udphdr);
}

static int encap_receive(struct sock *sk, struct sk_buff *skb)
{
	struct ndv_ib_sockets *sockets = rcu_dereference_sk_user_data(sk);
	const u8 *payload = sockets ? payload_of(skb) : NULL;

	if (!payload) {
		kfree_skb(skb);
		return 0;
	}
	receive_datagram(sockets, skb, payload);
	consume_skb(skb);
	return 0;
}

/* RoCEv2 has its own CRC, and adapters leave the UDP checksum at zero, over IPv6 too. */
static int open_socket(struct net *net, u8 family, struct ndv_ib_sockets *sockets,
		       struct socket **socket)
{
	struct udp_port_cfg port = {
		.family = family,
		.local_udp_port = htons(NDV_ROCE_PORT),
		.ipv6_v6only = true,
	};
	struct udp_tunnel_sock_cfg tunnel = {
		.sk_user_data = sockets,
		.encap_type = 1,
		.encap_rcv = encap_receive,
	};
	int err = udp_sock_create(net, &port, socket);
	int on = 1;

	if (err || !*socket)
		return err;
	ndv_udp_tunnel_setup(net, *socket, &tunnel);
	return (*socket)->ops->setsockopt(*socket, SOL_UDP, UDP_GRO, KERNEL_SOCKPTR(&on),
					  sizeof(on));
}

static void close_sockets(struct ndv_ib_sockets *sockets)
{
	if (sockets->v6)
		ndv_udp_tunnel_release(sockets->v6);
	if (sockets->v4)
		ndv_udp_tunnel_release(sockets->v4);
	if (sockets->account)
		sock_release(sockets->account);
	sockets->account = NULL;
	sockets->v6 = NULL;
	sockets->v4 = NULL;
}

static int open_sockets(struct net *net, struct net_device *netdev, struct ndv_ib_sockets *sockets)
{
	int err = open_socket(net, AF_INET, sockets, &sockets->v4);

	if (!err) {
		err = open_socket(net, AF_INET6, sockets, &sockets->v6);
		if (err == -EAFNOSUPPORT)
			err = 0;
	}
	if (!err)
		err = sock_create_kern(net, AF_INET, SOCK_DGRAM, 0, &sockets->account);
	if (err == -EADDRINUSE)
		netdev_err(netdev, "ndverbs: UDP port %u is in use; is rdma_rxe loaded?\n",
			   NDV_ROCE_PORT);
	if (err)
		close_sockets(sockets);
	return err;
}

/* Nothing keeps the netdev from moving meanwhile, so its namespace is read once, and held. */
int ndv_ib_wire_open(struct ndv_ib_device *dev)
{
	struct ndv_ib_sockets *sockets;
	struct net *net;
	int err = 0;

	rcu_read_lock();
	net = maybe_get_net(dev_net(dev->port.netdev));
	rcu_read_unlock();
	if (!net)
		return -ENODEV;
	sockets = net_generic(net, pernet_id);
	dev->wire.link = ndv_ib_wire_link;
	mutex_lock(&sockets_lock);
	if (list_empty(&sockets->devices))
		err = open_sockets(net, dev->port.netdev, sockets);
	if (!err) {
		dev->wire.sockets = sockets;
		list_add_tail_rcu(&dev->wire.node, &sockets->devices);
	}
	mutex_unlock(&sockets_lock);
	put_net(net);
	return err;
}

bool ndv_ib_netdev_has_moved(const struct ndv_ib_device *dev)
{
	return !net_eq(dev_net(dev->port.netdev), sock_net(dev->wire.sockets->v4->sk));
}

/* Once this returns, no packet reaches the engine. */
void ndv_ib_wire_close(struct ndv_ib_device *dev)
{
	struct ndv_ib_sockets *sockets = dev->wire.sockets;

	if (!sockets)
		return;
	mutex_lock(&sockets_lock);
	list_del_rcu(&dev->wire.node);
	if (list_empty(&sockets->devices))
		close_sockets(sockets);
	else
		synchronize_net();
	mutex_unlock(&sockets_lock);
}

/* The netdev joins, not the socket, which may be in only a few groups. */
static int change_group_locked(struct net_device *netdev, const u8 *mgid, bool join)
{
	struct in_device *in_dev = __in_dev_get_rtnl(netdev);
	struct in6_addr group;
	int err = 0;

	memcpy(&group, mgid, sizeof(group));
	if (ndv_gid_is_ipv4(mgid) && in_dev) {
		if (join)
			ip_mc_inc_group(in_dev, group.s6_addr32[3]);
		else
			ip_mc_dec_group(in_dev, group.s6_addr32[3]);
	} else if (IS_ENABLED(CONFIG_IPV6) && !ndv_gid_is_ipv4(mgid) && ipv6_mod_enabled()) {
		err = join ? ipv6_dev_mc_inc(netdev, &group) : ipv6_dev_mc_dec(netdev, &group);
	}
	/* A netdev without IPv6 brings no such packet, and the group still serves local senders. */
	return err == -ENOMEM ? err : 0;
}

/* A netdev that has moved has lost its groups, and those that it has now are somebody else's. */
static int change_group(struct ndv_ib_device *dev, const u8 *mgid, bool join)
{
	int err = 0;

	rtnl_lock();
	if (!ndv_ib_netdev_has_moved(dev))
		err = change_group_locked(dev->port.netdev, mgid, join);
	rtnl_unlock();
	return err;
}

int ndv_ib_join_group(void *host, const u8 *mgid)
{
	return change_group(host, mgid, true);
}

void ndv_ib_leave_group(void *host, const u8 *mgid)
{
	change_group(host, mgid, false);
}

static int __net_init enter_namespace(struct net *net)
{
	struct ndv_ib_sockets *sockets = net_generic(net, pernet_id);

	INIT_LIST_HEAD(&sockets->devices);
	return 0;
}

/* Returns whether none is left. */
static bool remove_devices(struct ndv_ib_sockets *sockets)
{
	struct ndv_ib_device *dev;
	bool empty;

	mutex_lock(&sockets_lock);
	list_for_each_entry(dev, &sockets->devices, wire.node) {
		if (ib_device_try_get(&dev->ib)) {
			ndv_ib_remove(dev);
			ib_device_put(&dev->ib);
		}
	}
	empty = list_empty(&sockets->devices);
	mutex_unlock(&sockets_lock);
	return empty;
}

/*
 * The sockets do not hold their namespace, and must not outlive it. The netdevs have left by now,
 * which has begun the removal of their devices, unless one was still registering.
 */
static void __net_exit leave_namespace(struct net *net)
{
	while (!remove_devices(net_generic(net, pernet_id)))
		msleep(20);
}

struct pernet_operations ndv_ib_pernet_ops = {
	.init = enter_namespace,
	.exit = leave_namespace,
	.id = &pernet_id,
	.size = sizeof(struct ndv_ib_sockets),
};

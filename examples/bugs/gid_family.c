// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* One end takes an IPv4 GID to reach the peer's IPv6 GID. */
#include <netinet/in.h>

#include "pair.h"

static uint8_t index_of_ipv4_gid(void)
{
	union ibv_gid gid;

	for (int index = 0; ibv_query_gid(context, 1, index, &gid) == 0; index++)
		if (IN6_IS_ADDR_V4MAPPED((struct in6_addr *)&gid))
			return (uint8_t)index;
	fail("a port with an IPv4 address");
}

int main(int argc, char **argv)
{
	const bool is_client = start(argc, argv);

	open_end();
	if (is_client && !fixed)
		settings.ah_attr.grh.sgid_index = index_of_ipv4_gid();
	connect_end();
	if (is_client) {
		MUST(post(IBV_WR_RDMA_WRITE, buffer, 64, 0, IBV_SEND_SIGNALED) == 0);
		complete();
	}
	return finish();
}

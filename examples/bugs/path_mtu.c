// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The two ends have different path MTUs, which only a longer message would show. */
#include "pair.h"

int main(int argc, char **argv)
{
	const bool is_client = start(argc, argv);

	open_end();
	settings.path_mtu = is_client || fixed ? IBV_MTU_1024 : IBV_MTU_512;
	connect_end();
	if (is_client) {
		MUST(post(IBV_WR_RDMA_WRITE, buffer, 64, 0, IBV_SEND_SIGNALED) == 0);
		complete();
	}
	return finish();
}

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The client has more reads in flight than the server has agreed to. */
#include "pair.h"

int main(int argc, char **argv)
{
	const bool is_client = start(argc, argv);

	open_end();
	settings.max_dest_rd_atomic = 2;
	settings.max_rd_atomic = fixed ? 2 : 8;
	connect_end();
	if (is_client) {
		for (int round = 0; round < 4; round++) {
			for (int i = 0; i < 8; i++)
				MUST(post(IBV_WR_RDMA_READ, buffer, 64, 0, IBV_SEND_SIGNALED) == 0);
			for (int i = 0; i < 8; i++)
				complete();
		}
	}
	return finish();
}

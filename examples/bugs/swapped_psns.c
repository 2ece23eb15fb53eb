// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The server expects its own first PSN, and not the client's. */
#include "pair.h"

int main(int argc, char **argv)
{
	const bool is_client = start(argc, argv);

	open_end();
	settings.sq_psn = is_client ? 100 : 200;
	settings.rq_psn = is_client || !fixed ? 200 : 100;
	connect_end();
	if (is_client) {
		MUST(post(IBV_WR_RDMA_WRITE, buffer, 64, 0, IBV_SEND_SIGNALED) == 0);
		complete();
	}
	return finish();
}

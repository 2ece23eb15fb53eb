// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The server connects to its own QP number, and not to the client's. */
#include "pair.h"

int main(int argc, char **argv)
{
	const bool is_client = start(argc, argv);

	open_end();
	if (!is_client && !fixed)
		peer.qpn = qp->qp_num;
	settings.retry_cnt = 2;
	connect_end();
	if (is_client) {
		MUST(post(IBV_WR_RDMA_WRITE, buffer, 64, 0, IBV_SEND_SIGNALED) == 0);
		complete();
	}
	return finish();
}

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A CQ is destroyed while one of its events is not acknowledged, which waits for ever. */
#include <unistd.h>

#include "pair.h"

int main(int argc, char **argv)
{
	if (start_connected(argc, argv)) {
		struct ibv_cq *notified;
		void *unused;

		MUST(ibv_req_notify_cq(cq, 0) == 0);
		MUST(post(IBV_WR_RDMA_WRITE, buffer, 8, 0, IBV_SEND_SIGNALED) == 0);
		MUST(ibv_get_cq_event(channel, &notified, &unused) == 0);
		if (fixed)
			ibv_ack_cq_events(notified, 1);
		complete();
		alarm(2);
		MUST(ibv_destroy_qp(qp) == 0 && ibv_destroy_cq(cq) == 0);
	}
	return finish();
}

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What an RDMA read fetches is passed on by a write without a fence. */
#include "pair.h"

int main(int argc, char **argv)
{
	if (start_connected(argc, argv)) {
		const int fence = fixed ? IBV_SEND_FENCE : 0;

		for (int round = 0; round < 4; round++) {
			MUST(post(IBV_WR_RDMA_READ, buffer, 64, 0, 0) == 0);
			MUST(post(IBV_WR_RDMA_WRITE, buffer, 64, 64, IBV_SEND_SIGNALED | fence) ==
			     0);
			complete();
		}
	}
	return finish();
}

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A region is deregistered while a write from it is outstanding. */
#include "pair.h"

int main(int argc, char **argv)
{
	if (start_connected(argc, argv)) {
		for (int round = 0; round < 4; round++) {
			mr = ibv_reg_mr(pd, buffer, 64, 0);
			MUST(mr && post(IBV_WR_RDMA_WRITE, buffer, 64, 0, IBV_SEND_SIGNALED) == 0);
			if (fixed)
				complete();
			MUST(ibv_dereg_mr(mr) == 0);
			if (!fixed)
				complete();
		}
	}
	return finish();
}

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* An RDMA read is to fetch the old value, but the write behind it has no fence. */
#include "pair.h"

int main(int argc, char **argv)
{
	if (start_connected(argc, argv)) {
		const int fence = fixed ? IBV_SEND_FENCE : 0;
		char *old_value = buffer;
		char *new_value = buffer + 1;

		for (int round = 0; round < 8; round++) {
			*new_value = (char)(round + 1);
			MUST(post(IBV_WR_RDMA_READ, old_value, 1, 0, 0) == 0);
			MUST(post(IBV_WR_RDMA_WRITE, new_value, 1, 0, IBV_SEND_SIGNALED | fence) ==
			     0);
			complete();
			MUST(*old_value == round);
		}
	}
	return finish();
}

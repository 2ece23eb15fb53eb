// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A registered buffer is freed while a receive is posted to it. */
#include "pair.h"

int main(int argc, char **argv)
{
	if (start_connected(argc, argv)) {
		meet();
		MUST(post(IBV_WR_SEND, buffer, 256, 0, IBV_SEND_SIGNALED) == 0);
		complete();
	} else {
		char *block = malloc(256);

		mr = ibv_reg_mr(pd, block, 256, IBV_ACCESS_LOCAL_WRITE);
		MUST(mr);
		post_receive(block, 256);
		if (!fixed) {
			free(block);
			block = NULL;
		}
		meet();
		complete();
		free(block);
	}
	return finish();
}

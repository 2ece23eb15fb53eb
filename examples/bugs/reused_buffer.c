// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A send buffer is filled again before its send has completed. */
#include "pair.h"

int main(int argc, char **argv)
{
	const bool is_client = start_connected(argc, argv);

	for (int round = 0; round < 8; round++) {
		if (is_client) {
			MUST(post(IBV_WR_SEND, buffer, 1024, 0, IBV_SEND_SIGNALED) == 0);
			if (!fixed)
				memset(buffer, round + 1, 1024);
			complete();
			memset(buffer, round + 1, 1024);
		} else {
			post_receive(buffer, 1024);
			complete();
		}
	}
	return finish();
}

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A receive buffer is used on the sender's word, without polling its completion. */
#include "pair.h"

int main(int argc, char **argv)
{
	const bool is_client = start_connected(argc, argv);

	for (int round = 1; round <= 8; round++) {
		if (is_client) {
			buffer[0] = (char)round;
			meet();
			MUST(post(IBV_WR_SEND, buffer, 1, 0, IBV_SEND_SIGNALED) == 0);
			complete();
			meet();
		} else {
			post_receive(buffer, 1);
			meet();
			meet();
			if (fixed)
				complete();
			MUST(buffer[0] == round);
		}
	}
	return finish();
}

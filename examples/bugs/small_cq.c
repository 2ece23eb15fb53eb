// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The CQ has fewer entries than its queues can complete at once. */
#include "pair.h"

int main(int argc, char **argv)
{
	const bool is_client = start(argc, argv);

	cq_entries = fixed ? 8 : 4;
	open_end();
	connect_end();
	for (int i = 0; i < 8 && !is_client; i++)
		post_receive(buffer, 8);
	meet();
	for (int i = 0; i < 5 && is_client; i++) {
		MUST(post(IBV_WR_SEND, buffer, 8, 0, IBV_SEND_SIGNALED) == 0);
		complete();
	}
	return finish();
}

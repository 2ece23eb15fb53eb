// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The completion of a send is expected to come before that of the reply. */
#include "pair.h"

int main(int argc, char **argv)
{
	const bool is_client = start_connected(argc, argv);

	for (int round = 0; round < 64; round++) {
		post_receive(buffer, 8);
		meet();
		if (!is_client)
			complete();
		MUST(post(IBV_WR_SEND, buffer + 8, 8, 0, IBV_SEND_SIGNALED) == 0);
		if (is_client) {
			const enum ibv_wc_opcode first = complete().opcode;

			MUST(fixed || first == IBV_WC_SEND);
		}
		complete();
	}
	return finish();
}

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The result of an RDMA read is used before the read has completed. */
#include "pair.h"

int main(int argc, char **argv)
{
	const bool is_client = start_connected(argc, argv);

	buffer[0] = is_client ? 0 : 42;
	meet();
	if (is_client) {
		MUST(post(IBV_WR_RDMA_READ, buffer, 1, 0, IBV_SEND_SIGNALED) == 0);
		if (fixed)
			complete();
		MUST(buffer[0] == 42);
	}
	return finish();
}

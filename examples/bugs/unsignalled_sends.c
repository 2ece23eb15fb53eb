// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* No request is signalled, so the send queue fills up for good. */
#include "pair.h"

int main(int argc, char **argv)
{
	if (start_connected(argc, argv)) {
		for (int count = 1; count <= 64; count++) {
			const int flags = fixed && count % 8 == 0 ? IBV_SEND_SIGNALED : 0;

			MUST(post(IBV_WR_RDMA_WRITE, buffer, 8, 0, flags) == 0);
			if (flags)
				complete();
		}
	}
	return finish();
}

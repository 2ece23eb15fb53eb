// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The last byte of a write is taken as a flag, in a region with relaxed ordering. */
#include <sched.h>

#include "pair.h"

int main(int argc, char **argv)
{
	const bool is_client = start(argc, argv);

	region_access |= fixed ? 0 : IBV_ACCESS_RELAXED_ORDERING;
	open_end();
	connect_end();
	for (int round = 1; round <= 32; round++) {
		if (is_client) {
			memset(buffer, round, 256);
			MUST(post(IBV_WR_RDMA_WRITE, buffer, 256, 0, IBV_SEND_SIGNALED) == 0);
			complete();
		} else {
			while (__atomic_load_n(&buffer[255], __ATOMIC_ACQUIRE) != round)
				sched_yield();
			MUST(buffer[0] == round);
		}
		meet();
	}
	return finish();
}

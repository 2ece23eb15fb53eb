// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* New pages are mapped over a region, and the peer goes on using its old key. */
#include <sys/mman.h>

#include "pair.h"

int main(int argc, char **argv)
{
	if (start_connected(argc, argv)) {
		meet();
		MUST(post(IBV_WR_RDMA_WRITE, buffer, 8, 0, IBV_SEND_SIGNALED) == 0);
		complete();
	} else {
		/* Both are meant to clear the buffer. */
		if (fixed)
			memset(buffer, 0, BUFFER_SIZE);
		else
			MUST(mmap(buffer, BUFFER_SIZE, PROT_READ | PROT_WRITE,
				  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == buffer);
		meet();
	}
	return finish();
}

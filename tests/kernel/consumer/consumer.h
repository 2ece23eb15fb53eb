/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef NDV_CONSUMER_H
#define NDV_CONSUMER_H

#include <linux/delay.h>
#include <rdma/ib_cache.h>
#include <rdma/ib_verbs.h>

#define DEPTH 4
#define IMMEDIATE cpu_to_be32(0xabcd)
#define IPV4_GID_INDEX 1
#define PATIENCE (30 * HZ)

#define REQUIRE(condition)                                                                  \
	do {                                                                                \
		if (!(condition)) {                                                         \
			pr_err("%s, line %d failed: %s\n", __func__, __LINE__, #condition); \
			return false;                                                       \
		}                                                                           \
	} while (0)

static inline bool next_completion(struct ib_cq *cq, struct ib_wc *wc)
{
	unsigned long deadline = jiffies + PATIENCE;

	while (!ib_poll_cq(cq, 1, wc)) {
		REQUIRE(time_before(jiffies, deadline));
		msleep(1);
	}
	return true;
}

/* Each returns whether all of its cases have passed. */
bool run_datagram_cases(struct ib_device *device);
bool run_connected_cases(struct ib_device *device);

#endif

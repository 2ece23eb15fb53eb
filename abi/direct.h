/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The calls into a device that lives in the caller's process. Their address and their first
 * argument come with the context; they never cross into the kernel.
 */
#ifndef NDV_ABI_DIRECT_H
#define NDV_ABI_DIRECT_H

#include <linux/types.h>

/* What a device that looks for a program's bugs has to be told. Each call takes @self. */
struct ndv_strict_calls {
	__u64 self;
	/*
	 * Send entries from the count @first to before @end are written, and about to be published.
	 * That of the count n has the id @ids[n & @mask].
	 */
	void (*posting_sends)(__u64 self, __u32 qpn, __u32 first, __u32 end, const __u64 *ids,
			      __u32 mask);
	/*
	 * @queue is the user handle of a QP or an SRQ, and @index what the completion will have.
	 * @follows is not 0 if the same call has posted the one before.
	 */
	void (*posting_receive)(__u64 self, __u64 queue, __u16 index, __u64 id, int follows);
	/*
	 * A post is refused, since the queue holds @depth requests. Those from @first to before
	 * @end are of the same call or batch, and posting_sends() has not had them.
	 */
	void (*send_queue_is_full)(__u64 self, __u32 qpn, __u32 depth, __u32 first, __u32 end);
	/* The program is about to see a completion. */
	void (*polled)(__u64 self);
	/* Destroying a CQ has long been waiting for acknowledgements. */
	void (*events_are_unacknowledged)(__u64 self, __u32 count);
	__u8 poison; /* for each byte that a failed completion leaves undefined */
};

/* How a run differs from the ordinary. */
struct ndv_trial {
	/* Counts a call of the data path. Returns the errno value that it is to fail with, or 0. */
	int (*planned_error)(const char *verb);
	const struct ndv_strict_calls *strict; /* optional */
	int lacks_atomics;
};

struct ndv_direct_calls {
	/*
	 * In place of mmap() for one page of the device, since a program can have an mmap() of its
	 * own that goes straight to the kernel. Returns 0 or a negative errno value.
	 */
	int (*map_page)(int fd, __u64 offset, void **page);
	/* What a QP's doorbell is rung with. It stays harmless for as long as the context lives. */
	__u64 (*find_queue)(__u64 context, __u32 qpn);
	/* In place of NDV_METHOD_DOORBELL_RING. */
	void (*doorbell)(__u64 queue);
	/* A CQ is likely to be empty: do the work that waits. Returns 0 if there was none. */
	__u32 (*progress)(__u64 context);
	/* Polls have found nothing for a while, and the caller is about to yield its processor. */
	void (*waiting)(__u64 context);
	/* A CQ was armed, so the caller is about to stop polling. */
	void (*armed)(__u64 context);
	/* NULL for an ordinary run. It lasts as long as the context. */
	const struct ndv_trial *(*trial)(__u64 context);
};

#endif

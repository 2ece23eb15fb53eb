/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * An inspector looks for a program's bugs. It sees each request, and may put off what the
 * specification lets an adapter put off. The transport's rules stay the engine's.
 *
 * Its calls come with the lock of QP @qpn held, and take no lock of the engine. Once it no longer
 * wants to hold something back, it calls ndv_qp_work(). A request is known by its running count.
 */
#ifndef NDV_ENGINE_INSPECTOR_H
#define NDV_ENGINE_INSPECTOR_H

#include "engine/link.h"

#ifdef __cplusplus
extern "C" {
#endif

struct ndv_inspector;

struct ndv_request_view {
	u32 count;
	u8 op; /* enum ndv_frame_op, unless it is local */
	bool is_local;
	bool signalled;
	bool fenced;
	u32 length;
	u64 remote_address;
	struct ndv_payload memory; /* empty if it is inline or on demand, or its keys forbid it */
};

/* Of a request that has succeeded. */
struct ndv_send_completion {
	u32 count;
	u32 length;
	u8 opcode;
	bool signalled;
};

/* On whose behalf memory is accessed. */
struct ndv_accessor {
	enum {
		NDV_BY_REQUEST,	      /* @id is its count */
		NDV_BY_LOOPBACK_READ, /* the request that started last; its QP is not locked */
		NDV_BY_RECEIVE,	      /* @id is its index */
		NDV_BY_PEER,	      /* @id is its key */
	} kind;
	u32 id;
	u32 qpn;
};

enum ndv_disagreement {
	NDV_ON_PATH_MTU,
	NDV_ON_SEND_PSN,
	NDV_ON_RECEIVE_PSN,
	NDV_ON_QP_NUMBER,
};

struct ndv_inspector_ops {
	/* The requester. */

	/* From ndv_show_requests(). */
	void (*posted)(struct ndv_inspector *self, u32 qpn, const struct ndv_request_view *request,
		       void *argument);
	/* Nothing else holds the request back. It starts if this returns true. */
	bool (*starts)(struct ndv_inspector *self, u32 qpn, u32 count);
	/* The last of its data is about to be read, perhaps for a retry. */
	void (*sending)(struct ndv_inspector *self, u32 qpn,
			const struct ndv_request_view *request);
	/* The completion of a signalled request is written once release() has given it back. */
	void (*succeeded)(struct ndv_inspector *self, u32 qpn,
			  const struct ndv_send_completion *completion);
	/* The oldest that is due, or with @all any. False if there is none. */
	bool (*release)(struct ndv_inspector *self, u32 qpn, bool all,
			struct ndv_send_completion *completion);
	void (*failed)(struct ndv_inspector *self, u32 qpn, u32 count);
	/* The first request of a connection has used up its retries. */
	void (*unanswered)(struct ndv_inspector *self, u32 qpn);

	/* The responder. */

	/* A read or atomic has come while @pending lack their responses. False if it is invalid. */
	bool (*takes_fetch)(struct ndv_inspector *self, u32 qpn, u32 pending, bool by_loopback);
	/* Whether the oldest of those responses may leave. */
	bool (*may_respond)(struct ndv_inspector *self, u32 qpn);
	/* The completion of a receive is about to be written. */
	void (*received)(struct ndv_inspector *self, u32 qpn, u16 index);

	/* Memory, which the keys allow. The inspector makes each change to it but an atomic one. */

	/* Returns as ndv_payload_copy() does. */
	bool (*place)(struct ndv_inspector *self, struct ndv_accessor by,
		      const struct ndv_payload *to, struct ndv_source from);
	/* An atomic is about to change that word. */
	void (*updating)(struct ndv_inspector *self, struct ndv_accessor by,
			 const struct ndv_span *word);
	/* The data of a peer's read is about to be taken from there. Empty for a flush. */
	void (*exposing)(struct ndv_inspector *self, struct ndv_accessor by,
			 const struct ndv_span *span);

	/* What has gone wrong. */

	/* The QP fails, since @key is unknown or pages of its region are revoked. */
	void (*lacks_memory)(struct ndv_inspector *self, struct ndv_accessor by, u32 key);
	void (*disagrees)(struct ndv_inspector *self, u32 qpn, enum ndv_disagreement subject,
			  u32 own, u32 peers);
	void (*overrun)(struct ndv_inspector *self, u32 qpn, bool of_send_cq, u32 entries);
};

struct ndv_inspector {
	const struct ndv_inspector_ops *ops;
};

/* Before the first context. The host must also keep a tap on the device, which bars shortcuts. */
void ndv_device_set_inspector(struct ndv_device *device, struct ndv_inspector *inspector);

/* Shows posted() the send entries from @first to before @end. No lock may be held. */
void ndv_show_requests(struct ndv_device *device, u32 qpn, u32 first, u32 end, void *argument);

#ifdef __cplusplus
}
#endif

#endif

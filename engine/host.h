/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * All that the engine asks of its host.
 *
 * Primitives come from the host's own "ndv_host.h", so that they can be inline:
 *
 *   u8 to u64, s32, bool, size_t, uintptr_t, errno values, offsetof, va_list, vsnprintf, memcpy
 *     and their kin
 *   ndv_likely, ndv_unlikely, ndv_always_inline, ndv_to_be16/32/64, ndv_from_be16/32/64,
 *     ndv_to_le64, ndv_from_le64
 *   ndv_hot    a function that has all its callees inlined, but for those that are ndv_hot,
 *     ndv_apart (not on the way of a small message) or ndv_cold (rare)
 *   ndv_load, ndv_store, ndv_load_acquire, ndv_store_release     on plain words of 1 to 8 bytes
 *   ndv_exchange, ndv_compare_exchange, ndv_fetch_add64   likewise; fully ordered; the old value
 *   ndv_compiler_barrier, ndv_full_barrier
 *   ndv_atomic_t: _read (acquire), _add (fully ordered; returns the new value), _compare_exchange
 *   ndv_lock_t       the data path's lock; keeps out softirqs; ndv_must_hold and ndv_releases
 *                    annotate it
 *   ndv_leaf_lock_t  held briefly and innermost; may be taken with interrupts off
 *   ndv_mutex_t      may sleep
 *   ndv_waitqueue_t: ndv_wait_until, which may sleep, and ndv_wake_all, which never does
 *   ndv_allow_preemption    called between frames, with no lock held; ndv_yield, in a rare wait
 *   ndv_copy_from_link      as memcpy, for bytes that another processor may just have written
 *   ndv_alloc (zeroed), ndv_free (from any context), ndv_random
 *   ndv_crc32, as in zlib; ndv_crc32_is_slow says that it does without the processor's help
 *   struct ndv_memory, a region's pages: ndv_memory_map gives the address of one byte,
 *     ndv_memory_run how many follow it without a break; ndv_memory_unmap undoes maps last first;
 *     ndv_memory_is_flat says that all of it lies in one run, is there, and needs no unmap;
 *     ndv_memory_is_revoked says whether any of a range has been taken away, for reading or writing
 *   For memory of which ndv_memory_is_on_demand, in place of ndv_memory_map and _unmap:
 *     ndv_memory_hold gives the address of a run, or NULL if it is missing, and keeps it until the
 *     next call with that struct ndv_hold, which starts zeroed, or ndv_memory_let_go.
 *     Held memory is touched only by ndv_try_copy, which stores the last eight bytes last, or
 *     by a function that ndv_try_access calls. Both return false if a page turns out to be missing.
 *
 * Services come through struct ndv_host_ops. An "owner" is the pointer that the host gave when it
 * created the object. Errors are negative errno values.
 */
#ifndef NDV_ENGINE_HOST_H
#define NDV_ENGINE_HOST_H

#include "abi/mapping.h"
#include "abi/tally.h"
#include "ndv_host.h"

/* With the values of the verbs ABI. */
enum ndv_event {
	NDV_EVENT_CQ_ERR = 0,
	NDV_EVENT_QP_FATAL = 1,
	NDV_EVENT_QP_REQ_ERR = 2,
	NDV_EVENT_QP_ACCESS_ERR = 3,
	NDV_EVENT_COMM_EST = 4,
	NDV_EVENT_SQ_DRAINED = 5,
	NDV_EVENT_SRQ_ERR = 14,
	NDV_EVENT_SRQ_LIMIT_REACHED = 15,
	NDV_EVENT_QP_LAST_WQE_REACHED = 16,
};

#define NDV_GID_SIZE 16

/* How a QP or an address handle reaches its peer. */
struct ndv_path {
	u8 dgid[NDV_GID_SIZE];
	u8 sgid[NDV_GID_SIZE]; /* the host looks it up by sgid_index */
	u32 flow_label;
	u16 dlid;
	u16 slid;     /* 0 on Ethernet; otherwise the host looks it up */
	u8 lacks_grh; /* InfiniBand only: the path is by LID, and the host fills in the GIDs */
	u8 reserved;
	u8 sgid_index;
	u8 hop_limit;
	u8 traffic_class;
	u8 sl;
	u8 src_path_bits;
	u8 static_rate;
};

/* Memory of the provider, or an I/O page, at an address that the engine can use. */
struct ndv_pin {
	void *address;
	void *cookie; /* the host's */
};

/* QP numbers are claimed in aligned blocks of this many. */
#define NDV_QPN_BLOCK 1024U

/* What a region allows. */
struct ndv_region_view {
	u32 key;
	u32 pd;
	u32 access;
	u64 iova;
	u64 length;
	const struct ndv_memory *memory;
};

struct ndv_link;

/* What an RC QP allows its peer. */
struct ndv_qp_view {
	u32 qpn;
	u32 peer_qpn;
	u32 pd;
	u32 access; /* none in a state in which it takes no request */
	u32 mtu_shift;
	const struct ndv_link *link;
};

/* What keeps a responder from simply taking the next request. */
enum ndv_sequence_flag {
	NDV_SEQUENCE_FRESH = 1 << 0, /* the first request will raise an event */
	NDV_SEQUENCE_IN_MESSAGE = 1 << 1,
	NDV_SEQUENCE_NAK_SENT =
		1 << 2, /* what lies beyond the expected PSN is dropped in silence */
};

struct ndv_sequence {
	u32 psn; /* the one expected, in 24 bits */
	u16 flags;
	u16 resets;
};

/* How far a responder has come. Any value is safe. */
struct ndv_responder_record {
	struct ndv_sequence sequence;
	u64 requests; /* that the peer has carried out in the responder's place */
	u64 bytes;
};

/*
 * For a host that shows others what this device allows. Keys differ in ndv_key_slot(). Windows are
 * never exported.
 */
struct ndv_export_ops {
	void (*export_region)(void *host, const struct ndv_region_view *view);
	/* Returns once nothing that the region allowed can still change memory. May sleep. */
	void (*revoke_region)(void *host, u32 key);
	/* Where an RC QP is to keep its record. With NULL, the QP is never exported. */
	struct ndv_responder_record *(*record_for)(void *host, u32 qpn);
	/* In place of the QP's earlier view. Its lock is held. */
	void (*export_qp)(void *host, const struct ndv_qp_view *view);
	/* Returns once nothing that an earlier view allowed can still change memory. May sleep. */
	void (*await_qp)(void *host, u32 qpn);
};

/*
 * For a host that keeps counts where others can read them. They may start at any value, and the
 * engine only ever adds to them. These may sleep.
 */
struct ndv_count_ops {
	/* Its tally gets the responder's share of each request that a link carries out itself. */
	struct ndv_counts *(*device_counts)(void *host);
	/* For one QP at a time. */
	int (*take_tally)(void *host, struct ndv_tally **tally);
	void (*return_tally)(void *host, struct ndv_tally *tally);
};

/* What a QP wants of on-demand pages. It waits for at most one of each at a time. */
enum ndv_page_need {
	NDV_NEED_SOURCE, /* of its own request */
	NDV_NEED_SINK,	 /* of its own read or atomic */
	NDV_NEED_PEER_READ,
	NDV_NEED_PEER_WRITE, /* a receive too */
	NDV_NEED_WRITE_BACK, /* to their file; for any memory that allows a persistent flush */
	NDV_PAGE_NEEDS,
};

static inline bool ndv_need_writes(enum ndv_page_need need)
{
	return need == NDV_NEED_SINK || need == NDV_NEED_PEER_WRITE;
}

struct ndv_page_request {
	const struct ndv_memory *memory;
	u64 offset;
	u64 length;
	u32 ahead; /* bytes behind those, of the same buffer, that are likely to be next */
	enum ndv_page_need need;
	bool is_hint; /* they are wanted next, and the answer is not looked at */
	u64 waited;   /* from the host: for how many nanoseconds it has been at work on them */
};

enum ndv_paging {
	NDV_PAGES_SERVED,
	NDV_PAGES_NOT_YET, /* the engine asks again */
	NDV_PAGES_FAILED,
};

#define NDV_KEY_SLOTS (1U << 17)

static inline u32 ndv_key_slot(u32 key)
{
	return (key >> 8) & (NDV_KEY_SLOTS - 1);
}

struct ndv_host_ops {
	/* These may sleep. @address is page-aligned. An I/O page comes zeroed. */
	int (*pin)(void *context_owner, u64 address, u32 length, struct ndv_pin *pin);
	void (*unpin)(void *context_owner, struct ndv_pin *pin);
	int (*create_io_page)(void *context_owner, u64 mmap_offset, struct ndv_pin *page);
	void (*destroy_io_page)(void *context_owner, struct ndv_pin *page);
	/* A block that is this device's until it goes: never the first or the last. May sleep. */
	int (*claim_qpns)(void *host, u32 *first);
	/* Optional: the device gains its first member of a group, or loses its last. May sleep. */
	int (*join_group)(void *host, const u8 *mgid);
	void (*leave_group)(void *host, const u8 *mgid);

	/* The rest come with engine locks held: they neither wait, allocate nor call the engine. */

	/* CLOCK_MONOTONIC, in nanoseconds. */
	u64 (*now)(void *host);
	/* Have a worker call ndv_qp_work() soon. May be called with interrupts off. */
	void (*schedule)(void *host, void *qp_owner, u32 qpn);
	/* The same at @deadline, in place of the QP's earlier timer. A spurious call is fine. */
	void (*set_timer)(void *host, void *qp_owner, u32 qpn, u64 deadline);
	/*
	 * The link to QP @qpn at the end of @path: ndv_loopback_link() for this device, NULL for
	 * none. For a multicast path, the link to the other devices' members, if any. A link lives
	 * as long as the device.
	 */
	struct ndv_link *(*route)(void *host, const struct ndv_path *path, u32 qpn);
	/* Optional, for ndv_queue_doorbell(). Waits for links that are being made, with no lock. */
	void (*await_links)(void *host);
	/* Optional. False while the host may yet take a region back, which a window would bar. */
	bool (*is_registered)(void *mr_owner);
	/* For a host with fast regions: those pages that the next registration is to reach. Returns
	 * their bytes. */
	u64 (*load_pages)(void *mr_owner, struct ndv_memory *memory);
	/* For a host with on-demand regions or persistent flushes. The region is held meanwhile. */
	enum ndv_paging (*serve_pages)(void *host, void *qp_owner,
				       struct ndv_page_request *request);
	/* Optional: the QP has failed or been reset, and what it has asked for no longer holds. */
	void (*forget_pages)(void *qp_owner);
	/* @owner is that of the CQ, QP or SRQ that the event belongs to. */
	void (*event)(void *owner, enum ndv_event event);
	void (*completion_event)(void *cq_owner);
	/* Why something was refused or dropped. @qpn is 0 where no QP is concerned. */
	void (*debug)(void *host, u32 qpn, const char *reason);

	const struct ndv_export_ops *exports; /* optional */
	const struct ndv_count_ops *counts;   /* optional */
};

#endif

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The device, as its hosts drive it.
 *
 * Every argument is checked here, so a host passes on what its caller gave. Errors are negative
 * errno values, and a call that fails changes nothing. Calls may sleep unless they say otherwise.
 * The host sees to it that no object is destroyed during another call that names it, and that the
 * objects in one call belong to one context. Enumerations have the values of the verbs ABI.
 */
#ifndef NDV_ENGINE_ENGINE_H
#define NDV_ENGINE_ENGINE_H

#include "abi/commands.h"
#include "abi/geometry.h"
#include "engine/host.h"

#ifdef __cplusplus
extern "C" {
#endif

struct ndv_device;
struct ndv_context;
struct ndv_pd;
struct ndv_mr;
struct ndv_fast_mr;
struct ndv_mw;
struct ndv_ah;
struct ndv_cq;
struct ndv_srq;
struct ndv_qp;

/* Device */

/* "NDV" in a locally administered identifier, which belongs to no vendor. */
#define NDV_VENDOR_ID 0x4e4456U
#define NDV_VENDOR_PART_ID 1U
#define NDV_CLOCK_KHZ 1000000U
#define NDV_DEFAULT_PKEY 0xffffU /* the only one */

enum ndv_device_cap {
	NDV_CAP_BAD_QKEY_COUNTER = 1 << 2,
	NDV_CAP_CURRENT_QP_STATE = 1 << 7,
	NDV_CAP_SYS_IMAGE_GUID = 1 << 11,
	NDV_CAP_RNR_NAK = 1 << 12,
	NDV_CAP_SRQ_RESIZE = 1 << 13,
	NDV_CAP_WINDOW = 1 << 17,
	NDV_CAP_MEM_MGT_EXTENSIONS = 1 << 21,
	NDV_CAP_WINDOW_TYPE_2B = 1 << 24,
	NDV_DEVICE_CAPS = NDV_CAP_BAD_QKEY_COUNTER | NDV_CAP_CURRENT_QP_STATE |
			  NDV_CAP_SYS_IMAGE_GUID | NDV_CAP_RNR_NAK | NDV_CAP_SRQ_RESIZE |
			  NDV_CAP_WINDOW | NDV_CAP_MEM_MGT_EXTENSIONS | NDV_CAP_WINDOW_TYPE_2B,
};

/* In the extended capabilities. */
#define NDV_CAPS_FLUSH (3ULL << 38) /* both placement types */
#define NDV_CAP_ATOMIC_WRITE (1ULL << 40)

enum ndv_odp_cap {
	NDV_ODP_GENERAL_CAPS = 0x03, /* explicit and implicit regions */
	NDV_ODP_UD_CAPS = 0x23,	     /* send, receive, and receive on an SRQ */
	NDV_ODP_FLUSH = 0x40,
	NDV_ODP_RC_CAPS = 0xff, /* every operation */
};

struct ndv_device_config {
	const struct ndv_host_ops *ops;
	void *host;
	u32 page_size;
	u32 budget; /* bytes that one doorbell, or one turn of a worker, may move */
	u8 ports;
};

int ndv_device_create(const struct ndv_device_config *config, struct ndv_device **device);
/* While a device is leaving, its objects go in any order, and what fails counts as flushed. */
void ndv_device_set_leaving(struct ndv_device *device, bool leaving);
bool ndv_device_is_leaving(const struct ndv_device *device);
/* Only once its contexts are gone, and no link or worker can call in. */
void ndv_device_destroy(struct ndv_device *device);
/* The port's active MTU, which bounds a datagram. It starts at 4096. From any context. */
void ndv_device_set_mtu(struct ndv_device *device, u32 bytes);
/* One of the first NDV_EVENT_COUNTS. From any context. */
u64 ndv_device_counter(const struct ndv_device *device, enum ndv_counter counter);
/* All that the device has counted since it was created. */
void ndv_device_counts(struct ndv_device *device, struct ndv_counts *counts);

/* Context */

/*
 * A privileged context holds the host's own queues. It alone may have QP1 and the DMA key, and
 * it has an allowance of its own, so that users can reach the advertised limits. The host is its
 * provider, and describes its rings in mappings like any other. Its doorbell never sleeps.
 */
int ndv_context_create(struct ndv_device *device, void *owner, bool privileged,
		       const struct ndv_context_request *request,
		       struct ndv_context_response *response, struct ndv_context **context);
/* Only once its objects are gone. */
void ndv_context_destroy(struct ndv_context *context);
/* Likewise. Tells the provider that the device is gone, for a host that cannot unmap its page. */
void ndv_context_revoke(struct ndv_context *context);

/* Data path */

/* Works on the QP for one budget. EINVAL if it is not this context's. */
int ndv_doorbell(struct ndv_context *context, u32 qpn);
/*
 * The same in two steps, for a caller in the device's own trust domain. A queue lasts as long as
 * the device, and serves whichever QP has its number.
 */
u64 ndv_find_queue(struct ndv_device *device, u32 qpn);
void ndv_queue_doorbell(u64 queue);
/* The doorbell for a caller that cannot wait, even with interrupts off: it uses the worker. */
void ndv_doorbell_deferred(struct ndv_qp *qp);
/* One turn of a worker. A QP that is gone is ignored. */
void ndv_qp_work(struct ndv_device *device, u32 qpn);
/* A worker may bracket its turn with these, to spare the context its doorbell calls meanwhile. */
void ndv_context_wake(struct ndv_context *context);
void ndv_context_sleep(struct ndv_context *context);

/* Protection domains, regions, windows, address handles */

/* Reaches any kernel virtual address, for local access by QPs of a privileged context. */
#define NDV_DMA_KEY 0U

struct ndv_mr_attr {
	struct ndv_pd *pd;
	struct ndv_memory memory; /* what it refers to stays valid until the engine lets go */
	u64 iova;
	u64 length;
	u32 access;
	void *owner;
};

/* An on-demand region of this length, from 0, covers the whole address space. */
#define NDV_IMPLICIT_LENGTH (~0ULL)

int ndv_pd_create(struct ndv_context *context, struct ndv_pd **pd);
int ndv_pd_destroy(struct ndv_pd *pd);

/* The checks of create and change, for a host to make before it pins anything. */
int ndv_mr_check(const struct ndv_mr_attr *attr);
int ndv_mr_create(const struct ndv_mr_attr *attr, struct ndv_mr **mr);
/* Keeps the key. Once this or destroy succeeds, the former memory is no longer touched. */
int ndv_mr_change(struct ndv_mr *mr, const struct ndv_mr_attr *attr);
int ndv_mr_destroy(struct ndv_mr *mr);
u32 ndv_mr_key(const struct ndv_mr *mr);
/*
 * To take pages away from a region and its windows, a host marks them in the engine's copy of the
 * memory, and then waits for the accesses that began before.
 */
struct ndv_memory *ndv_mr_memory(struct ndv_mr *mr);
void ndv_mr_await_accesses(struct ndv_mr *mr);

/* Finds a range of an on-demand region, with the errors of ibv_advise_mr(), and calls @take. */
int ndv_mr_advise(struct ndv_pd *pd, u32 lkey, u64 address, struct ndv_page_request *request,
		  int (*take)(const struct ndv_page_request *request, void *argument),
		  void *argument);

/* The keys that users cannot take. */
#define NDV_MAX_FAST_MR (NDV_KEY_SLOTS - NDV_MAX_MR - NDV_MAX_MW - 2)

/* A region that send entries register and invalidate, for a privileged context. It starts free. */
int ndv_fast_mr_create(struct ndv_pd *pd, void *owner, struct ndv_fast_mr **mr);
void ndv_fast_mr_destroy(struct ndv_fast_mr *mr);
u32 ndv_fast_mr_key(const struct ndv_fast_mr *mr);

int ndv_mw_create(struct ndv_pd *pd, u32 type, struct ndv_mw **mw);
void ndv_mw_destroy(struct ndv_mw *mw);
u32 ndv_mw_key(const struct ndv_mw *mw);

/* Without @may_sleep these work with interrupts off. */
int ndv_ah_create(struct ndv_pd *pd, const struct ndv_path *path, bool may_sleep,
		  struct ndv_ah **ah);
void ndv_ah_destroy(struct ndv_ah *ah);
u32 ndv_ah_number(const struct ndv_ah *ah);

/* Completion queues. @cqe is what was asked for and becomes what fits. */

struct ndv_cq_attr {
	void *owner;
	u32 cqe;
	bool notifies; /* false where nobody could receive its completion events */
};

int ndv_cq_create(struct ndv_context *context, struct ndv_cq_attr *attr,
		  const struct ndv_cq_request *request, struct ndv_cq_response *response,
		  struct ndv_cq **cq);
int ndv_cq_resize(struct ndv_cq *cq, u32 *cqe, const struct ndv_resize_request *request,
		  struct ndv_resize_response *response);
int ndv_cq_destroy(struct ndv_cq *cq);

/* Shared receive queues. Create and modify leave the actual values in @attr. */

enum ndv_srq_attr_mask {
	NDV_SRQ_MAX_WR = 1 << 0,
	NDV_SRQ_LIMIT = 1 << 1,
};

struct ndv_srq_attr {
	u32 max_wr;
	u32 max_sge;
	u32 limit; /* ignored by create */
};

int ndv_srq_create(struct ndv_pd *pd, void *owner, struct ndv_srq_attr *attr,
		   const struct ndv_srq_request *request, struct ndv_srq_response *response,
		   struct ndv_srq **srq);
int ndv_srq_modify(struct ndv_srq *srq, struct ndv_srq_attr *attr, u32 mask,
		   const struct ndv_resize_request *request, struct ndv_resize_response *response);
void ndv_srq_query(struct ndv_srq *srq, struct ndv_srq_attr *attr);
int ndv_srq_destroy(struct ndv_srq *srq);

/* Queue pairs */

enum ndv_qp_state {
	NDV_QPS_RESET,
	NDV_QPS_INIT,
	NDV_QPS_RTR,
	NDV_QPS_RTS,
	NDV_QPS_SQD,
	NDV_QPS_SQE,
	NDV_QPS_ERR,
};

enum ndv_qp_attr_mask {
	NDV_QP_STATE = 1 << 0,
	NDV_QP_CUR_STATE = 1 << 1,
	NDV_QP_SQD_NOTIFY = 1 << 2,
	NDV_QP_ACCESS = 1 << 3,
	NDV_QP_PKEY_INDEX = 1 << 4,
	NDV_QP_PORT = 1 << 5,
	NDV_QP_QKEY = 1 << 6,
	NDV_QP_PATH = 1 << 7,
	NDV_QP_PATH_MTU = 1 << 8,
	NDV_QP_TIMEOUT = 1 << 9,
	NDV_QP_RETRY_CNT = 1 << 10,
	NDV_QP_RNR_RETRY = 1 << 11,
	NDV_QP_RQ_PSN = 1 << 12,
	NDV_QP_MAX_RD_ATOMIC = 1 << 13,
	NDV_QP_ALT_PATH = 1 << 14,
	NDV_QP_MIN_RNR_TIMER = 1 << 15,
	NDV_QP_SQ_PSN = 1 << 16,
	NDV_QP_MAX_DEST_RD_ATOMIC = 1 << 17,
	NDV_QP_PATH_MIG_STATE = 1 << 18,
	NDV_QP_CAP = 1 << 19,
	NDV_QP_DEST_QPN = 1 << 20,
};

struct ndv_qp_init {
	void *owner;
	u32 type; /* enum ndv_qp_type; any other is EOPNOTSUPP */
	struct ndv_cq *send_cq;
	struct ndv_cq *recv_cq;
	struct ndv_srq *srq;
	struct ndv_qp_caps caps; /* becomes what fits */
	bool signal_all;
};

struct ndv_qp_attr {
	struct ndv_path path;
	u32 state;
	u32 cur_state;
	u32 access;
	u32 qkey;
	u32 dest_qpn;
	u32 rq_psn;
	u32 sq_psn;
	u32 path_mtu; /* 1 for 256 bytes, up to 5 for 4096 */
	u32 path_mig_state;
	u16 pkey_index;
	u8 port;
	u8 timeout;
	u8 retry_cnt;
	u8 rnr_retry;
	u8 min_rnr_timer;
	u8 max_rd_atomic;
	u8 max_dest_rd_atomic;
	bool sqd_notify;
	bool sq_draining; /* from query only */
};

int ndv_qp_create(struct ndv_pd *pd, struct ndv_qp_init *init, const struct ndv_qp_request *request,
		  struct ndv_qp_response *response, struct ndv_qp **qp);
/* Once a reset or a destroy returns, the QP writes no more completions and touches no memory. */
int ndv_qp_modify(struct ndv_qp *qp, const struct ndv_qp_attr *attr, u32 mask);
void ndv_qp_query(struct ndv_qp *qp, struct ndv_qp_attr *attr, struct ndv_qp_init *init);
/* After this the host hears no more of the QP, and may cancel its timer and its work. */
int ndv_qp_destroy(struct ndv_qp *qp);
u32 ndv_qp_number(const struct ndv_qp *qp);

/* Puts a QP that is in use into the error state, as a fault of an adapter would. */
void ndv_qp_break(struct ndv_qp *qp, const char *reason);

/* All NDV_TRAFFIC_COUNTS of them. */
void ndv_qp_traffic(struct ndv_qp *qp, u64 *counts);
/* In words, such as "remote write of 16 B ends 1 B past region 0x1a2b". Empty if it works. */
void ndv_qp_describe_failure(struct ndv_qp *qp, bool show_key, char *text, size_t size);

/* uverbs attaches a QP to one group once for each LID, so each call needs a detachment. */
int ndv_qp_attach_group(struct ndv_qp *qp, const u8 *mgid);
int ndv_qp_detach_group(struct ndv_qp *qp, const u8 *mgid);

#ifdef __cplusplus
}
#endif

#endif

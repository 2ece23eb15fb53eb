/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The driver's objects. Each joins an object of the RDMA core to one of the engine. */
#ifndef NDV_KERNEL_DRIVER_H
#define NDV_KERNEL_DRIVER_H

#include <linux/hrtimer.h>
#include <linux/seqlock.h>
#include <linux/workqueue.h>
#include <linux/xarray.h>
#include <rdma/ib_verbs.h>

#include "engine/engine.h"
#include "engine/link.h"
#include "kernel/compat/compat.h"

#define NDV_PORT 1
#define NDV_GID_TABLE_SIZE 256 /* a path's source index has eight bits */

struct ndv_ib_port {
	struct net_device *netdev;
	struct mutex state_lock; /* keeps events in the order of the changes */
	bool active;
	enum ib_mtu mtu;

	/* A copy of the core's table that can be read from any context. Empty slots are zero. */
	seqlock_t gid_lock;
	u32 gid_end; /* no slot from here on is in use */
	union ib_gid gids[NDV_GID_TABLE_SIZE];
	int ifindexes[NDV_GID_TABLE_SIZE]; /* of the netdev, or of the VLAN that has the address */
};

/* Port 4791 of one network namespace, which its devices share. */
struct ndv_ib_sockets {
	struct socket *v4;
	struct socket *v6; /* NULL where IPv6 is off */
	/* It only pays for the kernel's own packets, as those two do for the users'. */
	struct socket *account;
	struct list_head devices; /* read under RCU */
};

struct ndv_ib_wire {
	struct ndv_link link;
	struct ndv_ib_sockets *sockets; /* NULL until the device is on their list */
	struct list_head node;
};

/* The folders in sysfs through which programs find a RoCE device's netdev, and the reverse. */
struct ndv_ib_netdev_folder {
	struct mutex lock;
	struct kobject *device;
	struct kobject *net;
	char name[IFNAMSIZ];		   /* of the link in it; empty for none */
	struct kobject *infiniband;	   /* in the folder of the netdev's parent; may be NULL */
	char own_name[IB_DEVICE_NAME_MAX]; /* of the link in that */
};

struct ndv_ib_device {
	struct ib_device ib;
	struct ndv_device *engine;
	struct ndv_context *kernel_context;
	struct xarray kernel_qps; /* by number */
	/* Held from the release of a number until its entry is gone. */
	struct mutex kernel_qps_lock;
	atomic_t qpn_blocks;
	struct list_head node;
	struct work_struct removal;
	struct ndv_ib_port port;
	struct ndv_ib_wire wire;
	struct ndv_ib_netdev_folder folder;
};

/* To the engine this is a context's owner. The kernel's own context has none. */
struct ndv_ib_context {
	struct ib_ucontext ib;
	struct ndv_context *engine;
	struct ndv_pager *pager;
};

struct ndv_ib_pd {
	struct ib_pd ib;
	struct ndv_pd *engine;
	struct ndv_context *context;
	struct ndv_pager *pager; /* that of a process's context */
};

struct ndv_ib_pinned {
	struct ib_umem *umem; /* NULL for an empty range */
	struct ndv_page *pages;
	struct ndv_mirror *mirror; /* in place of those, on demand */
};

struct ndv_ib_mr {
	struct ib_mr ib;
	struct ndv_kverbs_mr *kverbs; /* of a fast region */
	/* The rest is a process's. The DMA region has neither. */
	struct ndv_mr *engine;
	struct ndv_mr_attr attr;
	u64 address;
	struct ndv_ib_pinned pinned;
};

struct ndv_ib_mw {
	struct ib_mw ib;
	struct ndv_mw *engine;
};

struct ndv_ib_ah {
	struct ib_ah ib;
	struct ndv_ah *engine;
};

/* The asynchronous events of a CQ, an SRQ or a QP. */
struct ndv_ib_events {
	struct work_struct work;
	void *owner; /* NULL for a process's object, whose events never wait */
	unsigned long pending;
};

struct ndv_ib_cq {
	struct ib_cq ib;
	struct ndv_ib_events events;
	struct ndv_cq *engine;
	struct ndv_kverbs_cq *kverbs; /* NULL for a process's CQ */
};

struct ndv_ib_srq {
	struct ib_srq ib;
	struct ndv_ib_events events;
	struct ndv_srq *engine;
	struct ndv_kverbs_srq *kverbs; /* NULL for a process's SRQ */
};

struct ndv_ib_qp {
	struct ib_qp ib;
	struct ndv_ib_events events;
	struct ndv_qp *engine;
	/* RDMA netlink goes on querying a QP until its destruction has returned to the core. */
	struct mutex query_lock;
	bool destroyed;
	struct ndv_kverbs_qp *kverbs; /* NULL for a process's QP */
	struct work_struct work;
	struct hrtimer timer;
	struct ndv_page_job *page_jobs[NDV_PAGE_NEEDS];
};

#define to_ndv_device(p) container_of(p, struct ndv_ib_device, ib)
#define to_ndv_context(p) container_of(p, struct ndv_ib_context, ib)
#define to_ndv_pd(p) container_of(p, struct ndv_ib_pd, ib)
#define to_ndv_mr(p) container_of(p, struct ndv_ib_mr, ib)
#define to_ndv_mw(p) container_of(p, struct ndv_ib_mw, ib)
#define to_ndv_ah(p) container_of(p, struct ndv_ib_ah, ib)
#define to_ndv_cq(p) container_of(p, struct ndv_ib_cq, ib)
#define to_ndv_srq(p) container_of(p, struct ndv_ib_srq, ib)
#define to_ndv_qp(p) container_of(p, struct ndv_ib_qp, ib)

/* Holds an enumerator of the engine to the core's, so that it can be passed on unchanged. */
#define NDV_SAME_VALUE(ours, theirs) static_assert((u64)(ours) == (u64)(theirs))

/* Each file has a table of the verbs that it implements. */
extern const struct ib_device_ops ndv_ib_ah_ops;
extern const struct ib_device_ops ndv_ib_context_ops;
extern const struct ib_device_ops ndv_ib_counter_ops;
extern const struct ib_device_ops ndv_ib_cq_ops;
extern const struct ib_device_ops ndv_ib_mr_ops;
extern const struct ib_device_ops ndv_ib_port_ops;
extern const struct ib_device_ops ndv_ib_qp_ops;
extern const struct ib_device_ops ndv_ib_srq_ops;
extern const struct uapi_definition ndv_ib_doorbell_definitions[];

/* main.c */
void ndv_ib_remove(struct ndv_ib_device *dev);

/* counters.c */
void ndv_ib_name_counters(void);

/* device.c */
struct ndv_ib_device *ndv_ib_device_alloc(struct net_device *netdev);
int ndv_ib_device_register(struct ndv_ib_device *dev, const char *name);

/* port.c */
void ndv_ib_port_init(struct ndv_ib_device *dev, struct net_device *netdev);
void ndv_ib_port_follow_netdev(struct ndv_ib_device *dev);
/* On the netdev @ifindex, or with 0 on any. */
bool ndv_ib_port_has_gid(struct ndv_ib_port *port, const u8 *gid, int ifindex);

/* sysfs.c */
extern const struct attribute_group ndv_ib_attribute_group;
int ndv_ib_folder_create(struct ndv_ib_device *dev);
void ndv_ib_folder_follow_netdev(struct ndv_ib_device *dev);
void ndv_ib_folder_follow_name(struct ndv_ib_device *dev);
void ndv_ib_folder_destroy(struct ndv_ib_device *dev);

/* wire_receive.c */
extern struct pernet_operations ndv_ib_pernet_ops;
int ndv_ib_wire_open(struct ndv_ib_device *dev);
bool ndv_ib_netdev_has_moved(const struct ndv_ib_device *dev);
void ndv_ib_wire_close(struct ndv_ib_device *dev);
int ndv_ib_join_group(void *host, const u8 *mgid);
void ndv_ib_leave_group(void *host, const u8 *mgid);

/* wire_send.c */
extern const struct ndv_link ndv_ib_wire_link;
void ndv_ib_wire_exit(void);

/* host.c */
extern const struct ndv_host_ops ndv_ib_host_ops;
extern struct workqueue_struct *ndv_ib_kernel_queue;
int ndv_ib_workers_create(void);
void ndv_ib_workers_destroy(void);
void ndv_ib_worker_init(struct ndv_ib_qp *qp);
void ndv_ib_worker_stop(struct ndv_ib_qp *qp);

/* events.c */
void ndv_ib_events_init(struct ndv_ib_events *events, void *owner, const struct ib_udata *udata);
/* Only once the engine has destroyed the object. */
void ndv_ib_events_stop(struct ndv_ib_events *events);
void ndv_ib_raise_event(void *owner, enum ndv_event type);

/* context.c */
int ndv_ib_kernel_context_create(struct ndv_ib_device *dev);
struct ndv_context *ndv_ib_caller_context(struct ib_device *ibdev, struct ib_udata *udata);
int ndv_ib_create_io_page(void *owner, u64 mmap_offset, struct ndv_pin *pin);
void ndv_ib_destroy_io_page(void *owner, struct ndv_pin *pin);

/* ah.c */
void ndv_ib_path_from_attr(struct ndv_path *path, const struct rdma_ah_attr *attr);
void ndv_ib_path_to_attr(struct rdma_ah_attr *attr, const struct ndv_path *path);

/* mr.c */
bool ndv_ib_mr_is_registered(void *owner);

/* pin.c */
int ndv_ib_pin_range(struct ib_device *ibdev, u64 address, u64 length, int access,
		     struct ndv_ib_pinned *pinned);
void ndv_ib_unpin_range(struct ndv_ib_pinned *pinned);
int ndv_ib_pin_ring(void *owner, u64 address, u32 length, struct ndv_pin *pin);
void ndv_ib_unpin_ring(void *owner, struct ndv_pin *pin);

/* udata.c */
int ndv_ib_read_request(struct ib_udata *udata, void *request, size_t size, size_t response_size);
int ndv_ib_no_request(struct ib_udata *udata);
int ndv_ib_respond(struct ib_udata *udata, const void *response, size_t size);

#endif

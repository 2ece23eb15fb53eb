// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The services that the engine asks of its host: memory, workers, timers and routes. */
#include <linux/slab.h>
#include <linux/vmalloc.h>

#include "kernel/driver.h"
#include "kernel/kverbs.h"
#include "kernel/paging.h"

/* The kernel's own work is kept apart, so that it never waits behind a process's traffic. */
struct workqueue_struct *ndv_ib_kernel_queue;
static struct workqueue_struct *user_queue;

/* A worker never sleeps, so more than one for each CPU would only take time from processes. */
int ndv_ib_workers_create(void)
{
	const unsigned int flags = WQ_UNBOUND | WQ_MEM_RECLAIM;

	ndv_ib_kernel_queue = alloc_workqueue("ndverbs_kernel", flags, 0);
	if (!ndv_ib_kernel_queue)
		return -ENOMEM;
	user_queue = alloc_workqueue("ndverbs", flags | WQ_SYSFS,
				     min_t(int, num_online_cpus(), WQ_MAX_ACTIVE));
	if (user_queue)
		return 0;
	destroy_workqueue(ndv_ib_kernel_queue);
	return -ENOMEM;
}

void ndv_ib_workers_destroy(void)
{
	ndv_pagers_exit();
	destroy_workqueue(user_queue);
	destroy_workqueue(ndv_ib_kernel_queue);
}

void *ndv_alloc(size_t size, bool may_sleep)
{
	const gfp_t flags = __GFP_ZERO | __GFP_NOWARN;

	if (!may_sleep)
		return kmalloc(size, GFP_ATOMIC | flags);
	/* kvmalloc() stops at 2 GiB, which the page list of the largest region exceeds. */
	if (size > KMALLOC_MAX_SIZE)
		return __vmalloc(size, GFP_KERNEL_ACCOUNT | flags);
	return kvmalloc(size, GFP_KERNEL_ACCOUNT | flags);
}

static void free_own_memory(struct work_struct *work)
{
	vfree(work);
}

/* vfree() may sleep, so such memory becomes the work item that frees it. */
void ndv_free(void *memory)
{
	struct work_struct *work = memory;

	if (!is_vmalloc_addr(memory)) {
		kfree(memory);
		return;
	}
	INIT_WORK(work, free_own_memory);
	queue_work(ndv_ib_kernel_queue, work);
}

static void run_worker(struct work_struct *work)
{
	struct ndv_ib_qp *qp = container_of(work, struct ndv_ib_qp, work);
	struct ndv_context *context = to_ndv_pd(qp->ib.pd)->context;

	if (!qp->kverbs)
		ndv_context_wake(context);
	ndv_qp_work(to_ndv_device(qp->ib.device)->engine, qp->ib.qp_num);
	if (!qp->kverbs)
		ndv_context_sleep(context);
}

static void queue_worker(struct ndv_ib_qp *qp)
{
	queue_work(qp->kverbs ? ndv_ib_kernel_queue : user_queue, &qp->work);
}

static enum hrtimer_restart timer_expired(struct hrtimer *timer)
{
	queue_worker(container_of(timer, struct ndv_ib_qp, timer));
	return HRTIMER_NORESTART;
}

void ndv_ib_worker_init(struct ndv_ib_qp *qp)
{
	INIT_WORK(&qp->work, run_worker);
	ndv_hrtimer_setup(&qp->timer, timer_expired, CLOCK_MONOTONIC, HRTIMER_MODE_ABS);
}

/* Only once the engine has destroyed the QP, so that nothing starts either of them again. */
void ndv_ib_worker_stop(struct ndv_ib_qp *qp)
{
	hrtimer_cancel(&qp->timer);
	cancel_work_sync(&qp->work);
}

static void schedule_worker(void *host, void *qp_owner, u32 qpn)
{
	queue_worker(qp_owner);
}

static void set_timer(void *host, void *qp_owner, u32 qpn, u64 deadline)
{
	struct ndv_ib_qp *qp = qp_owner;

	hrtimer_start(&qp->timer, ns_to_ktime(deadline), HRTIMER_MODE_ABS);
}

static u64 now(void *host)
{
	return ktime_get_ns();
}

/* A kernel device shares its QP numbers with nobody. */
static int claim_qpns(void *host, u32 *first)
{
	struct ndv_ib_device *dev = host;
	const int last_block = NDV_QPN_MASK / NDV_QPN_BLOCK;
	int block = atomic_fetch_add_unless(&dev->qpn_blocks, 1, last_block - 1) + 1;

	if (block == last_block)
		return -ENOMEM;
	*first = block * NDV_QPN_BLOCK;
	return 0;
}

static struct ndv_link *route(void *host, const struct ndv_path *path, u32 qpn)
{
	struct ndv_ib_device *dev = host;

	return ndv_ib_port_has_gid(&dev->port, path->dgid, 0) ? ndv_loopback_link(dev->engine) :
								&dev->wire.link;
}

static void raise_completion_event(void *cq_owner)
{
	struct ndv_ib_cq *cq = cq_owner;

	if (cq->kverbs)
		ndv_kverbs_cq_notify(cq->kverbs);
	else
		cq->ib.comp_handler(&cq->ib, cq->ib.cq_context);
}

static void debug(void *host, u32 qpn, const char *reason)
{
	struct ndv_ib_device *dev = host;

	ibdev_dbg(&dev->ib, "qp %u: %s\n", qpn, reason);
}

const struct ndv_host_ops ndv_ib_host_ops = {
	.pin = ndv_ib_pin_ring,
	.unpin = ndv_ib_unpin_ring,
	.create_io_page = ndv_ib_create_io_page,
	.destroy_io_page = ndv_ib_destroy_io_page,
	.claim_qpns = claim_qpns,
	.join_group = ndv_ib_join_group,
	.leave_group = ndv_ib_leave_group,
	.now = now,
	.schedule = schedule_worker,
	.set_timer = set_timer,
	.route = route,
	.is_registered = ndv_ib_mr_is_registered,
	.load_pages = ndv_kverbs_mr_load,
	.serve_pages = ndv_ib_serve_pages,
	.forget_pages = ndv_ib_forget_pages,
	.event = ndv_ib_raise_event,
	.completion_event = raise_completion_event,
	.debug = debug,
};

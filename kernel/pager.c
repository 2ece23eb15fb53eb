// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Takes the page faults of a context's QPs and of its advice, and writes back what is flushed. */
#include <linux/cred.h>
#include <linux/kthread.h>
#include <linux/memcontrol.h>
#include <linux/sched/mm.h>
#include <linux/sizes.h>
#include <linux/slab.h>

#include "kernel/paging.h"

#define MOST_AHEAD SZ_2M
/* Beyond this many jobs, advice that nobody waits for is dropped. At twice that, QPs ask again. */
#define MOST_QUEUED 1024
/* Advice gives way to the QPs after this many pages. */
#define ADVICE_SLICE 512
/* After this long a hole is looked at again, since its request may have been a stray. */
#define HOLE_MEMORY_NS NSEC_PER_SEC

struct ndv_pager {
	struct kref references;
	struct workqueue_struct *queue;
	struct work_struct work;
	spinlock_t lock;
	struct list_head demands;
	struct list_head advice;
	unsigned int queued;
};

struct ndv_page_job {
	struct kref references; /* its asker's, and the pager's */
	struct list_head node;
	struct ndv_mirror *mirror; /* until it is done */
	u64 serial;		   /* of that */
	enum ndv_page_need need;
	bool may_fault;
	bool is_advice;
	struct ndv_page_range asked;
	unsigned long ahead; /* pages */
	unsigned long hole;  /* the page that it has failed at */
	u64 started;
	u64 ended;
	int err;
	struct completion done;
};

/* A workqueue has only so many workers, so each user has one. They last as long as the module. */
static DEFINE_XARRAY(user_queues);
static DEFINE_MUTEX(user_queues_lock);

static struct workqueue_struct *queue_of(unsigned long user)
{
	struct workqueue_struct *queue = xa_load(&user_queues, user);

	if (queue || xa_reserve(&user_queues, user, GFP_KERNEL))
		return queue;
	queue = alloc_workqueue("ndverbs_paging", WQ_UNBOUND, 0);
	xa_store(&user_queues, user, queue, GFP_KERNEL);
	return queue;
}

int ndv_pager_prepare(struct ndv_pager *pager)
{
	mutex_lock(&user_queues_lock);
	if (!pager->queue)
		pager->queue = queue_of(__kuid_val(current_uid()));
	mutex_unlock(&user_queues_lock);
	return pager->queue ? 0 : -ENOMEM;
}

void ndv_pagers_exit(void)
{
	struct workqueue_struct *queue;
	unsigned long user;

	xa_for_each(&user_queues, user, queue)
		destroy_workqueue(queue);
	xa_destroy(&user_queues);
}

static void release_job(struct kref *references)
{
	kfree(container_of(references, struct ndv_page_job, references));
}

static void put_job(struct ndv_page_job *job)
{
	if (job)
		kref_put(&job->references, release_job);
}

/* -EAGAIN where advice has more to do. The process's cgroup pays for the page tables. */
static int fault_in(struct ndv_page_job *job, struct mm_struct *mm)
{
	struct mem_cgroup *payer = get_mem_cgroup_from_mm(mm);
	struct mem_cgroup *former = set_active_memcg(payer);
	struct ndv_page_range range = job->asked;
	int err;

	range.last = job->is_advice ? min(range.last, range.first + ADVICE_SLICE) :
				      range.last + job->ahead;
	kthread_use_mm(mm);
	err = ndv_mirror_fill(job->mirror, &range, ndv_need_writes(job->need), job->may_fault);
	kthread_unuse_mm(mm);
	set_active_memcg(former);
	mem_cgroup_put(payer);
	job->hole = range.first;
	if (range.first > job->asked.last)
		return 0;
	job->asked.first = range.first;
	return err ?: -EAGAIN;
}

static int run_job(struct ndv_page_job *job)
{
	const struct ndv_page_range *range = &job->asked;
	struct mm_struct *mm = job->mirror->notifier.mm;
	int err;

	job->hole = range->first;
	if (!mmget_not_zero(mm))
		return -EFAULT;
	if (job->need == NDV_NEED_WRITE_BACK)
		err = ndv_write_back(mm, job->mirror->base + (range->first << PAGE_SHIFT),
				     (range->last - range->first + 1) << PAGE_SHIFT);
	else
		err = fault_in(job, mm);
	mmput(mm);
	return err;
}

static void add_job(struct ndv_pager *pager, struct ndv_page_job *job)
{
	spin_lock_bh(&pager->lock);
	list_add_tail(&job->node, job->is_advice ? &pager->advice : &pager->demands);
	pager->queued++;
	spin_unlock_bh(&pager->lock);
}

static struct ndv_page_job *next_job(struct ndv_pager *pager)
{
	struct ndv_page_job *job;

	spin_lock_bh(&pager->lock);
	job = list_first_entry_or_null(list_empty(&pager->demands) ? &pager->advice :
								     &pager->demands,
				       struct ndv_page_job, node);
	if (job) {
		list_del(&job->node);
		pager->queued--;
	}
	spin_unlock_bh(&pager->lock);
	return job;
}

static void run_pager(struct work_struct *work)
{
	struct ndv_pager *pager = container_of(work, struct ndv_pager, work);
	struct ndv_page_job *job;

	while ((job = next_job(pager))) {
		job->err = run_job(job);
		if (job->err == -EAGAIN && job->is_advice) {
			add_job(pager, job);
			continue;
		}
		job->ended = ktime_get_ns();
		complete_all(&job->done);
		ndv_mirror_put(job->mirror);
		put_job(job);
	}
	ndv_pager_put(pager);
}

struct ndv_pager *ndv_pager_create(void)
{
	struct ndv_pager *pager = kzalloc(sizeof(*pager), GFP_KERNEL_ACCOUNT);

	if (!pager)
		return NULL;
	kref_init(&pager->references);
	INIT_WORK(&pager->work, run_pager);
	spin_lock_init(&pager->lock);
	INIT_LIST_HEAD(&pager->demands);
	INIT_LIST_HEAD(&pager->advice);
	return pager;
}

void ndv_pager_get(struct ndv_pager *pager)
{
	kref_get(&pager->references);
}

static void release_pager(struct kref *references)
{
	kfree(container_of(references, struct ndv_pager, references));
}

void ndv_pager_put(struct ndv_pager *pager)
{
	kref_put(&pager->references, release_pager);
}

static struct ndv_page_range pages_of(const struct ndv_page_request *request)
{
	const u64 start = request->offset + request->memory->start;

	return (struct ndv_page_range){ start >> PAGE_SHIFT,
					(start + request->length - 1) >> PAGE_SHIFT };
}

struct advice {
	bool may_fault;
	bool waits;
	struct ndv_page_job *job;
};

/* Without @advice it is a QP's, whose lock is held. */
static struct ndv_page_job *start_job(const struct ndv_page_request *request,
				      const struct advice *advice)
{
	struct ndv_mirror *mirror = request->memory->mirror;
	struct ndv_pager *pager = mirror->pager;
	struct ndv_page_job *job;

	if (READ_ONCE(pager->queued) >= 2 * MOST_QUEUED)
		return NULL;
	job = kzalloc(sizeof(*job), (advice ? GFP_KERNEL_ACCOUNT : GFP_ATOMIC) | __GFP_NOWARN);
	if (!job)
		return NULL;
	kref_init(&job->references);
	kref_get(&job->references);
	ndv_mirror_get(mirror);
	job->mirror = mirror;
	job->serial = mirror->serial;
	job->need = request->need;
	job->may_fault = !advice || advice->may_fault;
	job->is_advice = advice;
	job->asked = pages_of(request);
	job->ahead = min_t(u32, request->ahead, MOST_AHEAD) >> PAGE_SHIFT;
	job->started = ktime_get_ns();
	init_completion(&job->done);

	add_job(pager, job);
	ndv_pager_get(pager);
	if (!queue_work(pager->queue, &pager->work))
		ndv_pager_put(pager);
	return job;
}

static bool has_found_hole(const struct ndv_page_job *job, u64 serial, struct ndv_page_range range)
{
	return job->err && job->serial == serial && job->hole == range.first &&
	       ktime_get_ns() - job->ended < HOLE_MEMORY_NS;
}

static bool has_written(const struct ndv_page_job *job, u64 serial, struct ndv_page_range range)
{
	return job->serial == serial && job->asked.first == range.first &&
	       job->asked.last == range.last;
}

/* The QP's lock keeps its jobs. That of a write-back answers one request, and no later one. */
enum ndv_paging ndv_ib_serve_pages(void *host, void *qp_owner, struct ndv_page_request *request)
{
	struct ndv_page_job **slot = &((struct ndv_ib_qp *)qp_owner)->page_jobs[request->need];
	struct ndv_mirror *mirror = request->memory->mirror;
	const bool writes_back = request->need == NDV_NEED_WRITE_BACK;
	struct ndv_page_range range = pages_of(request);
	enum ndv_paging paging = NDV_PAGES_NOT_YET;
	struct ndv_page_job *job = *slot;

	if (!writes_back && ndv_mirror_has(mirror, &range, ndv_need_writes(request->need)))
		return NDV_PAGES_SERVED;
	if (request->is_hint) {
		if (READ_ONCE(mirror->pager->queued) < MOST_QUEUED)
			put_job(start_job(request, NULL));
		return NDV_PAGES_NOT_YET;
	}
	if (job && !completion_done(&job->done)) {
		request->waited = ktime_get_ns() - job->started;
		return NDV_PAGES_NOT_YET;
	}
	if (job && !writes_back && has_found_hole(job, mirror->serial, range))
		return NDV_PAGES_FAILED;
	if (job && writes_back && has_written(job, mirror->serial, range))
		paging = job->err ? NDV_PAGES_FAILED : NDV_PAGES_SERVED;
	*slot = paging == NDV_PAGES_NOT_YET ? start_job(request, NULL) : NULL;
	put_job(job);
	return paging;
}

void ndv_ib_forget_pages(void *qp_owner)
{
	struct ndv_ib_qp *qp = qp_owner;

	for (int need = 0; need < NDV_PAGE_NEEDS; need++) {
		put_job(qp->page_jobs[need]);
		qp->page_jobs[need] = NULL;
	}
}

static int take_advice(const struct ndv_page_request *request, void *argument)
{
	struct advice *advice = argument;

	if (!advice->waits && READ_ONCE(request->memory->mirror->pager->queued) >= MOST_QUEUED)
		return 0;
	advice->job = start_job(request, advice);
	return advice->job ? 0 : -ENOMEM;
}

/* A removal waits for the commands that are under way, so this looks out for one. */
static int await_job(struct ndv_page_job *job, const struct ndv_ib_device *dev)
{
	long left;

	do {
		left = wait_for_completion_killable_timeout(&job->done, HZ / 10);
	} while (!left && !ndv_device_is_leaving(dev->engine));
	if (left <= 0)
		return left ? -EINTR : -EIO;
	return job->err;
}

int ndv_ib_advise_mr(struct ib_pd *ibpd, enum ib_uverbs_advise_mr_advice kind, u32 flags,
		     struct ib_sge *list, u32 count, struct uverbs_attr_bundle *attrs)
{
	int err = (u32)kind > IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT ? -EOPNOTSUPP : 0;

	for (u32 i = 0; i < count && !err; i++) {
		struct advice advice = { kind != IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT,
					 flags & IB_UVERBS_ADVISE_MR_FLAG_FLUSH };
		struct ndv_page_request request = {
			.length = list[i].length,
			.need = kind == IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_WRITE ? NDV_NEED_SINK :
										    NDV_NEED_SOURCE,
		};

		err = ndv_mr_advise(to_ndv_pd(ibpd)->engine, list[i].lkey, list[i].addr, &request,
				    take_advice, &advice);
		if (advice.job && advice.waits)
			err = await_job(advice.job, to_ndv_device(ibpd->device));
		put_job(advice.job);
	}
	return err;
}

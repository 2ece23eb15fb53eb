// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "consumer.h"

#define PAGES 3
#define START 100 /* of the region, in its first page */
#define LENGTH (PAGES * PAGE_SIZE - START)
#define REMOTE_ACCESS (IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_ATOMIC)

struct end {
	struct ib_cq *cq;
	struct ib_qp *qp;
};

/* Two RC QPs. The responder has an SRQ, and a fast region over pages in reverse order. */
struct pair {
	struct ib_pd *pd;
	struct ib_srq *srq;
	struct ib_mr *mr;
	struct end requester;
	struct end responder;
	struct completion evented;
	enum ib_event_type awaited;
	u8 *local; /* LENGTH bytes */
	u8 *pages;
	u64 received;
};

static int post_shared(struct pair *p, u64 id)
{
	struct ib_sge sge = { (uintptr_t)&p->received, sizeof(p->received), p->pd->local_dma_lkey };
	struct ib_recv_wr wr = { .wr_id = id, .sg_list = &sge, .num_sge = 1 };

	return ib_post_srq_recv(p->srq, &wr, NULL);
}

/* It posts, which it could not under the device's locks. */
static void take_event(struct ib_event *event, void *context)
{
	struct ib_rdma_wr nothing = { .wr.opcode = IB_WR_RDMA_WRITE };
	struct pair *p = context;

	if (event->event == p->awaited && !ib_post_send(p->responder.qp, &nothing.wr, NULL))
		complete(&p->evented);
}

static bool create_end(struct pair *p, struct end *end, struct ib_srq *srq)
{
	struct ib_qp_init_attr init = {
		.event_handler = take_event,
		.qp_context = p,
		.send_cq = end->cq,
		.recv_cq = end->cq,
		.srq = srq,
		.cap = { DEPTH, DEPTH, 1, 1, sizeof(u64) },
		.sq_sig_type = IB_SIGNAL_ALL_WR,
		.qp_type = IB_QPT_RC,
	};

	end->qp = ib_create_qp(p->pd, &init);
	REQUIRE(!IS_ERR(end->qp) && init.cap.max_inline_data >= sizeof(u64));
	return true;
}

static bool connect_end(struct ib_qp *qp, const struct ib_qp *peer)
{
	struct ib_qp_attr attr = {
		.qp_access_flags = REMOTE_ACCESS,
		.port_num = 1,
		.path_mtu = IB_MTU_1024,
		.dest_qp_num = peer->qp_num,
		.max_rd_atomic = 1,
		.max_dest_rd_atomic = 1,
		.ah_attr = { .type = RDMA_AH_ATTR_TYPE_ROCE, .port_num = 1 },
	};
	static const int masks[] = {
		[IB_QPS_INIT] = IB_QP_PKEY_INDEX | IB_QP_PORT | IB_QP_ACCESS_FLAGS,
		[IB_QPS_RTR] = IB_QP_AV | IB_QP_PATH_MTU | IB_QP_DEST_QPN | IB_QP_RQ_PSN |
			       IB_QP_MAX_DEST_RD_ATOMIC | IB_QP_MIN_RNR_TIMER,
		[IB_QPS_RTS] = IB_QP_TIMEOUT | IB_QP_RETRY_CNT | IB_QP_RNR_RETRY | IB_QP_SQ_PSN |
			       IB_QP_MAX_QP_RD_ATOMIC,
	};
	union ib_gid gid;

	REQUIRE(!rdma_query_gid(qp->device, 1, IPV4_GID_INDEX, &gid));
	rdma_ah_set_grh(&attr.ah_attr, &gid, 0, IPV4_GID_INDEX, 1, 0);
	for (; attr.qp_state <= IB_QPS_RTS; attr.qp_state++)
		REQUIRE(!ib_modify_qp(qp, &attr, IB_QP_STATE | masks[attr.qp_state]));
	return true;
}

static bool connect_pair(struct pair *p)
{
	return connect_end(p->requester.qp, p->responder.qp) &&
	       connect_end(p->responder.qp, p->requester.qp);
}

static bool set_up(struct pair *p, struct ib_device *device)
{
	struct ib_srq_init_attr shared = { take_event, p, { DEPTH - 1, 1 } };
	const struct ib_cq_init_attr cq_attr = { .cqe = 4 * DEPTH };

	init_completion(&p->evented);
	p->awaited = IB_EVENT_DEVICE_FATAL;
	p->local = kmalloc(LENGTH, GFP_KERNEL);
	p->pages = alloc_pages_exact(PAGES * PAGE_SIZE, GFP_KERNEL | __GFP_ZERO);
	p->pd = ib_alloc_pd(device, 0);
	REQUIRE(p->local && p->pages && !IS_ERR(p->pd));
	get_random_bytes(p->local, LENGTH);
	p->mr = ib_alloc_mr(p->pd, IB_MR_TYPE_MEM_REG, PAGES);
	p->srq = ib_create_srq(p->pd, &shared);
	p->requester.cq = ib_create_cq(device, NULL, NULL, p, &cq_attr);
	p->responder.cq = ib_create_cq(device, NULL, NULL, p, &cq_attr);
	REQUIRE(!IS_ERR(p->mr) && !IS_ERR(p->srq));
	REQUIRE(!IS_ERR(p->requester.cq) && !IS_ERR(p->responder.cq));
	return create_end(p, &p->requester, NULL) && create_end(p, &p->responder, p->srq) &&
	       connect_pair(p);
}

static void destroy_end(struct end *end)
{
	if (!IS_ERR_OR_NULL(end->qp))
		ib_destroy_qp(end->qp);
	if (!IS_ERR_OR_NULL(end->cq))
		ib_destroy_cq(end->cq);
}

static void tear_down(struct pair *p)
{
	destroy_end(&p->requester);
	destroy_end(&p->responder);
	if (!IS_ERR_OR_NULL(p->srq))
		ib_destroy_srq(p->srq);
	if (!IS_ERR_OR_NULL(p->mr))
		ib_dereg_mr(p->mr);
	if (!IS_ERR_OR_NULL(p->pd))
		ib_dealloc_pd(p->pd);
	if (p->pages)
		free_pages_exact(p->pages, PAGES * PAGE_SIZE);
	kfree(p->local);
}

/* A task's post runs at once, so the completion is there when it returns. */
static int status_of(struct end *end, const struct ib_send_wr *wr, enum ib_wc_opcode opcode)
{
	struct ib_wc wc;

	if (ib_post_send(end->qp, wr, NULL) || ib_poll_cq(end->cq, 1, &wc) != 1)
		return -1;
	return wc.status || wc.opcode == opcode ? wc.status : -1;
}

static u8 *page_of(const struct pair *p, int index)
{
	return p->pages + (PAGES - 1 - index) * PAGE_SIZE;
}

/* The first @count pages, from START on. */
static bool map(struct pair *p, int count)
{
	struct scatterlist list[PAGES];

	sg_init_table(list, count);
	for (int i = 0; i < count; i++)
		sg_set_buf(&list[i], page_of(p, i) + (i ? 0 : START), PAGE_SIZE - (i ? 0 : START));
	REQUIRE(ib_dma_map_sg(p->pd->device, list, count, DMA_BIDIRECTIONAL) == count);
	REQUIRE(ib_map_mr_sg(p->mr, list, count, NULL, PAGE_SIZE) == count);
	return true;
}

static int register_as(struct pair *p, int access)
{
	struct ib_reg_wr wr = { .wr.opcode = IB_WR_REG_MR, .mr = p->mr, .access = access };

	ib_update_fast_reg_key(p->mr, ib_inc_rkey(p->mr->rkey));
	wr.key = p->mr->rkey;
	return status_of(&p->responder, &wr.wr, IB_WC_REG_MR);
}

static bool offer(struct pair *p)
{
	REQUIRE(map(p, PAGES) && !register_as(p, IB_ACCESS_LOCAL_WRITE | REMOTE_ACCESS));
	return true;
}

static int invalidate(struct pair *p, u32 key)
{
	struct ib_send_wr wr = { .opcode = IB_WR_LOCAL_INV, .ex.invalidate_rkey = key };

	return status_of(&p->responder, &wr, IB_WC_LOCAL_INV);
}

static int access_by(struct pair *p, enum ib_wr_opcode opcode, u32 key, u64 address, u32 length)
{
	struct ib_sge sge = { (uintptr_t)p->local, length, p->pd->local_dma_lkey };
	struct ib_rdma_wr wr = { { .sg_list = &sge, .num_sge = 1, .opcode = opcode },
				 address,
				 key };

	return status_of(&p->requester, &wr.wr,
			 opcode == IB_WR_RDMA_READ ? IB_WC_RDMA_READ : IB_WC_RDMA_WRITE);
}

/* The pair is connected anew afterwards. */
static bool write_is_refused(struct pair *p, u32 key, u64 address, u32 length)
{
	memset(p->pages, 0, PAGES * PAGE_SIZE);
	REQUIRE(access_by(p, IB_WR_RDMA_WRITE, key, address, length) == IB_WC_REM_ACCESS_ERR);
	REQUIRE(!memchr_inv(p->pages, 0, PAGES * PAGE_SIZE));
	return connect_pair(p);
}

static bool holds_local_data(const struct pair *p)
{
	for (size_t i = START; i < START + LENGTH; i++)
		REQUIRE(page_of(p, i / PAGE_SIZE)[i % PAGE_SIZE] == p->local[i - START]);
	REQUIRE(!memchr_inv(page_of(p, 0), 0, START));
	return true;
}

static bool a_fast_region_takes_every_access(struct pair *p)
{
	struct ib_sge sge = { (uintptr_t)p->local, sizeof(u64), p->pd->local_dma_lkey };
	struct ib_atomic_wr add = { .wr = { .sg_list = &sge, .num_sge = 1 }, .compare_add = 5 };

	REQUIRE(offer(p));
	REQUIRE(!access_by(p, IB_WR_RDMA_WRITE, p->mr->rkey, p->mr->iova, LENGTH));
	REQUIRE(holds_local_data(p));
	memset(p->local, 0, LENGTH);
	REQUIRE(!access_by(p, IB_WR_RDMA_READ, p->mr->rkey, p->mr->iova, LENGTH));
	REQUIRE(holds_local_data(p) && memchr_inv(p->local, 0, LENGTH));

	*(u64 *)page_of(p, 1) = 37;
	add.wr.opcode = IB_WR_ATOMIC_FETCH_AND_ADD;
	add.remote_addr = p->mr->iova - START + PAGE_SIZE;
	add.rkey = p->mr->rkey;
	REQUIRE(!status_of(&p->requester, &add.wr, IB_WC_FETCH_ADD));
	REQUIRE(*(u64 *)p->local == 37 && *(u64 *)page_of(p, 1) == 42);
	return true;
}

static bool a_fast_region_has_a_local_key(struct pair *p)
{
	struct ib_sge sge;
	struct ib_send_wr wr = { .sg_list = &sge, .num_sge = 1, .opcode = IB_WR_SEND };

	REQUIRE(offer(p) && !post_shared(p, 0));
	*(u64 *)page_of(p, 2) = 42;
	sge = (struct ib_sge){ p->mr->iova - START + 2 * PAGE_SIZE, sizeof(u64), p->mr->lkey };
	REQUIRE(!status_of(&p->requester, &wr, IB_WC_SEND) && p->received == 42);
	REQUIRE(connect_pair(p) && !invalidate(p, p->mr->rkey));
	REQUIRE(status_of(&p->requester, &wr, IB_WC_SEND) == IB_WC_LOC_PROT_ERR);
	return true;
}

static bool only_a_valid_key_reaches_its_range(struct pair *p)
{
	u32 former;

	REQUIRE(map(p, PAGES) && write_is_refused(p, p->mr->rkey, p->mr->iova, 1));
	REQUIRE(offer(p) && write_is_refused(p, p->mr->rkey, p->mr->iova - 1, 2));
	REQUIRE(write_is_refused(p, p->mr->rkey, p->mr->iova + 1, LENGTH));
	former = p->mr->rkey;
	REQUIRE(!invalidate(p, former) && write_is_refused(p, former, p->mr->iova, 1));
	REQUIRE(offer(p) && write_is_refused(p, former, p->mr->iova, 1));
	REQUIRE(!invalidate(p, p->mr->rkey) && !register_as(p, IB_ACCESS_REMOTE_READ));
	REQUIRE(write_is_refused(p, p->mr->rkey, p->mr->iova, 1));
	return true;
}

static bool the_dma_key_is_local(struct pair *p)
{
	const u32 key = p->pd->local_dma_lkey;

	REQUIRE(IS_ERR(ib_alloc_pd(p->pd->device, IB_PD_UNSAFE_GLOBAL_RKEY)));
	REQUIRE(write_is_refused(p, key, (uintptr_t)p->pages, 1));
	REQUIRE(access_by(p, IB_WR_RDMA_READ, key, (uintptr_t)p->pages, 1) == IB_WC_REM_ACCESS_ERR);
	return true;
}

static bool a_bad_registration_fails(struct pair *p)
{
	REQUIRE(IS_ERR(ib_alloc_mr(p->pd, IB_MR_TYPE_SG_GAPS, 1)));
	REQUIRE(IS_ERR(ib_alloc_mr(p->pd, IB_MR_TYPE_MEM_REG,
				   p->pd->device->attrs.max_fast_reg_page_list_len + 1)));
	REQUIRE(map(p, PAGES));
	p->mr->length++;
	REQUIRE(!register_as(p, REMOTE_ACCESS));
	REQUIRE(write_is_refused(p, p->mr->rkey, p->mr->iova + p->mr->length - 1, 1));
	REQUIRE(register_as(p, REMOTE_ACCESS) == IB_WC_MW_BIND_ERR);
	return true;
}

static bool a_mapping_waits_for_its_registration(struct pair *p)
{
	REQUIRE(offer(p) && map(p, 1));
	REQUIRE(!access_by(p, IB_WR_RDMA_WRITE, p->mr->rkey, p->mr->iova, LENGTH));
	REQUIRE(holds_local_data(p));
	REQUIRE(!invalidate(p, p->mr->rkey) && !register_as(p, REMOTE_ACCESS));
	return write_is_refused(p, p->mr->rkey, p->mr->iova, LENGTH);
}

static bool a_send_invalidates(struct pair *p)
{
	struct ib_send_wr wr = { .opcode = IB_WR_SEND_WITH_INV };
	struct ib_wc wc;

	REQUIRE(offer(p) && !post_shared(p, 7));
	wr.ex.invalidate_rkey = p->mr->rkey;
	REQUIRE(!status_of(&p->requester, &wr, IB_WC_SEND) &&
		next_completion(p->responder.cq, &wc));
	REQUIRE(!wc.status && wc.wr_id == 7 && wc.wc_flags == IB_WC_WITH_INVALIDATE);
	REQUIRE(wc.ex.invalidate_rkey == p->mr->rkey);
	return write_is_refused(p, p->mr->rkey, p->mr->iova, 1);
}

static bool inline_data_is_copied_with_interrupts_off(struct pair *p)
{
	u64 message = 42;
	struct ib_sge sge = { (uintptr_t)&message, sizeof(message), ~0U };
	struct ib_send_wr wr = { .sg_list = &sge, .num_sge = 1, .opcode = IB_WR_SEND_WITH_IMM };
	struct ib_wc wc;
	int err;

	wr.send_flags = IB_SEND_INLINE;
	wr.ex.imm_data = IMMEDIATE;
	local_irq_disable();
	err = post_shared(p, 0) ?: ib_post_send(p->requester.qp, &wr, NULL);
	WRITE_ONCE(message, 0);
	local_irq_enable();
	REQUIRE(!err && next_completion(p->responder.cq, &wc) && !wc.status && p->received == 42);
	REQUIRE(wc.wc_flags == IB_WC_WITH_IMM && wc.ex.imm_data == IMMEDIATE);
	sge = (struct ib_sge){ (uintptr_t)p->local, 1024, 0 };
	REQUIRE(ib_post_send(p->requester.qp, &wr, NULL) == -EINVAL);
	return true;
}

static bool an_srq_gets_its_entries_back(struct pair *p)
{
	const struct ib_send_wr wr = { .opcode = IB_WR_SEND };
	const struct ib_recv_wr own = {};
	struct ib_wc wc;

	REQUIRE(ib_post_recv(p->responder.qp, &own, NULL) == -EINVAL);
	for (int round = 0; round < 3; round++) {
		for (int i = 0; i < DEPTH - 1; i++)
			REQUIRE(!post_shared(p, i) && !status_of(&p->requester, &wr, IB_WC_SEND));
		REQUIRE(post_shared(p, 0) == -ENOMEM);
		REQUIRE(next_completion(p->responder.cq, &wc) && wc.wr_id == 0);
		REQUIRE(wc.qp == p->responder.qp && connect_pair(p));
	}
	return true;
}

static bool await_event(struct pair *p)
{
	REQUIRE(wait_for_completion_timeout(&p->evented, PATIENCE));
	return true;
}

static bool a_handler_of_events_may_post(struct pair *p)
{
	const struct ib_send_wr wr = { .opcode = IB_WR_SEND };
	struct ib_qp_attr error = { .qp_state = IB_QPS_ERR };
	struct ib_srq_attr attr = { .srq_limit = 1 };

	p->awaited = IB_EVENT_SRQ_LIMIT_REACHED;
	REQUIRE(!post_shared(p, 0) && !ib_modify_srq(p->srq, &attr, IB_SRQ_LIMIT));
	REQUIRE(!status_of(&p->requester, &wr, IB_WC_SEND) && await_event(p));
	p->awaited = IB_EVENT_QP_LAST_WQE_REACHED;
	REQUIRE(!ib_modify_qp(p->responder.qp, &error, IB_QP_STATE));
	return await_event(p);
}

static bool each_pool_drains(struct pair *p)
{
	for (enum ib_poll_context context = 0; context <= IB_POLL_LAST_POOL_TYPE; context++) {
		struct end end = { ib_cq_pool_get(p->pd->device, 2 * DEPTH, -1, context) };
		bool connected;

		REQUIRE(!IS_ERR(end.cq) && create_end(p, &end, NULL));
		connected = connect_end(end.qp, end.qp);
		ib_drain_qp(end.qp);
		ib_destroy_qp(end.qp);
		ib_cq_pool_put(end.cq, 2 * DEPTH);
		REQUIRE(connected);
	}
	return true;
}

static bool (*const cases[])(struct pair *) = {
	a_fast_region_takes_every_access,
	a_fast_region_has_a_local_key,
	only_a_valid_key_reaches_its_range,
	the_dma_key_is_local,
	a_bad_registration_fails,
	a_mapping_waits_for_its_registration,
	a_send_invalidates,
	inline_data_is_copied_with_interrupts_off,
	an_srq_gets_its_entries_back,
	a_handler_of_events_may_post,
	each_pool_drains,
};

bool run_connected_cases(struct ib_device *device)
{
	bool passed = true;

	for (int i = 0; i < ARRAY_SIZE(cases); i++) {
		struct pair p = {};

		passed &= set_up(&p, device) && cases[i](&p);
		tear_down(&p);
	}
	return passed;
}

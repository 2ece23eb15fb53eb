// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "consumer.h"

#define QKEY 0x1234

/* Two UD QPs on one CQ. Each sends to itself. */
struct fixture {
	struct ib_pd *pd;
	struct ib_cq *cq;
	struct ib_qp *qps[2];
	struct ib_ah *ah;
	struct completion notified;
	u64 message;
	struct {
		struct ib_grh grh;
		u64 message;
	} received;
};

static void notify(struct ib_cq *cq, void *context)
{
	complete(&((struct fixture *)context)->notified);
}

static struct ib_qp *create_qp(struct fixture *f, struct ib_cq *cq, enum ib_qp_type type)
{
	struct ib_qp_init_attr init = {
		.send_cq = cq,
		.recv_cq = cq,
		.cap = { DEPTH, DEPTH, 1, 1 },
		.sq_sig_type = IB_SIGNAL_REQ_WR,
		.qp_type = type,
	};

	return ib_create_qp(f->pd, &init);
}

static bool enter(struct ib_qp *qp, enum ib_qp_state state, int mask)
{
	struct ib_qp_attr attr = { .qp_state = state, .qkey = QKEY, .port_num = 1 };

	return !ib_modify_qp(qp, &attr, IB_QP_STATE | mask);
}

static bool start(struct ib_qp *qp)
{
	return enter(qp, IB_QPS_INIT, IB_QP_PKEY_INDEX | IB_QP_PORT | IB_QP_QKEY) &&
	       enter(qp, IB_QPS_RTR, 0) && enter(qp, IB_QPS_RTS, IB_QP_SQ_PSN);
}

static struct ib_ah *create_ah(struct ib_pd *pd)
{
	struct rdma_ah_attr attr = { .type = RDMA_AH_ATTR_TYPE_ROCE, .port_num = 1 };
	union ib_gid gid;
	struct ib_ah *ah;
	int err = rdma_query_gid(pd->device, 1, IPV4_GID_INDEX, &gid);

	if (err)
		return ERR_PTR(err);
	rdma_ah_set_grh(&attr, &gid, 0, IPV4_GID_INDEX, 1, 0);
	local_irq_disable();
	ah = rdma_create_ah(pd, &attr, 0);
	local_irq_enable();
	return ah;
}

static bool set_up(struct fixture *f, struct ib_device *device)
{
	const struct ib_cq_init_attr cq_attr = { .cqe = 2 * DEPTH };

	init_completion(&f->notified);
	f->pd = ib_alloc_pd(device, 0);
	REQUIRE(!IS_ERR(f->pd));
	f->ah = create_ah(f->pd);
	REQUIRE(!IS_ERR(f->ah));
	f->cq = ib_create_cq(device, notify, NULL, f, &cq_attr);
	REQUIRE(!IS_ERR(f->cq));
	for (int i = 0; i < ARRAY_SIZE(f->qps); i++) {
		f->qps[i] = create_qp(f, f->cq, IB_QPT_UD);
		REQUIRE(!IS_ERR(f->qps[i]) && start(f->qps[i]));
	}
	return true;
}

static void tear_down(struct fixture *f)
{
	for (int i = 0; i < ARRAY_SIZE(f->qps); i++)
		if (!IS_ERR_OR_NULL(f->qps[i]))
			ib_destroy_qp(f->qps[i]);
	if (!IS_ERR_OR_NULL(f->cq))
		ib_destroy_cq(f->cq);
	if (!IS_ERR_OR_NULL(f->ah))
		rdma_destroy_ah(f->ah, 0);
	if (!IS_ERR_OR_NULL(f->pd))
		ib_dealloc_pd(f->pd);
}

static int post_recv(struct fixture *f, struct ib_qp *qp, u64 id)
{
	struct ib_sge sge = { (uintptr_t)&f->received, sizeof(f->received), f->pd->local_dma_lkey };
	struct ib_recv_wr wr = { .wr_id = id, .sg_list = &sge, .num_sge = 1 };
	int err;

	local_irq_disable();
	err = ib_post_recv(qp, &wr, NULL);
	local_irq_enable();
	return err;
}

static int post_send(struct fixture *f, struct ib_qp *qp, enum ib_wr_opcode opcode, int flags)
{
	struct ib_sge sge = { (uintptr_t)&f->message, sizeof(f->message), f->pd->local_dma_lkey };
	struct ib_ud_wr wr = {
		.wr = { .wr_id = ~f->message, .sg_list = &sge, .num_sge = 1 },
		.ah = f->ah,
		.remote_qpn = qp->qp_num,
		.remote_qkey = QKEY,
	};
	int err;

	wr.wr.opcode = opcode;
	wr.wr.send_flags = flags;
	wr.wr.ex.imm_data = IMMEDIATE;
	local_irq_disable();
	err = ib_post_send(qp, &wr.wr, NULL);
	local_irq_enable();
	return err;
}

static bool exchange(struct fixture *f, struct ib_qp *qp)
{
	struct ib_wc sent, received;

	REQUIRE(!post_recv(f, qp, ++f->message));
	REQUIRE(!post_send(f, qp, IB_WR_SEND_WITH_IMM, IB_SEND_SIGNALED));
	REQUIRE(next_completion(f->cq, &sent) && next_completion(f->cq, &received));
	if (sent.opcode == IB_WC_RECV)
		swap(sent, received);
	REQUIRE(!sent.status && sent.opcode == IB_WC_SEND && sent.wr_id == ~f->message);
	REQUIRE(!received.status && received.opcode == IB_WC_RECV && received.wr_id == f->message);
	REQUIRE(received.qp == qp && received.src_qp == qp->qp_num);
	REQUIRE(received.byte_len == sizeof(f->received) && f->received.message == f->message);
	REQUIRE(received.wc_flags & IB_WC_WITH_IMM && received.ex.imm_data == IMMEDIATE);
	REQUIRE(received.network_hdr_type == RDMA_NETWORK_IPV4);
	return true;
}

static bool datagrams_cross_the_wrap(struct fixture *f)
{
	for (int i = 0; i < 3 * DEPTH; i++)
		REQUIRE(exchange(f, f->qps[0]));
	return true;
}

static bool the_unsupported_is_refused(struct fixture *f)
{
	REQUIRE(post_send(f, f->qps[0], IB_WR_RDMA_WRITE, 0) == -EINVAL);
	REQUIRE(post_send(f, f->qps[0], IB_WR_SEND, IB_SEND_IP_CSUM) == -EINVAL);
	return exchange(f, f->qps[0]);
}

static bool a_full_queue_refuses_more(struct fixture *f)
{
	for (int i = 0; i < DEPTH; i++)
		REQUIRE(!post_recv(f, f->qps[0], i) && !post_send(f, f->qps[1], IB_WR_SEND, 0));
	REQUIRE(post_recv(f, f->qps[0], DEPTH) == -ENOMEM);
	REQUIRE(post_send(f, f->qps[1], IB_WR_SEND, 0) == -ENOMEM);
	return true;
}

static bool arming_notifies_and_reports_what_was_missed(struct fixture *f)
{
	const int arm = IB_CQ_NEXT_COMP | IB_CQ_REPORT_MISSED_EVENTS;

	REQUIRE(ib_req_notify_cq(f->cq, arm) == 0);
	REQUIRE(ib_req_notify_cq(f->cq, IB_CQ_SOLICITED) == 0);
	REQUIRE(!post_send(f, f->qps[0], IB_WR_SEND, IB_SEND_SIGNALED));
	REQUIRE(wait_for_completion_timeout(&f->notified, PATIENCE));
	REQUIRE(ib_req_notify_cq(f->cq, arm) == 1);
	REQUIRE(ib_req_notify_cq(f->cq, IB_CQ_NEXT_COMP) == 0);
	return true;
}

/* Returns once the receive's flush is in the CQ. */
static bool flush_a_receive(struct fixture *f, struct ib_qp *qp, u64 id)
{
	REQUIRE(!ib_req_notify_cq(f->cq, IB_CQ_NEXT_COMP) && !post_recv(f, qp, id));
	REQUIRE(wait_for_completion_timeout(&f->notified, PATIENCE));
	return true;
}

static bool a_reset_sweeps_only_its_own_completions(struct fixture *f)
{
	struct ib_wc wc;

	/* So that the sweep moves completions across the end of the ring. */
	REQUIRE(exchange(f, f->qps[0]) && exchange(f, f->qps[0]));
	REQUIRE(enter(f->qps[0], IB_QPS_ERR, 0) && enter(f->qps[1], IB_QPS_ERR, 0));
	for (int i = 0; i < DEPTH; i++)
		REQUIRE(flush_a_receive(f, f->qps[1], i) && flush_a_receive(f, f->qps[0], i));
	REQUIRE(enter(f->qps[0], IB_QPS_RESET, 0));
	for (int i = 0; i < DEPTH; i++) {
		REQUIRE(ib_poll_cq(f->cq, 1, &wc) == 1);
		REQUIRE(wc.qp == f->qps[1] && wc.wr_id == i && wc.status == IB_WC_WR_FLUSH_ERR);
	}
	REQUIRE(!ib_poll_cq(f->cq, 1, &wc));
	REQUIRE(post_recv(f, f->qps[0], 0) == -EINVAL);
	return start(f->qps[0]) && exchange(f, f->qps[0]);
}

static void note_flush(struct ib_cq *cq, struct ib_wc *wc)
{
	if (wc->status == IB_WC_WR_FLUSH_ERR)
		notify(cq, cq->cq_context);
}

static bool drain(struct fixture *f, struct ib_qp *qp)
{
	static struct ib_cqe outstanding = { .done = note_flush };

	REQUIRE(start(qp) && !post_recv(f, qp, (uintptr_t)&outstanding));
	ib_drain_qp(qp);
	REQUIRE(completion_done(&f->notified));
	return true;
}

static bool a_drain_flushes_what_was_posted(struct fixture *f)
{
	struct ib_cq *cq = ib_alloc_cq(f->pd->device, f, 2 * DEPTH, 0, IB_POLL_SOFTIRQ);
	struct ib_qp *qp;
	bool passed;

	REQUIRE(!IS_ERR(cq));
	qp = create_qp(f, cq, IB_QPT_UD);
	passed = !IS_ERR(qp) && drain(f, qp);
	if (!IS_ERR(qp))
		ib_destroy_qp(qp);
	ib_free_cq(cq);
	return passed;
}

static bool (*const cases[])(struct fixture *) = {
	datagrams_cross_the_wrap,
	the_unsupported_is_refused,
	a_full_queue_refuses_more,
	arming_notifies_and_reports_what_was_missed,
	a_reset_sweeps_only_its_own_completions,
	a_drain_flushes_what_was_posted,
};

bool run_datagram_cases(struct ib_device *device)
{
	bool passed = true;

	for (int i = 0; i < ARRAY_SIZE(cases); i++) {
		struct fixture f = {};

		passed &= set_up(&f, device) && cases[i](&f);
		tear_down(&f);
	}
	return passed;
}

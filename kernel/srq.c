// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Shared receive queues. */
#include "kernel/driver.h"
#include "kernel/kverbs.h"

NDV_SAME_VALUE(NDV_SRQ_MAX_WR, IB_SRQ_MAX_WR);
NDV_SAME_VALUE(NDV_SRQ_LIMIT, IB_SRQ_LIMIT);

static int destroy_srq(struct ib_srq *ibsrq, struct ib_udata *udata)
{
	struct ndv_ib_srq *srq = to_ndv_srq(ibsrq);
	int err = ndv_srq_destroy(srq->engine);

	if (err)
		return err;
	ndv_ib_events_stop(&srq->events);
	ndv_kverbs_srq_free(srq);
	return 0;
}

static int create_srq(struct ib_srq *ibsrq, struct ib_srq_init_attr *init, struct ib_udata *udata)
{
	struct ndv_srq_attr attr = { .max_wr = init->attr.max_wr, .max_sge = init->attr.max_sge };
	struct ndv_ib_srq *srq = to_ndv_srq(ibsrq);
	struct ndv_srq_response response = {};
	struct ndv_srq_request request = {};
	int err;

	if (init->srq_type != IB_SRQT_BASIC)
		return -EOPNOTSUPP;
	err = udata ? ndv_ib_read_request(udata, &request, sizeof(request), sizeof(response)) :
		      ndv_kverbs_srq_alloc(srq, &attr, &request);
	if (err)
		return err;
	ndv_ib_events_init(&srq->events, srq, udata);
	err = ndv_srq_create(to_ndv_pd(ibsrq->pd)->engine, srq, &attr, &request, &response,
			     &srq->engine);
	if (err) {
		ndv_kverbs_srq_free(srq);
		return err;
	}
	init->attr.max_wr = attr.max_wr;
	init->attr.max_sge = attr.max_sge;
	err = ndv_ib_respond(udata, &response, sizeof(response));
	if (err)
		destroy_srq(ibsrq, udata);
	return err;
}

static int modify_srq(struct ib_srq *ibsrq, struct ib_srq_attr *ibattr, enum ib_srq_attr_mask mask,
		      struct ib_udata *udata)
{
	struct ndv_srq_attr attr = { .max_wr = ibattr->max_wr, .limit = ibattr->srq_limit };
	struct ndv_resize_response response = {};
	struct ndv_resize_request request = {};
	int err = 0;

	if (udata)
		err = ndv_ib_read_request(udata, &request, sizeof(request), sizeof(response));
	else if (mask & IB_SRQ_MAX_WR)
		err = -EOPNOTSUPP;
	if (err)
		return err;
	err = ndv_srq_modify(to_ndv_srq(ibsrq)->engine, &attr, mask, &request, &response);
	if (err)
		return err;
	return ndv_ib_respond(udata, &response, sizeof(response));
}

static int query_srq(struct ib_srq *ibsrq, struct ib_srq_attr *ibattr)
{
	struct ndv_srq_attr attr = {};

	ndv_srq_query(to_ndv_srq(ibsrq)->engine, &attr);
	ibattr->max_wr = attr.max_wr;
	ibattr->max_sge = attr.max_sge;
	ibattr->srq_limit = attr.limit;
	return 0;
}

const struct ib_device_ops ndv_ib_srq_ops = {
	.create_srq = create_srq,
	.destroy_srq = destroy_srq,
	.modify_srq = modify_srq,
	.query_srq = query_srq,
	INIT_RDMA_OBJ_SIZE(ib_srq, ndv_ib_srq, ib),
};

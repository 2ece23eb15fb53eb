// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "kernel/driver.h"
#include "kernel/kverbs.h"

static int destroy_cq(struct ib_cq *ibcq, struct ib_udata *udata)
{
	struct ndv_ib_cq *cq = to_ndv_cq(ibcq);
	int err = ndv_cq_destroy(cq->engine);

	if (err)
		return err;
	ndv_ib_events_stop(&cq->events);
	ndv_kverbs_cq_free(cq);
	return 0;
}

static int create_cq(struct ib_cq *ibcq, const struct ib_cq_init_attr *init,
		     struct ndv_create_cq_attrs *attrs)
{
	struct ib_udata *udata = ndv_create_cq_udata(attrs);
	struct ndv_ib_cq *cq = to_ndv_cq(ibcq);
	struct ndv_cq_attr attr = {
		.owner = cq,
		.cqe = init->cqe,
		.notifies = !udata || ibcq->cq_context, /* a process's completion channel */
	};
	struct ndv_cq_response response = {};
	struct ndv_cq_request request = {};
	int err;

	if (init->flags)
		return -EOPNOTSUPP;
	err = udata ? ndv_ib_read_request(udata, &request, sizeof(request), sizeof(response)) :
		      ndv_kverbs_cq_alloc(cq, init->cqe, &request);
	if (err)
		return err;
	ndv_ib_events_init(&cq->events, cq, udata);
	err = ndv_cq_create(ndv_ib_caller_context(ibcq->device, udata), &attr, &request, &response,
			    &cq->engine);
	if (err) {
		ndv_kverbs_cq_free(cq);
		return err;
	}
	ibcq->cqe = (int)attr.cqe;
	err = ndv_ib_respond(udata, &response, sizeof(response));
	if (err)
		destroy_cq(ibcq, udata);
	return err;
}

static int resize_cq(struct ib_cq *ibcq, ndv_cqe_count_t cqe, struct ib_udata *udata)
{
	struct ndv_resize_response response = {};
	struct ndv_resize_request request;
	u32 entries = cqe;
	int err;

	if (!udata)
		return -EOPNOTSUPP;
	err = ndv_ib_read_request(udata, &request, sizeof(request), sizeof(response));
	if (err)
		return err;
	err = ndv_cq_resize(to_ndv_cq(ibcq)->engine, &entries, &request, &response);
	if (err)
		return err;
	ibcq->cqe = (int)entries;
	return ndv_ib_respond(udata, &response, sizeof(response));
}

const struct ib_device_ops ndv_ib_cq_ops = {
	.create_cq = create_cq,
	.destroy_cq = destroy_cq,
	.ndv_resize_user_cq = resize_cq,
	INIT_RDMA_OBJ_SIZE(ib_cq, ndv_ib_cq, ib),
};

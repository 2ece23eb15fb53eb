// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <linux/capability.h>
#include <net/netlink.h>
#include <rdma/restrack.h>
#include <uapi/rdma/rdma_netlink.h>

#include "kernel/driver.h"
#include "kernel/kverbs.h"

NDV_SAME_VALUE(NDV_QPT_GSI, IB_QPT_GSI);
NDV_SAME_VALUE(NDV_QPT_RC, IB_QPT_RC);
NDV_SAME_VALUE(NDV_QPT_UC, IB_QPT_UC);
NDV_SAME_VALUE(NDV_QPT_UD, IB_QPT_UD);
NDV_SAME_VALUE(NDV_QPS_ERR, IB_QPS_ERR);
NDV_SAME_VALUE(NDV_QP_PATH, IB_QP_AV);
NDV_SAME_VALUE(NDV_QP_DEST_QPN, IB_QP_DEST_QPN);

static struct ndv_qp_caps caps_from_ib(const struct ib_qp_cap *cap)
{
	return (struct ndv_qp_caps){
		.max_send_wr = cap->max_send_wr,
		.max_recv_wr = cap->max_recv_wr,
		.max_send_sge = cap->max_send_sge,
		.max_recv_sge = cap->max_recv_sge,
		.max_inline_data = cap->max_inline_data,
	};
}

static void report_caps(const struct ndv_qp_caps *caps, struct ib_qp_cap *cap)
{
	cap->max_send_wr = caps->max_send_wr;
	cap->max_recv_wr = caps->max_recv_wr;
	cap->max_send_sge = caps->max_send_sge;
	cap->max_recv_sge = caps->max_recv_sge;
	cap->max_inline_data = caps->max_inline_data;
}

static int take_down(struct ndv_ib_qp *qp)
{
	int err;

	mutex_lock(&qp->query_lock);
	err = ndv_qp_destroy(qp->engine);
	qp->destroyed = !err;
	mutex_unlock(&qp->query_lock);
	if (err)
		return err;
	ndv_ib_worker_stop(qp);
	ndv_ib_events_stop(&qp->events);
	ndv_kverbs_qp_free(qp);
	return 0;
}

static int destroy_qp(struct ib_qp *ibqp, struct ib_udata *udata)
{
	struct mutex *lock = &to_ndv_device(ibqp->device)->kernel_qps_lock;
	struct ndv_ib_qp *qp = to_ndv_qp(ibqp);
	int err;

	if (!qp->kverbs)
		return take_down(qp);
	ndv_kverbs_qp_quiesce(qp);
	mutex_lock(lock);
	err = take_down(qp);
	mutex_unlock(lock);
	return err;
}

/* The core leaves out the PD or a CQ for the kinds of QP that have none. */
static bool is_supported(const struct ib_qp *ibqp, const struct ib_qp_init_attr *init)
{
	return ibqp->pd && init->send_cq && init->recv_cq && !init->rwq_ind_tbl &&
	       !init->create_flags;
}

static int create_qp(struct ib_qp *ibqp, struct ib_qp_init_attr *ibinit, struct ib_udata *udata)
{
	struct ndv_ib_qp *qp = to_ndv_qp(ibqp);
	struct ndv_qp_response response = {};
	struct ndv_qp_request request = {};
	struct ndv_qp_init init;
	int err;

	if (!is_supported(ibqp, ibinit))
		return -EOPNOTSUPP;
	init = (struct ndv_qp_init){
		.owner = qp,
		.type = ibinit->qp_type,
		.send_cq = to_ndv_cq(ibinit->send_cq)->engine,
		.recv_cq = to_ndv_cq(ibinit->recv_cq)->engine,
		.srq = ibinit->srq ? to_ndv_srq(ibinit->srq)->engine : NULL,
		.caps = caps_from_ib(&ibinit->cap),
		.signal_all = ibinit->sq_sig_type == IB_SIGNAL_ALL_WR,
	};
	err = udata ? ndv_ib_read_request(udata, &request, sizeof(request), sizeof(response)) :
		      ndv_kverbs_qp_alloc(qp, &init, &request);
	if (err)
		return err;
	mutex_init(&qp->query_lock);
	ndv_ib_worker_init(qp);
	ndv_ib_events_init(&qp->events, qp, udata);
	err = ndv_qp_create(to_ndv_pd(ibqp->pd)->engine, &init, &request, &response, &qp->engine);
	if (err) {
		ndv_kverbs_qp_free(qp);
		return err;
	}
	ibqp->qp_num = ndv_qp_number(qp->engine);
	report_caps(&init.caps, &ibinit->cap);
	err = udata ? ndv_ib_respond(udata, &response, sizeof(response)) : ndv_kverbs_qp_add(qp);
	if (err)
		destroy_qp(ibqp, udata);
	return err;
}

static int modify_qp(struct ib_qp *ibqp, struct ib_qp_attr *ibattr, int mask,
		     struct ib_udata *udata)
{
	struct ndv_ib_qp *qp = to_ndv_qp(ibqp);
	struct ndv_qp_attr attr = {
		.state = ibattr->qp_state,
		.cur_state = ibattr->cur_qp_state,
		.access = ibattr->qp_access_flags,
		.qkey = ibattr->qkey,
		.dest_qpn = ibattr->dest_qp_num,
		.rq_psn = ibattr->rq_psn,
		.sq_psn = ibattr->sq_psn,
		.path_mtu = ibattr->path_mtu,
		.path_mig_state = ibattr->path_mig_state,
		.pkey_index = ibattr->pkey_index,
		.port = ibattr->port_num,
		.timeout = ibattr->timeout,
		.retry_cnt = ibattr->retry_cnt,
		.rnr_retry = ibattr->rnr_retry,
		.min_rnr_timer = ibattr->min_rnr_timer,
		.max_rd_atomic = ibattr->max_rd_atomic,
		.max_dest_rd_atomic = ibattr->max_dest_rd_atomic,
		.sqd_notify = ibattr->en_sqd_async_notify,
	};
	int err = ndv_ib_no_request(udata);

	if (err)
		return err;
	if (mask & ~IB_QP_ATTR_STANDARD_BITS)
		return -EOPNOTSUPP;
	if (mask & IB_QP_AV)
		ndv_ib_path_from_attr(&attr.path, &ibattr->ah_attr);
	err = ndv_qp_modify(qp->engine, &attr, mask);
	if (!err && qp->kverbs && (mask & IB_QP_STATE))
		ndv_kverbs_qp_set_state(qp, ibattr->qp_state);
	return err;
}

/* The core copies both structures to the caller, and has not cleared them. */
static int query_qp(struct ib_qp *ibqp, struct ib_qp_attr *ibattr, int mask,
		    struct ib_qp_init_attr *ibinit)
{
	struct ndv_ib_qp *qp = to_ndv_qp(ibqp);
	struct ndv_qp_attr attr = {};
	struct ndv_qp_init init = {};

	mutex_lock(&qp->query_lock);
	if (!qp->destroyed)
		ndv_qp_query(qp->engine, &attr, &init);
	mutex_unlock(&qp->query_lock);
	*ibattr = (struct ib_qp_attr){
		.qp_state = attr.state,
		.cur_qp_state = attr.state,
		.qp_access_flags = (int)attr.access,
		.qkey = attr.qkey,
		.dest_qp_num = attr.dest_qpn,
		.rq_psn = attr.rq_psn,
		.sq_psn = attr.sq_psn,
		.path_mtu = attr.path_mtu,
		.path_mig_state = attr.path_mig_state,
		.pkey_index = attr.pkey_index,
		.port_num = attr.port,
		.timeout = attr.timeout,
		.retry_cnt = attr.retry_cnt,
		.rnr_retry = attr.rnr_retry,
		.min_rnr_timer = attr.min_rnr_timer,
		.max_rd_atomic = attr.max_rd_atomic,
		.max_dest_rd_atomic = attr.max_dest_rd_atomic,
		.en_sqd_async_notify = attr.sqd_notify,
		.sq_draining = attr.sq_draining,
	};
	if (memchr_inv(attr.path.sgid, 0, NDV_GID_SIZE))
		ndv_ib_path_to_attr(&ibattr->ah_attr, &attr.path);
	report_caps(&init.caps, &ibattr->cap);
	*ibinit = (struct ib_qp_init_attr){
		.qp_context = ibqp->qp_context,
		.send_cq = ibqp->send_cq,
		.recv_cq = ibqp->recv_cq,
		.srq = ibqp->srq,
		.cap = ibattr->cap,
		.sq_sig_type = init.signal_all ? IB_SIGNAL_ALL_WR : IB_SIGNAL_REQ_WR,
		.qp_type = ibqp->qp_type,
		.port_num = ibqp->port,
	};
	return 0;
}

static int attach_mcast(struct ib_qp *ibqp, union ib_gid *gid, u16 lid)
{
	return ndv_qp_attach_group(to_ndv_qp(ibqp)->engine, gid->raw);
}

static int detach_mcast(struct ib_qp *ibqp, union ib_gid *gid, u16 lid)
{
	return ndv_qp_detach_group(to_ndv_qp(ibqp)->engine, gid->raw);
}

static int put_details(struct sk_buff *message, struct ndv_qp *qp)
{
	u64 counts[NDV_TRAFFIC_COUNTS];
	struct ndv_qp_attr attr;
	struct ndv_qp_init init;
	char text[160];
	int err = 0;

	ndv_qp_traffic(qp, counts);
	for (int i = 0; i < NDV_TRAFFIC_COUNTS && !err; i++)
		err = rdma_nl_put_driver_u64(
			message, ndv_counter_name(NDV_COUNT_COMPLETED_REQUESTS + i), counts[i]);
	ndv_qp_query(qp, &attr, &init);
	snprintf(text, sizeof(text), "%pI6c", attr.path.dgid);
	if (!err && attr.dest_qpn)
		err = rdma_nl_put_driver_string(message, NDV_NETLINK_PEER_GID, text);
	/* Anybody may list QPs. The core shows a region's keys only with this capability too. */
	ndv_qp_describe_failure(qp, ns_capable_noaudit(&init_user_ns, CAP_NET_ADMIN), text,
				sizeof(text));
	if (!err && text[0])
		err = rdma_nl_put_driver_string(message, NDV_NETLINK_FAILURE, text);
	return err;
}

/* What `ndv status` and `rdma resource show qp -dd` show. */
static int fill_res_qp_entry(struct sk_buff *message, struct ib_qp *ibqp)
{
	struct nlattr *table = nla_nest_start(message, RDMA_NLDEV_ATTR_DRIVER);
	struct ndv_ib_qp *qp = to_ndv_qp(ibqp);
	int err;

	if (!table)
		return -EMSGSIZE;
	mutex_lock(&qp->query_lock);
	err = qp->destroyed ? 0 : put_details(message, qp->engine);
	mutex_unlock(&qp->query_lock);
	if (err) {
		nla_nest_cancel(message, table);
		return -EMSGSIZE;
	}
	nla_nest_end(message, table);
	return 0;
}

const struct ib_device_ops ndv_ib_qp_ops = {
	.attach_mcast = attach_mcast,
	.create_qp = create_qp,
	.destroy_qp = destroy_qp,
	.detach_mcast = detach_mcast,
	.fill_res_qp_entry = fill_res_qp_entry,
	.modify_qp = modify_qp,
	.query_qp = query_qp,
	INIT_RDMA_OBJ_SIZE(ib_qp, ndv_ib_qp, ib),
};

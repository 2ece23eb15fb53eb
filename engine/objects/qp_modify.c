// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Modify QP: which transitions exist, what each takes, and what the values may be. */
#include "engine/objects/qp.h"

#define STATES (NDV_QPS_ERR + 1)
#define MAX_TIMER_CODE 31
#define MAX_RETRIES 7
#define MIGRATED 0

/* The attributes that each transport has at all. */
#define COMMON_ATTRS                                                                             \
	(NDV_QP_STATE | NDV_QP_CUR_STATE | NDV_QP_SQD_NOTIFY | NDV_QP_PKEY_INDEX | NDV_QP_PORT | \
	 NDV_QP_SQ_PSN)
#define UD_ATTRS (COMMON_ATTRS | NDV_QP_QKEY)
#define UC_ATTRS                                                                          \
	(COMMON_ATTRS | NDV_QP_ACCESS | NDV_QP_PATH | NDV_QP_PATH_MTU | NDV_QP_DEST_QPN | \
	 NDV_QP_RQ_PSN | NDV_QP_PATH_MIG_STATE)
#define REQUESTER_ATTRS \
	(NDV_QP_TIMEOUT | NDV_QP_RETRY_CNT | NDV_QP_RNR_RETRY | NDV_QP_MAX_RD_ATOMIC)
#define RESPONDER_ATTRS (NDV_QP_MIN_RNR_TIMER | NDV_QP_MAX_DEST_RD_ATOMIC)
#define RC_ATTRS (UC_ATTRS | REQUESTER_ATTRS | RESPONDER_ATTRS)

#define RIGHTS (NDV_QP_ACCESS | NDV_QP_QKEY)
#define INIT_ATTRS (NDV_QP_PKEY_INDEX | NDV_QP_PORT | RIGHTS)
#define RTR_ATTRS \
	(NDV_QP_PATH | NDV_QP_PATH_MTU | NDV_QP_DEST_QPN | NDV_QP_RQ_PSN | RESPONDER_ATTRS)
#define RTS_OPTIONS (NDV_QP_CUR_STATE | RIGHTS | NDV_QP_MIN_RNR_TIMER | NDV_QP_PATH_MIG_STATE)
#define SQD_OPTIONS \
	(INIT_ATTRS | NDV_QP_PATH | NDV_QP_PATH_MIG_STATE | REQUESTER_ATTRS | RESPONDER_ATTRS)

/* Both masks are cut down to the attributes of the QP's transport. */
struct transition {
	bool exists;
	u32 required;
	u32 optional;
};

static struct transition transition_for(u32 from, u32 to)
{
	static const struct transition table[STATES][STATES] = {
		[NDV_QPS_RESET][NDV_QPS_INIT] = { true, INIT_ATTRS, 0 },
		[NDV_QPS_INIT][NDV_QPS_INIT] = { true, 0, INIT_ATTRS },
		[NDV_QPS_INIT][NDV_QPS_RTR] = { true, RTR_ATTRS, NDV_QP_PKEY_INDEX | RIGHTS },
		[NDV_QPS_RTR][NDV_QPS_RTS] = { true, NDV_QP_SQ_PSN | REQUESTER_ATTRS, RTS_OPTIONS },
		[NDV_QPS_RTS][NDV_QPS_RTS] = { true, 0, RTS_OPTIONS },
		[NDV_QPS_RTS][NDV_QPS_SQD] = { true, 0, NDV_QP_SQD_NOTIFY },
		[NDV_QPS_SQD][NDV_QPS_SQD] = { true, 0, SQD_OPTIONS },
		[NDV_QPS_SQD][NDV_QPS_RTS] = { true, 0, RTS_OPTIONS },
		[NDV_QPS_SQE][NDV_QPS_RTS] = { true, 0, NDV_QP_CUR_STATE | RIGHTS },
	};

	if (to == NDV_QPS_RESET || (to == NDV_QPS_ERR && from != NDV_QPS_RESET))
		return (struct transition){ true, 0, 0 };
	return table[from][to];
}

static const char *const state_names[STATES] = {
	"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"
};

/* Names the lowest of @attrs, which are what the transition @has_wrong. */
static int refuse_attrs(const struct ndv_qp *qp, u32 to, const char *has_wrong, u32 attrs)
{
	static const char *const names[] = {
		"STATE",
		"CUR_STATE",
		"EN_SQD_ASYNC_NOTIFY",
		"ACCESS_FLAGS",
		"PKEY_INDEX",
		"PORT",
		"QKEY",
		"AV",
		"PATH_MTU",
		"TIMEOUT",
		"RETRY_CNT",
		"RNR_RETRY",
		"RQ_PSN",
		"MAX_QP_RD_ATOMIC",
		"ALT_PATH",
		"MIN_RNR_TIMER",
		"SQ_PSN",
		"MAX_DEST_RD_ATOMIC",
		"PATH_MIG_STATE",
		"CAP",
		"DEST_QPN",
	};
	const u32 lowest = (u32)__builtin_ctz(attrs);

	return ndv_refuse(qp->device, -EINVAL, "%s to %s %s IBV_QP_%s%s", state_names[qp->state],
			  state_names[to], has_wrong,
			  lowest < sizeof(names) / sizeof(names[0]) ? names[lowest] : "(unknown)",
			  attrs & (attrs - 1) ? ", among others" : "");
}

static int check_transition(const struct ndv_qp *qp, u32 to, u32 mask)
{
	static const u32 attrs_of[] = {
		[NDV_QPT_RC] = RC_ATTRS,
		[NDV_QPT_UC] = UC_ATTRS,
		[NDV_QPT_UD] = UD_ATTRS,
	};
	struct transition transition;
	u32 required, allowed;

	if (to >= STATES)
		return ndv_refuse(qp->device, -EINVAL, "qp_state %u is unknown", to);
	transition = transition_for(qp->state, to);
	if (!transition.exists)
		return ndv_refuse(qp->device, -EINVAL, "a QP cannot go from %s to %s",
				  state_names[qp->state], state_names[to]);
	required = transition.required & attrs_of[qp->transport];
	if (qp->type == NDV_QPT_GSI)
		required &= ~(u32)NDV_QP_PORT; /* given when it was created */
	if (required & ~mask)
		return refuse_attrs(qp, to, "needs", required & ~mask);
	allowed = (transition.required | transition.optional | NDV_QP_STATE) &
		  attrs_of[qp->transport];
	if (mask & ~allowed)
		return refuse_attrs(qp, to, "does not take", mask & ~allowed);
	if (to == NDV_QPS_SQD && qp->draining)
		return ndv_refuse(qp->device, -EINVAL, "the send queue is still draining");
	return 0;
}

static int check_values(const struct ndv_qp *qp, const struct ndv_qp_attr *attr, u32 mask)
{
	const struct {
		const char *name;
		u32 bit;
		u32 value;
		u32 least;
		u32 most;
	} checks[] = {
		{ "pkey_index", NDV_QP_PKEY_INDEX, attr->pkey_index, 0, 0 },
		{ "port_num", NDV_QP_PORT, attr->port, 1, qp->device->ports },
		{ "path_mtu", NDV_QP_PATH_MTU, attr->path_mtu, 1, NDV_MAX_PATH_MTU },
		{ "dest_qp_num", NDV_QP_DEST_QPN, attr->dest_qpn, 0, NDV_QPN_MASK },
		{ "timeout", NDV_QP_TIMEOUT, attr->timeout, 0, MAX_TIMER_CODE },
		{ "min_rnr_timer", NDV_QP_MIN_RNR_TIMER, attr->min_rnr_timer, 0, MAX_TIMER_CODE },
		{ "retry_cnt", NDV_QP_RETRY_CNT, attr->retry_cnt, 0, MAX_RETRIES },
		{ "rnr_retry", NDV_QP_RNR_RETRY, attr->rnr_retry, 0, MAX_RETRIES },
		{ "max_rd_atomic", NDV_QP_MAX_RD_ATOMIC, attr->max_rd_atomic, 0,
		  NDV_MAX_RD_ATOMIC },
		{ "max_dest_rd_atomic", NDV_QP_MAX_DEST_RD_ATOMIC, attr->max_dest_rd_atomic, 0,
		  NDV_MAX_RD_ATOMIC },
		{ "path_mig_state", NDV_QP_PATH_MIG_STATE, attr->path_mig_state, MIGRATED,
		  MIGRATED },
	};
	int err = 0;

	if ((mask & NDV_QP_CUR_STATE) && attr->cur_state != qp->state)
		return ndv_refuse(qp->device, -EINVAL, "cur_qp_state is %u, but the QP is in %s",
				  attr->cur_state, state_names[qp->state]);
	for (u32 i = 0; i < sizeof(checks) / sizeof(checks[0]) && !err; i++)
		if (mask & checks[i].bit)
			err = ndv_check_range(qp->device, checks[i].name, checks[i].value,
					      checks[i].least, checks[i].most);
	return err;
}

#define SIZE_OF(name) sizeof(((struct ndv_qp_attr *)NULL)->name)
#define PLACE_OF(name) offsetof(struct ndv_qp_attr, name), SIZE_OF(name)

static void store_values(struct ndv_qp *qp, const struct ndv_qp_attr *attr, u32 mask)
{
	static const struct {
		u32 bit;
		u16 offset;
		u16 size;
	} fields[] = {
		{ NDV_QP_ACCESS, PLACE_OF(access) },
		{ NDV_QP_PORT, PLACE_OF(port) },
		{ NDV_QP_QKEY, PLACE_OF(qkey) },
		{ NDV_QP_PATH, PLACE_OF(path) },
		{ NDV_QP_DEST_QPN, PLACE_OF(dest_qpn) },
		{ NDV_QP_TIMEOUT, PLACE_OF(timeout) },
		{ NDV_QP_RETRY_CNT, PLACE_OF(retry_cnt) },
		{ NDV_QP_RNR_RETRY, PLACE_OF(rnr_retry) },
		{ NDV_QP_MIN_RNR_TIMER, PLACE_OF(min_rnr_timer) },
		{ NDV_QP_MAX_RD_ATOMIC, PLACE_OF(max_rd_atomic) },
		{ NDV_QP_MAX_DEST_RD_ATOMIC, PLACE_OF(max_dest_rd_atomic) },
	};

	for (u32 i = 0; i < sizeof(fields) / sizeof(fields[0]); i++)
		if (mask & fields[i].bit)
			memcpy((u8 *)&qp->attr + fields[i].offset,
			       (const u8 *)attr + fields[i].offset, fields[i].size);
}

static void apply(struct ndv_qp *qp, const struct ndv_qp_attr *attr, u32 mask, u32 to)
{
	struct ndv_requester *req = &qp->requester;

	store_values(qp, attr, mask);
	if (mask & NDV_QP_PATH)
		qp->link = NULL;
	if (mask & NDV_QP_PATH_MTU)
		qp->mtu_shift = NDV_MTU_SHIFT_BASE + attr->path_mtu;
	if (mask & NDV_QP_RQ_PSN)
		ndv_expect_psn(qp, attr->rq_psn);
	if (qp->state == NDV_QPS_RTR && to == NDV_QPS_RTS &&
	    ndv_sequence_has(qp, NDV_SEQUENCE_FRESH))
		ndv_sequence_set(qp, NDV_SEQUENCE_FRESH, false);
	if (mask & NDV_QP_SQ_PSN) {
		req->unacked = attr->sq_psn & NDV_PSN_MASK;
		req->psn = req->unacked;
		req->sent_psn = req->unacked;
		req->end_psn = req->unacked;
	}
	if (qp->state == NDV_QPS_RTS && to == NDV_QPS_SQD) {
		qp->draining = true;
		qp->attr.sqd_notify = (mask & NDV_QP_SQD_NOTIFY) && attr->sqd_notify;
	}
	if (qp->state == NDV_QPS_SQE && to == NDV_QPS_RTS)
		ndv_qp_forget_failure(qp);
	if (to == NDV_QPS_ERR)
		memset(&qp->responder.responses, 0, sizeof(qp->responder.responses));
	ndv_qp_set_state(qp, to);
}

/* Also starts whatever the new state allows or calls for. An RC QP's new path needs a @spare. */
static int modify(struct ndv_qp *qp, const struct ndv_qp_attr *attr, u32 mask, u32 *to,
		  struct ndv_destination *spare)
{
	struct ndv_destination *unused = NULL;
	int err;

	ndv_lock(qp->lock);
	/* What was posted in the SQE state is flushed, even if its doorbell is late. */
	ndv_qp_settle(qp);
	*to = mask & NDV_QP_STATE ? attr->state : qp->state;
	err = check_transition(qp, *to, mask);
	if (!err)
		err = check_values(qp, attr, mask);
	if (!err && *to != NDV_QPS_RESET) {
		apply(qp, attr, mask, *to);
		if (spare) {
			unused = ndv_congestion_leave(qp);
			ndv_congestion_join(qp, &spare);
		}
		ndv_requester_run(qp);
	}
	ndv_unlock(qp->lock);
	ndv_free(spare);
	ndv_free(unused);
	return err;
}

int ndv_qp_modify(struct ndv_qp *qp, const struct ndv_qp_attr *attr, u32 mask)
{
	struct ndv_destination *spare = NULL;
	int err;
	u32 to;

	if (mask & NDV_QP_ALT_PATH)
		return ndv_refuse(qp->device, -EOPNOTSUPP, "IBV_QP_ALT_PATH is not supported");
	if ((mask & NDV_QP_PATH) && qp->transport == NDV_QPT_RC) {
		spare = ndv_alloc(sizeof(*spare), true);
		if (!spare)
			return -ENOMEM;
	}
	ndv_mutex_lock(&qp->modify_mutex);
	err = modify(qp, attr, mask, &to, spare);
	if (!err && to == NDV_QPS_RESET)
		ndv_qp_reset(qp);
	else if (!err && to == NDV_QPS_ERR)
		ndv_qp_wait_idle(qp);
	else if (!err)
		ndv_qp_await_peer(qp);
	ndv_mutex_unlock(&qp->modify_mutex);
	return err;
}

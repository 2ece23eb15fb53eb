// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Address handles, and paths in the core's form and the engine's. */
#include "kernel/driver.h"

/* On a RoCE port the core has refused a path without a GRH, and has looked up its source GID. */
void ndv_ib_path_from_attr(struct ndv_path *path, const struct rdma_ah_attr *attr)
{
	const struct ib_global_route *grh = rdma_ah_read_grh(attr);

	*path = (struct ndv_path){
		.flow_label = grh->flow_label,
		.sgid_index = grh->sgid_index,
		.hop_limit = grh->hop_limit,
		.traffic_class = grh->traffic_class,
		.sl = rdma_ah_get_sl(attr),
		.static_rate = rdma_ah_get_static_rate(attr),
	};
	memcpy(path->dgid, grh->dgid.raw, NDV_GID_SIZE);
	memcpy(path->sgid, grh->sgid_attr->gid.raw, NDV_GID_SIZE);
}

void ndv_ib_path_to_attr(struct rdma_ah_attr *attr, const struct ndv_path *path)
{
	attr->type = RDMA_AH_ATTR_TYPE_ROCE;
	rdma_ah_set_port_num(attr, NDV_PORT);
	rdma_ah_set_sl(attr, path->sl);
	rdma_ah_set_static_rate(attr, path->static_rate);
	rdma_ah_set_grh(attr, NULL, path->flow_label, path->sgid_index, path->hop_limit,
			path->traffic_class);
	rdma_ah_set_dgid_raw(attr, (void *)path->dgid);
}

static int create_ah(struct ib_ah *ibah, struct rdma_ah_init_attr *init, struct ib_udata *udata)
{
	struct ndv_ib_ah *ah = to_ndv_ah(ibah);
	struct ndv_ah_response response = {};
	struct ndv_path path;
	int err = ndv_ib_no_request(udata);

	if (err)
		return err;
	ndv_ib_path_from_attr(&path, init->ah_attr);
	err = ndv_ah_create(to_ndv_pd(ibah->pd)->engine, &path,
			    init->flags & RDMA_CREATE_AH_SLEEPABLE, &ah->engine);
	if (err)
		return err;
	response.number = ndv_ah_number(ah->engine);
	err = ndv_ib_respond(udata, &response, sizeof(response));
	if (err)
		ndv_ah_destroy(ah->engine);
	return err;
}

static int destroy_ah(struct ib_ah *ibah, u32 flags)
{
	ndv_ah_destroy(to_ndv_ah(ibah)->engine);
	return 0;
}

const struct ib_device_ops ndv_ib_ah_ops = {
	.create_ah = create_ah,
	.create_user_ah = create_ah,
	.destroy_ah = destroy_ah,
	INIT_RDMA_OBJ_SIZE(ib_ah, ndv_ib_ah, ib),
};

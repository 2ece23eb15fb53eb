// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The ib_device: its attributes and its life. */
#include <linux/module.h>
#include <linux/sizes.h>
#include <net/addrconf.h>

#include "abi/identity.h"
#include "kernel/driver.h"
#include "kernel/kverbs.h"

/* Enough for a large message to need no worker, and little enough to return to the caller soon. */
#define NDV_DOORBELL_BUDGET SZ_2M

/* 4.096 us * 2^15: an answer may wait for a worker to be scheduled. */
#define NDV_ACK_DELAY 15

NDV_SAME_VALUE(NDV_CAP_BAD_QKEY_COUNTER, IB_DEVICE_BAD_QKEY_CNTR);
NDV_SAME_VALUE(NDV_CAP_CURRENT_QP_STATE, IB_DEVICE_CURR_QP_STATE_MOD);
NDV_SAME_VALUE(NDV_CAP_SYS_IMAGE_GUID, IB_DEVICE_SYS_IMAGE_GUID);
NDV_SAME_VALUE(NDV_CAP_RNR_NAK, IB_DEVICE_RC_RNR_NAK_GEN);
NDV_SAME_VALUE(NDV_CAP_SRQ_RESIZE, IB_DEVICE_SRQ_RESIZE);
NDV_SAME_VALUE(NDV_CAP_WINDOW, IB_DEVICE_MEM_WINDOW);
NDV_SAME_VALUE(NDV_CAP_MEM_MGT_EXTENSIONS, IB_DEVICE_MEM_MGT_EXTENSIONS);
NDV_SAME_VALUE(NDV_CAP_WINDOW_TYPE_2B, IB_DEVICE_MEM_WINDOW_TYPE_2B);

static const struct ib_device_attr device_attr = {
	.fw_ver = NDV_FW_VERSION,
	.vendor_id = NDV_VENDOR_ID,
	.vendor_part_id = NDV_VENDOR_PART_ID,
	.device_cap_flags = NDV_DEVICE_CAPS | NDV_CAP_ATOMIC_WRITE |
			    (NDV_HAVE_ACCESS_FLUSH ? NDV_CAPS_FLUSH : 0),
	.kernel_cap_flags = IBK_LOCAL_DMA_LKEY | IBK_ALLOW_USER_UNREG | IBK_ON_DEMAND_PAGING,
	.odp_caps.general_caps = NDV_ODP_GENERAL_CAPS,
	.odp_caps.per_transport_caps.rc_odp_caps =
		NDV_ODP_RC_CAPS & ~(NDV_HAVE_ACCESS_FLUSH ? 0 : NDV_ODP_FLUSH),
	.odp_caps.per_transport_caps.ud_odp_caps = NDV_ODP_UD_CAPS,
	.atomic_cap = IB_ATOMIC_GLOB, /* the engine uses the processor's own atomic instructions */
	.page_size_cap = PAGE_MASK,
	.max_mr_size = NDV_MAX_MR_SIZE,
	.max_pd = NDV_MAX_PD,
	.max_mr = NDV_MAX_MR,
	.max_fast_reg_page_list_len = NDV_KVERBS_MAX_PAGES,
	.max_mw = NDV_MAX_MW,
	.max_ah = NDV_MAX_AH,
	.max_cq = NDV_MAX_CQ,
	.max_cqe = NDV_MAX_CQE,
	.max_qp = NDV_MAX_QP,
	.max_qp_wr = NDV_MAX_QP_WR,
	.max_send_sge = NDV_MAX_SGE,
	.max_recv_sge = NDV_MAX_SGE,
	.max_sge_rd = NDV_MAX_SGE,
	.max_qp_rd_atom = NDV_MAX_RD_ATOMIC,
	.max_qp_init_rd_atom = NDV_MAX_RD_ATOMIC,
	.max_res_rd_atom = NDV_MAX_RD_ATOMIC * NDV_MAX_QP,
	.max_srq = NDV_MAX_SRQ,
	.max_srq_wr = NDV_MAX_SRQ_WR,
	.max_srq_sge = NDV_MAX_SGE,
	.max_mcast_grp = NDV_MAX_MCAST_GROUPS,
	.max_mcast_qp_attach = NDV_MAX_MCAST_QPS,
	.max_total_mcast_qp_attach = NDV_MAX_MCAST_GROUPS * NDV_MAX_MCAST_QPS,
	.max_pkeys = 1,
	.local_ca_ack_delay = NDV_ACK_DELAY,
	.timestamp_mask = U64_MAX,
	.hca_core_clock = NDV_CLOCK_KHZ,
};

static int query_device(struct ib_device *ibdev, struct ib_device_attr *attr,
			struct ib_udata *udata)
{
	*attr = device_attr;
	attr->sys_image_guid = ibdev->node_guid;
	return ndv_ib_no_request(udata);
}

static void get_dev_fw_str(struct ib_device *ibdev, char *text)
{
	strscpy(text, NDV_FW_VERSION_TEXT, IB_FW_VERSION_NAME_MAX);
}

static int enable_driver(struct ib_device *ibdev)
{
	if (ndv_ib_netdev_has_moved(to_ndv_device(ibdev)))
		return -ENODEV;
	ndv_ib_port_follow_netdev(to_ndv_device(ibdev));
	return ndv_ib_folder_create(to_ndv_device(ibdev));
}

/* The core's last call, also for a device that failed to register. */
static void dealloc_driver(struct ib_device *ibdev)
{
	struct ndv_ib_device *dev = to_ndv_device(ibdev);

	ndv_ib_wire_close(dev);
	ndv_ib_folder_destroy(dev);
	if (dev->kernel_context)
		ndv_context_destroy(dev->kernel_context);
	if (dev->engine)
		ndv_device_destroy(dev->engine);
	xa_destroy(&dev->kernel_qps);
	ndv_ib_remove(dev);
	dev_put(dev->port.netdev);
}

static const struct ib_device_ops device_ops = {
	.owner = THIS_MODULE,
	.driver_id = RDMA_DRIVER_UNKNOWN,
	.uverbs_abi_ver = NDV_UVERBS_ABI_MARK + NDV_ABI_VERSION,
	.device_group = &ndv_ib_attribute_group,

	.dealloc_driver = dealloc_driver,
	.enable_driver = enable_driver,
	.get_dev_fw_str = get_dev_fw_str,
	.query_device = query_device,
};

static const struct ib_device_ops *const all_ops[] = {
	&device_ops,	     &ndv_ib_ah_ops,	 &ndv_ib_context_ops, &ndv_ib_cq_ops,
	&ndv_ib_mr_ops,	     &ndv_ib_port_ops,	 &ndv_ib_qp_ops,      &ndv_ib_srq_ops,
	&ndv_kverbs_cq_ops,  &ndv_kverbs_mr_ops, &ndv_kverbs_qp_ops,  &ndv_kverbs_srq_ops,
	&ndv_ib_counter_ops,
};

struct ndv_ib_device *ndv_ib_device_alloc(struct net_device *netdev)
{
	struct ndv_ib_device *dev = ib_alloc_device(ndv_ib_device, ib);

	if (!dev)
		return NULL;
	dev->ib.node_type = RDMA_NODE_IB_CA;
	dev->ib.phys_port_cnt = 1;
	dev->ib.num_comp_vectors = (int)num_possible_cpus();
	dev->ib.local_dma_lkey = NDV_DMA_KEY;
	dev->ib.driver_def = ndv_ib_doorbell_definitions;
	strscpy(dev->ib.node_desc, KBUILD_MODNAME, sizeof(dev->ib.node_desc));
	addrconf_addr_eui48((u8 *)&dev->ib.node_guid, netdev->dev_addr);
	for (size_t i = 0; i < ARRAY_SIZE(all_ops); i++)
		ib_set_device_ops(&dev->ib, all_ops[i]);

	xa_init(&dev->kernel_qps);
	mutex_init(&dev->kernel_qps_lock);
	mutex_init(&dev->folder.lock);
	dev_hold(netdev);
	ndv_ib_port_init(dev, netdev);
	return dev;
}

/* After a success another thread may already have removed the device. */
int ndv_ib_device_register(struct ndv_ib_device *dev, const char *name)
{
	const struct ndv_device_config config = {
		.ops = &ndv_ib_host_ops,
		.host = dev,
		.page_size = PAGE_SIZE,
		.budget = NDV_DOORBELL_BUDGET,
		.ports = 1,
	};
	int err = ndv_device_create(&config, &dev->engine);

	if (err)
		return err;
	err = ndv_ib_kernel_context_create(dev);
	if (err)
		return err;
	err = ndv_ib_wire_open(dev);
	if (err)
		return err;
	err = ib_device_set_netdev(&dev->ib, dev->port.netdev, NDV_PORT);
	if (err)
		return err;
	/* Without a DMA device, the addresses that kernel consumers post are virtual ones. */
	return ib_register_device(&dev->ib, name, NULL);
}

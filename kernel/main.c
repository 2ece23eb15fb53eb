// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The module, and how its devices come and go.
 *
 * The driver has no id of its own, and RDMA_DRIVER_UNKNOWN matches other drivers' devices in the
 * core's lookups, so it keeps its own list. A listed device holds a reference to its memory.
 */
#include <linux/if_vlan.h>
#include <linux/module.h>
#include <linux/netdevice.h>
#include <rdma/rdma_netlink.h>

#include "kernel/driver.h"

/* Apart from the others, because a removal waits for work that may not reclaim memory. */
static struct workqueue_struct *removal_queue;

static LIST_HEAD(devices);
static DEFINE_MUTEX(devices_lock); /* taken under the RTNL, so never held across the core's calls */

static struct ndv_ib_device *find_device(const struct net_device *netdev)
{
	struct ndv_ib_device *dev;

	lockdep_assert_held(&devices_lock);
	list_for_each_entry(dev, &devices, node)
		if (dev->port.netdev == netdev)
			return dev;
	return NULL;
}

/*
 * Where another thread began the removal, this waits for that thread to leave the driver. So once
 * the queue is empty, the module's code may go.
 */
static void finish_removal(struct work_struct *work)
{
	struct ndv_ib_device *dev = container_of(work, struct ndv_ib_device, removal);

	ib_unregister_device(&dev->ib);
	put_device(&dev->ib.dev);
}

static void remove_locked(struct ndv_ib_device *dev)
{
	if (list_empty(&dev->node))
		return;
	list_del_init(&dev->node);
	queue_work(removal_queue, &dev->removal);
}

void ndv_ib_remove(struct ndv_ib_device *dev)
{
	mutex_lock(&devices_lock);
	remove_locked(dev);
	mutex_unlock(&devices_lock);
}

static int list_device(struct ndv_ib_device *dev)
{
	int err = 0;

	INIT_LIST_HEAD(&dev->node);
	INIT_WORK(&dev->removal, finish_removal);
	mutex_lock(&devices_lock);
	if (find_device(dev->port.netdev)) {
		err = -EEXIST;
	} else {
		get_device(&dev->ib.dev);
		list_add_tail(&dev->node, &devices);
	}
	mutex_unlock(&devices_lock);
	return err;
}

static int new_link(const char *name, struct net_device *netdev)
{
	struct ndv_ib_device *dev;
	int err;

	/* The core gives a VLAN's addresses to the device on the netdev below it. */
	if (is_vlan_dev(netdev) || netdev->addr_len != ETH_ALEN) {
		netdev_err(netdev, "ndverbs needs an Ethernet device that is not a VLAN\n");
		return -EINVAL;
	}
	dev = ndv_ib_device_alloc(netdev);
	if (!dev)
		return -ENOMEM;
	err = list_device(dev) ?: ndv_ib_device_register(dev, name);
	if (err)
		ib_dealloc_device(&dev->ib);
	return err;
}

static struct ndv_ib_device *get_registered_device(const struct net_device *netdev)
{
	struct ndv_ib_device *dev;

	mutex_lock(&devices_lock);
	dev = find_device(netdev);
	if (dev && !ib_device_try_get(&dev->ib))
		dev = NULL;
	mutex_unlock(&devices_lock);
	return dev;
}

/*
 * A device that is still registering misses nothing. It reads its netdev's state and namespace once
 * more when it is enabled, a move ends with an event of its own, and NETDEV_UNREGISTER is repeated
 * for as long as a deleted netdev is held.
 */
static int netdev_event(struct notifier_block *block, unsigned long event, void *info)
{
	struct ndv_ib_device *dev = get_registered_device(netdev_notifier_info_to_dev(info));

	if (!dev)
		return NOTIFY_DONE;
	if (event == NETDEV_UNREGISTER || ndv_ib_netdev_has_moved(dev))
		ndv_ib_remove(dev);
	else if (event == NETDEV_CHANGENAME)
		ndv_ib_folder_follow_netdev(dev);
	else
		ndv_ib_port_follow_netdev(dev);
	ib_device_put(&dev->ib);
	return NOTIFY_OK;
}

static struct notifier_block netdev_notifier = {
	.notifier_call = netdev_event,
};

/* A device that moves to another namespace is removed from its clients, and added again. */
static int client_add(struct ib_device *ibdev)
{
	if (ibdev->ops.owner != THIS_MODULE)
		return -EOPNOTSUPP;
	ndv_device_set_leaving(to_ndv_device(ibdev)->engine, false);
	return 0;
}

static void client_remove(struct ib_device *ibdev, void *data)
{
	ndv_device_set_leaving(to_ndv_device(ibdev)->engine, true);
}

static void client_rename(struct ib_device *ibdev, void *data)
{
	ndv_ib_folder_follow_name(to_ndv_device(ibdev));
}

/*
 * The core tells a driver of a removal only after uverbs has destroyed the users' objects, a region
 * perhaps before the QP that uses it. It tells its newest client first, which this is to uverbs.
 */
static struct ib_client removal_client = {
	.name = KBUILD_MODNAME,
	.add = client_add,
	.remove = client_remove,
	.rename = client_rename,
};

static struct rdma_link_ops link_ops = {
	.type = KBUILD_MODNAME,
	.newlink = new_link,
};

static int __init ndv_ib_init(void)
{
	int err = ndv_ib_workers_create();

	if (err)
		return err;
	ndv_ib_name_counters();
	removal_queue = alloc_workqueue("ndverbs_removal", WQ_UNBOUND, 0);
	if (!removal_queue) {
		err = -ENOMEM;
		goto destroy_workers;
	}
	err = register_pernet_subsys(&ndv_ib_pernet_ops);
	if (err)
		goto destroy_removal_queue;
	err = register_netdevice_notifier(&netdev_notifier);
	if (err)
		goto unregister_pernet;
	err = ib_register_client(&removal_client);
	if (err)
		goto unregister_notifier;
	rdma_link_register(&link_ops);
	return 0;

unregister_notifier:
	unregister_netdevice_notifier(&netdev_notifier);
unregister_pernet:
	unregister_pernet_subsys(&ndv_ib_pernet_ops);
destroy_removal_queue:
	destroy_workqueue(removal_queue);
destroy_workers:
	ndv_ib_workers_destroy();
	return err;
}

static void __exit ndv_ib_exit(void)
{
	struct ndv_ib_device *dev, *next;

	rdma_link_unregister(&link_ops);
	mutex_lock(&devices_lock);
	list_for_each_entry_safe(dev, next, &devices, node)
		remove_locked(dev);
	mutex_unlock(&devices_lock);
	unregister_netdevice_notifier(&netdev_notifier);
	destroy_workqueue(removal_queue);
	ib_unregister_client(&removal_client);
	unregister_pernet_subsys(&ndv_ib_pernet_ops);
	ndv_ib_wire_exit();
	ndv_ib_workers_destroy();
}

module_init(ndv_ib_init);
module_exit(ndv_ib_exit);

MODULE_DESCRIPTION("Software RDMA device");
MODULE_LICENSE("Dual BSD/GPL");
MODULE_ALIAS_RDMA_LINK(KBUILD_MODNAME);

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What the driver adds to its device's folder in sysfs. */
#include <linux/netdevice.h>

#include "abi/identity.h"
#include "kernel/driver.h"

static ssize_t show_abi_version(struct device *device, struct device_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%d\n", NDV_ABI_VERSION);
}

static struct device_attribute abi_version_attribute = {
	.attr = { .name = NDV_SYSFS_ATTRIBUTE, .mode = 0444 },
	.show = show_abi_version,
};

static ssize_t board_id_show(struct device *device, struct device_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%s\n", NDV_BOARD_ID);
}
static DEVICE_ATTR_RO(board_id);

static ssize_t hca_type_show(struct device *device, struct device_attribute *attr, char *buf)
{
	return sysfs_emit(buf, "%s\n", NDV_HCA_TYPE);
}
static DEVICE_ATTR_RO(hca_type);

static struct attribute *attributes[] = {
	&abi_version_attribute.attr,
	&dev_attr_board_id.attr,
	&dev_attr_hca_type.attr,
	NULL,
};
const struct attribute_group ndv_ib_attribute_group = { .attrs = attributes };

/*
 * An adapter's "device" is a link to its parent. The netdev's parent will not do here: a virtual
 * netdev has none, and libibverbs would hand a child of a real card to that card's provider.
 */
int ndv_ib_folder_create(struct ndv_ib_device *dev)
{
	struct ndv_ib_netdev_folder *folder = &dev->folder;

	mutex_lock(&folder->lock);
	/* A device is enabled again each time that it moves to another namespace. */
	if (!folder->device)
		folder->device = kobject_create_and_add("device", &dev->ib.dev.kobj);
	if (folder->device && !folder->net)
		folder->net = kobject_create_and_add("net", folder->device);
	mutex_unlock(&folder->lock);
	ndv_ib_folder_follow_netdev(dev);
	return folder->net ? 0 : -ENOMEM;
}

void ndv_ib_folder_follow_netdev(struct ndv_ib_device *dev)
{
	struct ndv_ib_netdev_folder *folder = &dev->folder;
	struct net_device *netdev = dev->port.netdev;

	mutex_lock(&folder->lock);
	if (folder->net && strncmp(folder->name, netdev->name, IFNAMSIZ) != 0) {
		if (folder->name[0])
			sysfs_remove_link(folder->net, folder->name);
		strscpy(folder->name, netdev->name, IFNAMSIZ);
		if (sysfs_create_link(folder->net, &netdev->dev.kobj, folder->name))
			folder->name[0] = '\0';
	}
	mutex_unlock(&folder->lock);
}

/* The link went with the device's own folder. */
void ndv_ib_folder_destroy(struct ndv_ib_device *dev)
{
	kobject_put(dev->folder.net);
	kobject_put(dev->folder.device);
}

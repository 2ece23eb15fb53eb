// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Uses ndv0 as a consumer in the kernel does. Loading runs the cases, and fails if one of them
 * does; the kernel's log names the check.
 */
#include <linux/module.h>

#include "consumer.h"

static bool passed;

static int run_cases(struct ib_device *device)
{
	if (strcmp(dev_name(&device->dev), "ndv0"))
		return -EOPNOTSUPP;
	passed = run_datagram_cases(device);
	passed &= run_connected_cases(device);
	return 0;
}

static int __init consumer_init(void)
{
	static struct ib_client client = { .name = KBUILD_MODNAME, .add = run_cases };
	int err = ib_register_client(&client);

	if (err)
		return err;
	ib_unregister_client(&client);
	return passed ? 0 : -EINVAL;
}

static void __exit consumer_exit(void)
{
}

module_init(consumer_init);
module_exit(consumer_exit);

MODULE_DESCRIPTION("Tests of the verbs that ndverbs offers inside the kernel");
MODULE_LICENSE("Dual BSD/GPL");

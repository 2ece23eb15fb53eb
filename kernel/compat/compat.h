/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* All that differs between the supported kernels. The driver is written for the newest. */
#ifndef NDV_KERNEL_COMPAT_H
#define NDV_KERNEL_COMPAT_H

#include <linux/mm.h>
#include <linux/version.h>
#include <rdma/uverbs_ioctl.h>

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 3, 0)
static inline void ndv_vm_flags_set(struct vm_area_struct *vma, vm_flags_t flags)
{
	vma->vm_flags |= flags;
}
#else
#define ndv_vm_flags_set vm_flags_set
#endif

/* What the last argument of ib_device_ops.create_cq points to, and the udata in it. */
#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 11, 0)
#define ndv_create_cq_attrs ib_udata
#define ndv_create_cq_udata(attrs) (attrs)
#else
#define ndv_create_cq_attrs uverbs_attr_bundle
#define ndv_create_cq_udata(attrs) ((attrs) ? &(attrs)->driver_udata : NULL)
#endif

#endif

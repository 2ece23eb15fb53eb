// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The driver's part of a uverbs command. A caller in the kernel has no udata and passes NULL. */
#include <linux/uaccess.h>

#include "kernel/driver.h"

/*
 * Also clears the response. So a buffer that cannot be written fails the command before it has
 * changed anything, and fields that this version does not know read as zero.
 */
int ndv_ib_read_request(struct ib_udata *udata, void *request, size_t size, size_t response_size)
{
	int err;

	if (!udata)
		return 0;
	if (udata->inlen < size || udata->outlen < response_size)
		return -EINVAL;
	err = copy_struct_from_user(request, size, udata->inbuf, udata->inlen);
	if (err)
		return err == -E2BIG ? -EINVAL : err;
	return clear_user(udata->outbuf, udata->outlen) ? -EFAULT : 0;
}

int ndv_ib_no_request(struct ib_udata *udata)
{
	return !udata || ib_is_udata_cleared(udata, 0, udata->inlen) ? 0 : -EINVAL;
}

int ndv_ib_respond(struct ib_udata *udata, const void *response, size_t size)
{
	if (!udata)
		return 0;
	return udata->outlen < size ? -EINVAL : ib_copy_to_udata(udata, (void *)response, size);
}

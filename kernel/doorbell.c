// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The doorbell call. It names its QP by number, not by handle, so the core looks up no object and
 * takes no lock; the engine checks whose QP it is.
 */
#include "kernel/driver.h"

#define UVERBS_MODULE_NAME ndv_ib
#include <rdma/uverbs_named_ioctl.h>

static int UVERBS_HANDLER(NDV_METHOD_DOORBELL_RING)(struct uverbs_attr_bundle *attrs)
{
	struct ib_ucontext *ibcontext = ib_uverbs_get_ucontext(attrs);
	const u32 *qpn = uverbs_attr_get_alloced_ptr(attrs, NDV_ATTR_DOORBELL_QPN);

	if (IS_ERR(ibcontext))
		return (int)PTR_ERR(ibcontext);
	return ndv_doorbell(to_ndv_context(ibcontext)->engine, *qpn);
}

DECLARE_UVERBS_NAMED_METHOD(NDV_METHOD_DOORBELL_RING,
			    UVERBS_ATTR_PTR_IN(NDV_ATTR_DOORBELL_QPN, UVERBS_ATTR_TYPE(u32),
					       UA_MANDATORY));

DECLARE_UVERBS_GLOBAL_METHODS(NDV_OBJECT_DOORBELL, &UVERBS_METHOD(NDV_METHOD_DOORBELL_RING));

const struct uapi_definition ndv_ib_doorbell_definitions[] = {
	UAPI_DEF_CHAIN_OBJ_TREE_NAMED(NDV_OBJECT_DOORBELL),
	{},
};

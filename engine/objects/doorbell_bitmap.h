/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The bits of the UAR page, by which an awake device learns of busy QPs. */
#ifndef NDV_ENGINE_DOORBELL_BITMAP_H
#define NDV_ENGINE_DOORBELL_BITMAP_H

#include "engine/objects/qp.h"

/* Returns the QP's bit. */
u32 ndv_doorbell_bit_attach(struct ndv_qp *qp);
void ndv_doorbell_bit_detach(struct ndv_qp *qp);

#endif

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* CRC-32 for processors that have no instruction for it. */
#ifndef NDV_ENGINE_CRC_FOLD_H
#define NDV_ENGINE_CRC_FOLD_H

#include "engine/host.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Has the result of ndv_crc32(), but leaves it fewer than 48 bytes. */
u32 ndv_crc32_folded(u32 crc, const void *bytes, size_t length);

#ifdef __cplusplus
}
#endif

#endif

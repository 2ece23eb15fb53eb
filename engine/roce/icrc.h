/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The invariant CRC of RoCEv2. @size is that of the whole packet, whose last word it is. */
#ifndef NDV_ENGINE_ICRC_H
#define NDV_ENGINE_ICRC_H

#include "engine/roce/roce.h"

#ifdef __cplusplus
extern "C" {
#endif

#define NDV_BTH_SIZE 12U
#define NDV_ICRC_SIZE 4U
#define NDV_FLUSH_OPCODE 0x1cU

void ndv_icrc_append(const struct ndv_path *path, const struct ndv_envelope *envelope, u8 *packet,
		     u32 size);
/*
 * Linux's rxe takes the headers of a flush for its payload too, and runs the CRC over them twice.
 * This turns the right CRC into that one, which ndv_icrc_matches() also accepts of a flush.
 */
void ndv_icrc_convert_for_rxe(u8 *packet, u32 size);
bool ndv_icrc_matches(const struct ndv_path *path, const struct ndv_envelope *envelope,
		      const u8 *packet, u32 size);

#ifdef __cplusplus
}
#endif

#endif

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* How the device names its model to monitors, on both hosts. */
#ifndef NDV_ABI_IDENTITY_H
#define NDV_ABI_IDENTITY_H

#include "abi/commands.h"

#define NDV_HCA_TYPE "ndverbs"
#define NDV_BOARD_ID "NDV_0000000001"

/* There is no firmware, so its version is that of the ABI: as the query packs it, and as text. */
#define NDV_FW_VERSION ((__u64)NDV_ABI_VERSION << 32)
#define NDV_FW_TEXT_OF(major) #major ".0.0"
#define NDV_FW_TEXT(major) NDV_FW_TEXT_OF(major)
#define NDV_FW_VERSION_TEXT NDV_FW_TEXT(NDV_ABI_VERSION)

#endif

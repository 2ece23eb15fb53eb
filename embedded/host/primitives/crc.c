// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <libdeflate.h>

#include "ndv_host.h"

u32 ndv_crc32(u32 crc, const void *bytes, size_t length)
{
	return libdeflate_crc32(crc, bytes, length);
}

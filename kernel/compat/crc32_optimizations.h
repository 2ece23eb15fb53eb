/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * From Linux 6.14 the library says whether crc32_le() uses the processor's instructions. Before, it
 * never does on x86.
 */
#ifndef NDV_KERNEL_COMPAT_CRC32_OPTIMIZATIONS_H
#define NDV_KERNEL_COMPAT_CRC32_OPTIMIZATIONS_H

#include <linux/bits.h>
#include <linux/crc32.h>

static inline bool ndv_crc32_is_slow(void)
{
#if NDV_HAVE_CRC32_OPTIMIZATIONS
	return !(crc32_optimizations() & CRC32_LE_OPTIMIZATION);
#elif !defined(CRC32_LE_OPTIMIZATION)
	return IS_ENABLED(CONFIG_X86);
#else
#error "The library can tell"
#endif
}

#endif

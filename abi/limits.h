/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What one device can hold. Each limit can be reached, and one more is refused. */
#ifndef NDV_ABI_LIMITS_H
#define NDV_ABI_LIMITS_H

#define NDV_MAX_PD 65536U
#define NDV_MAX_MR 65536U
#define NDV_MAX_MW 32768U
#define NDV_MAX_AH 65536U
#define NDV_MAX_CQ 65536U
#define NDV_MAX_QP 65536U
#define NDV_MAX_SRQ 16384U
#define NDV_MAX_MCAST_GROUPS 1024U
#define NDV_MAX_MCAST_QPS 64U /* in one group */

#define NDV_MAX_CQE (1U << 20)
#define NDV_MAX_QP_WR 16384U
#define NDV_MAX_SRQ_WR 32767U
#define NDV_MAX_SGE 32U
#define NDV_MAX_INLINE 512U
#define NDV_MAX_RD_ATOMIC 16U
#define NDV_MAX_MESSAGE (1U << 30)
#define NDV_MAX_MR_SIZE (1ULL << 40)

#endif

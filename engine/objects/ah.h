/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef NDV_ENGINE_AH_H
#define NDV_ENGINE_AH_H

#include "engine/objects/context.h"

/* False if @number names no address handle of @pd. */
bool ndv_ah_lookup(const struct ndv_pd *pd, u32 number, struct ndv_path *path);

#endif

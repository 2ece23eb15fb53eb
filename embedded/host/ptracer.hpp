// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
// Yama's usual setting lets a process reach only the memory of its own descendants, and of those
// that have named it, or an ancestor of it, as their ptracer.
#pragma once

namespace ndv::host {

// Lets the other processes of this `ndv run` reach this one, unless the program has chosen a
// ptracer itself. A peer that is refused once keeps to the rings, so this comes before the process
// joins the fabric. A forked child inherits nothing of it.
void name_ptracer();

}  // namespace ndv::host

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "embedded/host/ptracer.hpp"

#include <sys/prctl.h>

#include "fabric/run_root.hpp"

namespace ndv::host {
namespace {

// Only the preloaded library knows of the program's own choice, so its prctl() makes the call, for
// an option that is defined in embedded/preload/ptracer_calls.cpp. The kernel would refuse it.
bool suggest_ptracer(pid_t tracer) {
  constexpr int kSuggestPtracer = 0x4e445650;
  return ::prctl(kSuggestPtracer, static_cast<unsigned long>(tracer), 0UL, 0UL, 0UL) == 0;
}

}  // namespace

void name_ptracer() {
  if (fabric::is_placement_off()) {
    return;
  }
  const auto root = fabric::find_run_root();
  // If the root ended just before the call, a stranger may have had its id.
  if (root && suggest_ptracer(*root) && fabric::find_run_root() != root) {
    suggest_ptracer(0);
  }
}

}  // namespace ndv::host

# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

add_library(ndv_strict STATIC
  clock.cpp inspector.cpp inspector_memory.cpp inspector_requests.cpp
  inspector_responses.cpp landings.cpp regions.cpp reporter.cpp)
target_link_libraries(ndv_strict PUBLIC ndv_host)

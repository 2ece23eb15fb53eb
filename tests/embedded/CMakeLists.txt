# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

ndv_add_test(stand-in NO_REGISTER LIBS PkgConfig::IBVERBS SOURCES
  commands.cpp descriptors.cpp events.cpp fixture.cpp gids.cpp netlink.cpp paths.cpp
  ../kernel/uverbs.cpp)
add_dependencies(stand-in ndv)

set(stand_in $<TARGET_FILE:ndv> run -- $<TARGET_FILE:stand-in>)
ndv_register_test(stand-in COMMAND ${stand_in} "~[threads]")
ndv_register_test(stand-in-threads COMMAND ${stand_in} "[threads]" LABELS threads)

set(script ${CMAKE_CURRENT_SOURCE_DIR}/ndv_run.sh)
foreach(case usage status arguments fabric environment tree symbols namespace)
  ndv_register_test(ndv-run-${case} COMMAND ${script} ${case})
endforeach()
foreach(case moved unprivileged)
  ndv_register_test(ndv-run-${case} COMMAND ${script} ${case} LABELS stock)
endforeach()

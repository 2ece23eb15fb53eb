# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

ndv_add_test(reliability-tests NO_REGISTER LIBS verbs_suite PkgConfig::RDMACM SOURCES
  activity.cpp call.cpp death.cpp freed_memory.cpp late_fault.cpp losses.cpp lost_pages.cpp
  machine.cpp memory.cpp removal.cpp)
add_library(reliability-plugin MODULE EXCLUDE_FROM_ALL plugin.cpp)
add_dependencies(reliability-tests reliability-plugin)
target_compile_definitions(reliability-tests PRIVATE
  NDV_COMMAND="$<TARGET_FILE:ndv>" NDV_PLUGIN="$<TARGET_FILE:reliability-plugin>")

# A removal reaches every process of a fabric, so these have one to themselves.
ndv_register_test(reliability-embedded COMMAND
  $<TARGET_FILE:ndv> run --fabric ${CMAKE_CURRENT_BINARY_DIR}/fabric --
  $<TARGET_FILE:reliability-tests> LABELS stock)
ndv_register_test(stress-embedded
  COMMAND ${PROJECT_SOURCE_DIR}/scripts/stress --host embedded 3 LABELS stock)

foreach(kernel oldest newest 7.3)
  ndv_register_test(reliability-linux-${kernel} LABELS long TIMEOUT 900 COMMAND
    ${PROJECT_SOURCE_DIR}/scripts/guest --kernel ${kernel} --
    $<TARGET_FILE:reliability-tests> "~[.],[late-fault]")
endforeach()
ndv_register_test(removal-under-packets LABELS long TIMEOUT 900 COMMAND
  ${PROJECT_SOURCE_DIR}/scripts/guest -- ${PROJECT_SOURCE_DIR}/tests/kernel/remove-under-packets)

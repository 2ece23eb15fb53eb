# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
pkg_check_modules(DW REQUIRED IMPORTED_TARGET libdw)

if(NDV_SANITIZE STREQUAL "thread")
  ndv_leave_uninstrumented()
endif()
add_library(ndverbs-symbols MODULE symbols.cpp)
target_link_libraries(ndverbs-symbols PRIVATE PkgConfig::DW)

add_executable(ndv
  access_trial.cpp child.cpp collector.cpp crash.cpp doctor.cpp environment.cpp fault.cpp
  fault_commands.cpp installation.cpp kernel_devices.cpp link_faults.cpp linkage.cpp live_faults.cpp
  main.cpp report.cpp run.cpp status.cpp status_nodes.cpp status_text.cpp suppressions.cpp
  units.cpp)
target_compile_definitions(ndv PRIVATE
  NDV_VERSION="${PROJECT_VERSION}"
  NDV_PRELOAD_FILE="$<TARGET_FILE_NAME:ndverbs-preload>"
  NDV_EMBEDDED_FILE="$<TARGET_FILE_NAME:ndverbs-embedded>"
  NDV_SYMBOLS_FILE="$<TARGET_FILE_NAME:ndverbs-symbols>"
  NDV_PROVIDER_FILE="$<TARGET_FILE_NAME:ndverbs_provider>")
target_link_libraries(ndv PRIVATE
  ndv_fabric ndv_sysfs CLI11::CLI11 nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})
add_dependencies(ndv ndverbs-preload ndverbs-embedded ndverbs-symbols ndverbs_provider)
# Optimising CLI11 and the JSON library takes far longer than all that they will ever do here.
target_compile_options(ndv PRIVATE -O0 -g1 -U_FORTIFY_SOURCE)
set_target_properties(ndv PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

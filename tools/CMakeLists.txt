# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

find_package(CLI11 REQUIRED)

add_executable(ndv environment.cpp main.cpp run.cpp)
target_compile_definitions(ndv PRIVATE NDV_VERSION="${PROJECT_VERSION}")
target_link_libraries(ndv PRIVATE ndv_sysfs CLI11::CLI11)
add_dependencies(ndv ndverbs-preload ndverbs-embedded ndverbs_provider)
# Optimising CLI11 takes far longer than all the parsing that it will ever do.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS "-O0;-g1")

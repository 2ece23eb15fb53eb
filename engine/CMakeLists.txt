# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# The engine for userspace. kernel/Kbuild compiles the same sources against its own primitives.

file(GLOB sources CONFIGURE_DEPENDS objects/*.c roce/*.c transport/*.c)
file(GLOB primitives CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/embedded/host/primitives/*.c)
add_library(ndv_engine STATIC ${sources} ${primitives})
pkg_check_modules(DEFLATE REQUIRED IMPORTED_TARGET libdeflate)
target_link_libraries(ndv_engine PRIVATE PkgConfig::DEFLATE)
target_include_directories(ndv_engine PUBLIC ${PROJECT_SOURCE_DIR}/embedded/host/primitives)
target_compile_options(ndv_engine PRIVATE -fno-strict-aliasing ${NDV_DATA_PATH_OPTIONS})
# One unit, like kernel/engine.c. The primitives stay apart, so that tests can replace them.
set_target_properties(ndv_engine PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
set_source_files_properties(${primitives} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# The engine for userspace. kernel/Kbuild compiles the same sources against its own primitives.

file(GLOB sources CONFIGURE_DEPENDS *.c ${PROJECT_SOURCE_DIR}/embedded/host/*.c)
add_library(ndv_engine STATIC ${sources})
pkg_check_modules(DEFLATE REQUIRED IMPORTED_TARGET libdeflate)
target_link_libraries(ndv_engine PRIVATE PkgConfig::DEFLATE)
target_include_directories(ndv_engine PUBLIC ${PROJECT_SOURCE_DIR}/embedded/host)
target_compile_options(ndv_engine PRIVATE -fno-strict-aliasing)
# The kernel compiles these files one by one, and their local names are chosen accordingly.
set_target_properties(ndv_engine PROPERTIES UNITY_BUILD OFF)

# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

ndv_leave_uninstrumented()

# main() is an archive member of its own, so that a test program's main() takes its place.
add_library(ndv_catch STATIC catch_runner.cpp main.cpp)
target_link_libraries(ndv_catch PUBLIC Catch2::Catch2 Threads::Threads)
target_compile_definitions(ndv_catch PUBLIC NDV_CATCH2_MAJOR=${Catch2_VERSION_MAJOR})
target_compile_options(ndv_catch PRIVATE -O0 -g0)
set_target_properties(ndv_catch PROPERTIES UNITY_BUILD OFF)

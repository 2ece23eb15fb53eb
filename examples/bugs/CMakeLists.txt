# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# Programs with one bug each, for `ndv run --strict`. One of them builds by itself with:
#   cc -g reused_buffer.c pair.c -libverbs

add_library(bugs_pair STATIC pair.c)
target_link_libraries(bugs_pair PUBLIC PkgConfig::IBVERBS)
target_compile_options(bugs_pair PUBLIC -O0 -g -U_FORTIFY_SOURCE)

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.c)
list(REMOVE_ITEM sources pair.c)
foreach(source ${sources})
  cmake_path(GET source STEM name)
  add_executable(bug_${name} ${source})
  target_link_libraries(bug_${name} PRIVATE bugs_pair)
  set_target_properties(bug_${name} PROPERTIES
    OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endforeach()

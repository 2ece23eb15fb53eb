# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# Also a project of its own, against an installed ndverbs:
#   cmake -S examples -B /tmp/examples -DCMAKE_PREFIX_PATH=PREFIX && cmake --build /tmp/examples
cmake_minimum_required(VERSION 3.22)

if(NOT TARGET ndverbs::nd)
  project(ndverbs-examples LANGUAGES CXX)
  find_package(ndverbs 0.1 REQUIRED)
elseif(NDV_SANITIZE)
  return()
else()
  add_subdirectory(bugs)
endif()

foreach(example echo_client echo_server file_transfer replicated_counter)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE ndverbs::nd)
  set_target_properties(${example} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endforeach()

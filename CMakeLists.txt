# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
cmake_minimum_required(VERSION 3.22)
project(ndverbs VERSION 0.1.0 LANGUAGES C CXX)

# Each target is one unit. That is far quicker from scratch, and is what scripts/test checks.
option(CMAKE_UNITY_BUILD "Compile each target as one unit" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

include(cmake/Settings.cmake)

if(NDV_PORTABLE)
  include(cmake/Portable.cmake)
else()
  foreach(part engine fabric providers/ndverbs providers/acm embedded nd examples tools bench)
    add_subdirectory(${part})
  endforeach()
endif()

include(cmake/Install.cmake)

if(NDV_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

include(${PROJECT_SOURCE_DIR}/cmake/Testing.cmake)

foreach(part support abi engine provider fabric embedded kernel verbs reliability pyverbs programs
             nd acm wire install tools apps)
  add_subdirectory(${part})
endforeach()

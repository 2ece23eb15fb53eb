# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

include(${PROJECT_SOURCE_DIR}/cmake/Testing.cmake)

# These compile parts of the product that live in headers.
foreach(part support abi provider fuzz)
  add_subdirectory(${part})
endforeach()

# ThreadSanitizer has to see a test's own synchronisation. The others need only the product.
if(NOT NDV_SANITIZE STREQUAL "thread")
  ndv_leave_uninstrumented()
endif()
foreach(part engine fabric embedded kernel cm verbs reliability
             pyverbs programs nd acm wire install tools apps strict cluster storage)
  add_subdirectory(${part})
endforeach()

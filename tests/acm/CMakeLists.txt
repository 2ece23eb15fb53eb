# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

if(TARGET ndverbs-acm)
  ndv_register_test(acm COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/isolated.sh
    $<TARGET_FILE:ndv> $<TARGET_FILE:ndverbs-acm> LABELS stock)
endif()

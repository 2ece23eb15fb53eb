# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

set(suite /usr/bin/python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/run.py)

ndv_register_test(pyverbs-embedded COMMAND $<TARGET_FILE:ndv> run -- ${suite} ndv0 LABELS stock)

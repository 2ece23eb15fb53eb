# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

foreach(subject status faults capture run)
  ndv_register_test(ndv-${subject} LABELS stock TIMEOUT 300
    COMMAND env PYTHONPATH=${PROJECT_SOURCE_DIR}
            /usr/bin/python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/${subject}.py)
endforeach()

ndv_register_test(lint-layout LABELS stock
  COMMAND /usr/bin/python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/layout.py)

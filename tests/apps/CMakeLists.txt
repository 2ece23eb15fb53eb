# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

set(python env PYTHONPATH=${PROJECT_SOURCE_DIR} /usr/bin/python3 -B)

ndv_register_test(applications-embedded LABELS stock TIMEOUT 300
  COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/applications.py embedded)
ndv_register_test(applications-strict LABELS stock TIMEOUT 300
  COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/applications.py strict)
ndv_register_test(applications-timing LABELS stock
  COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/timing.py)

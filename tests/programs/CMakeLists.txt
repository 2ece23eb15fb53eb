# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

ndv_register_test(guest-runner COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/guest_runner.sh
  LABELS long TIMEOUT 300)

if(NOT TARGET forbid-cma)
  message(STATUS "libseccomp is not installed: the tests of stock programs are off")
  return()
endif()

set(stock env PYTHONPATH=${PROJECT_SOURCE_DIR}
  /usr/bin/python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/stock.py)

ndv_register_test(programs-embedded COMMAND ${stock} embedded:rc,pingpong LABELS stock)
ndv_register_test(perftest-embedded COMMAND ${stock} embedded:perftest LABELS long TIMEOUT 300)
ndv_register_test(programs-strict COMMAND ${stock} strict:rc,pingpong LABELS stock)
ndv_register_test(perftest-strict COMMAND ${stock} strict:perftest LABELS long TIMEOUT 600)
ndv_register_test(programs-no-cma COMMAND ${stock} no-cma:rc,pingpong LABELS stock)

# The embedded device has to work beside a loaded ib_core, and to hide the kernel's devices.
set(guest ${PROJECT_SOURCE_DIR}/scripts/guest)
ndv_register_test(programs-linux-oldest
  COMMAND ${guest} -- ${stock} kernel:rc,pingpong,perftest LABELS long TIMEOUT 900)
ndv_register_test(programs-linux-newest
  COMMAND ${guest} --kernel newest -- ${stock} kernel:rc,pingpong embedded:rc LABELS long TIMEOUT 900)
ndv_register_test(perftest-linux-newest
  COMMAND ${guest} --kernel newest -- ${stock} kernel:perftest LABELS long TIMEOUT 900)
